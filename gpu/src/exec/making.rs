//! Makes strings for stored rows: one pass measures them, and another writes them. See `making.cl`.

use super::Runner;
use super::tree::Tree;
use crate::codegen::value::{TextWriter, Value};
use crate::column::{Column, Encoding};
use crate::error::{Error, Result};
use crate::ir::{Maker, Replacement};
use crate::letter_case;
use crate::runtime::Buffer;

/// A guess at the length of a new string, for pieces of work and for kernels that are written ahead.
pub(super) const LIKELY_BYTES: usize = 64;

/// A call whose texts lie in heaps, with the tables that it needs.
pub(super) struct Part {
    maker: Maker,
    arguments: Vec<Value>,
    tables: Vec<Buffer>,
}

impl Runner<'_> {
    /// `Concat` takes one argument here.
    pub fn part(&self, maker: &Maker, arguments: &[Value]) -> Result<Part> {
        let tables = match maker {
            Maker::Case(case) => vec![self.upload(letter_case::table(*case))?],
            Maker::ReplaceMatches(regex, pieces, _) => {
                let texts = pieces.iter().map(|piece| match piece {
                    Replacement::Text(text) => text.as_str().into(),
                    Replacement::Capture(_) => Box::default(),
                });
                let (heap, mut words) = self.upload_texts(&Vec::from_iter(texts))?;
                for (word, piece) in words.iter_mut().zip(&**pieces) {
                    if let Replacement::Capture(number) = piece {
                        *word = !(*number as u64);
                    }
                }
                words.insert(0, pieces.len() as u64);
                vec![self.upload(&regex.table)?, heap, self.upload(&words)?]
            }
            _ => Vec::new(),
        };
        let arguments = arguments.iter().map(|value| self.decoded(value)).collect::<Result<_>>()?;
        Ok(Part { maker: maker.clone(), arguments, tables })
    }

    /// The parts of each row end to end. With `skips_nulls` a null part is left out, and else it makes
    /// the whole null. Where `guard` is not true, nothing is evaluated.
    pub fn make_text(
        &self,
        parts: &[Part],
        skips_nulls: bool,
        guard: Option<&Value>,
        rows: usize,
    ) -> Result<Column> {
        let put = |writer: &TextWriter| {
            let end = parts.iter().fold(writer.start.clone(), |at, part| {
                let end = writer.put(&at, &part.maker, &part.arguments, &part.tables);
                if skips_nulls && end.nullable {
                    end.is_null().choose(&at, &end.known())
                } else {
                    end
                }
            });
            guard.map_or(end.clone(), |guard| guard.choose(&end, &writer.start))
        };
        let most = self.profile().limits.max_buffer as usize;
        self.write_text(&put, rows, most)?.ok_or(Error::OutOfMemory(most as u64))
    }

    /// The same strings end to end in a heap of their own, unless they take more than `most` bytes.
    pub fn packed_in_order(
        &self,
        column: &Column,
        rows: usize,
        most: usize,
    ) -> Result<Option<Column>> {
        let text = [Value::scan(column)];
        self.write_text(&|writer| writer.put(&writer.start, &Maker::COPY, &text, &[]), rows, most)
    }

    fn write_text(
        &self,
        put: &dyn Fn(&TextWriter) -> Value,
        rows: usize,
        most: usize,
    ) -> Result<Option<Column>> {
        let (lengths, references) = (Tree::for_sums(self, rows)?, self.alloc(rows * 8)?);
        let run = |starts: &Buffer, heap: &Buffer, is_writing: bool| {
            let writer = TextWriter::new(starts, heap, is_writing);
            let text = writer.finish(&put(&writer));
            let nulls = text.nullable.then(|| self.alloc(rows)).transpose()?;
            let encoding = Encoding::Text(heap.clone());
            let column = Column { encoding, values: references.clone(), nulls };
            self.for_each_row(rows, text.store(&column, &Value::row())).map(|()| column)
        };
        run(&lengths.nodes, &self.alloc(0)?, false)?;
        let starts = lengths.accumulate(self)?;
        let bytes = self.read_at(&starts, rows, vec![(rows * LIKELY_BYTES).min(most) as u64])?[0];
        let fits = bytes <= most as u64;
        fits.then(|| run(&starts, &self.alloc(bytes as usize)?, true)).transpose()
    }
}
