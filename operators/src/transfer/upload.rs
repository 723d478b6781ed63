//! A whole column in host memory, and how any range of its rows gets to a device.

use std::ops::Range as Span;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use arrow::array::ArrayRef;
use hashbrown::HashSet;
use pelton_gpu::runtime::STAGING_BYTES;
use pelton_gpu::{
    Batch, Buffer, Column, Dictionary, Encoding, MAX_BATCH_ROWS, MAX_DICTIONARY_ENTRIES, Query,
    Range, Result, text_reference, text_span,
};
use rayon::prelude::*;

use super::encode::{Encoder, Piece, Values};
use super::numbers::{Numbers, Word, with_word};
use super::strings::Strings;

/// Every range of its rows is uploaded with the same encoding, so all share their kernels.
#[derive(Debug)]
pub(crate) struct HostColumn {
    pieces: Vec<Piece>,
    /// The first row of each piece, and then the number of rows.
    starts: Vec<usize>,
    /// `None` for text in a heap.
    encoding: Option<Encoding>,
    /// For a coded column, the codes of the entries of each piece's own dictionary.
    translations: Vec<Arc<[u64]>>,
    nullable: bool,
    bytes: usize,
}

fn entries(dictionary: &OnceLock<Strings>) -> &Strings {
    dictionary.get_or_init(Strings::default)
}

/// The runs of pieces that share a dictionary, with its strings. Other pieces stand alone.
fn runs(pieces: &[Piece]) -> impl Iterator<Item = (&[Piece], Option<&Strings>)> {
    fn dictionary(piece: &Piece) -> Option<&Strings> {
        if let Values::Codes(_, shared) = &piece.values { Some(entries(shared)) } else { None }
    }
    let share = |a: &Piece, b: &Piece| {
        dictionary(a).zip(dictionary(b)).is_some_and(|(a, b)| std::ptr::eq(a, b))
    };
    pieces.chunk_by(share).map(|run| (run, dictionary(&run[0])))
}

/// The strings of all pieces, unless they are too many.
fn common_dictionary(pieces: &[Piece]) -> Option<Dictionary> {
    let mut all = HashSet::new();
    for (_, strings) in runs(pieces) {
        all.extend(strings?.iter());
        if all.len() > MAX_DICTIONARY_ENTRIES {
            return None;
        }
    }
    // Kernels look up the code of a null row too.
    let some = all.is_empty().then_some(&b""[..]);
    Some(Dictionary::new(all.into_iter().chain(some).map(String::from_utf8_lossy)))
}

fn translations(pieces: &[Piece], to: &Dictionary) -> Vec<Arc<[u64]>> {
    let runs: Vec<_> = runs(pieces).collect();
    let translate = |&(run, strings): &(&[Piece], Option<&Strings>)| {
        let code = |text| to.find(&String::from_utf8_lossy(text)).unwrap_or_default() as u64;
        vec![strings.into_iter().flat_map(Strings::iter).map(code).collect(); run.len()]
    };
    runs.par_iter().flat_map_iter(translate).collect()
}

impl HostColumn {
    pub fn of(arrays: &[ArrayRef]) -> Result<Self> {
        const ARRAYS_PER_TASK: usize = 64;
        let pieces = arrays.par_chunks(ARRAYS_PER_TASK).map(|arrays| {
            let mut encoder = Encoder::default();
            arrays.iter().try_for_each(|array| encoder.push(array))?;
            Ok(encoder.finish())
        });
        Ok(Self::new(pieces.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect()))
    }

    pub fn new(pieces: Vec<Piece>) -> Self {
        let bounds = pieces.iter().filter_map(|piece| match piece.values {
            Values::Integers(_, bounds) => bounds,
            _ => None,
        });
        let encoding = match pieces.first().map(|piece| &piece.values) {
            None | Some(Values::Integers(..)) => {
                Some(Encoding::Int(bounds.reduce(Range::union).unwrap_or(Range::point(0))))
            }
            Some(Values::Floats(Numbers { width: 4, .. })) => Some(Encoding::Float32),
            Some(Values::Floats(_)) => Some(Encoding::Float64),
            Some(_) => common_dictionary(&pieces).map(|all| Encoding::Coded(Arc::new(all))),
        };
        let mut starts = vec![0];
        pieces.iter().for_each(|piece| starts.push(starts[starts.len() - 1] + piece.rows));
        let nullable = pieces.iter().any(|piece| piece.nulls.is_some());
        let width = encoding.as_ref().map_or(8, Encoding::width) + usize::from(nullable);
        let mut column =
            Self { pieces, starts, encoding, translations: Vec::new(), nullable, bytes: 0 };
        column.bytes = column.rows() * width;
        match &column.encoding {
            Some(Encoding::Coded(all)) => column.translations = translations(&column.pieces, all),
            Some(_) => {}
            None => column.bytes += column.heap_of(&(0..column.rows())).len,
        }
        column
    }

    pub fn rows(&self) -> usize {
        self.starts[self.pieces.len()]
    }

    /// What it takes on a device, and about what it takes here.
    pub fn bytes(&self) -> u64 {
        self.bytes as u64
    }

    pub fn shape(&self) -> Column {
        let text = || Encoding::Text(Buffer::unallocated(self.bytes));
        Column::unallocated(self.encoding.clone().unwrap_or_else(text), self.nullable, self.rows())
    }

    pub fn upload(&self, query: &Query, rows: Span<usize>) -> Result<Column> {
        let (encoding, heap) = match &self.encoding {
            Some(encoding) => (encoding.clone(), Heap::default()),
            None => {
                let heap = self.heap_of(&rows);
                (Encoding::Text(heap.upload(query)?), heap)
            }
        };
        let width = encoding.width();
        let first = self.overlapping(&rows).start;
        let values = self.fill(query, &rows, width, |piece, part, to| {
            let shift = heap.shifts.get(piece - first).copied().unwrap_or(0);
            match (&self.pieces[piece].values, &encoding) {
                (Values::Integers(numbers, _), Encoding::Int(range)) => {
                    numbers.write(part, -range.base(), width, to);
                }
                (Values::Integers(numbers, _) | Values::Floats(numbers), _) => {
                    numbers.write(part, 0, width, to);
                }
                (Values::Codes(codes, _), Encoding::Coded(_)) => {
                    look_up(codes, part, &self.translations[piece], 0, width, to);
                }
                (Values::Codes(codes, dictionary), _) => {
                    look_up(codes, part, &entries(dictionary).references, shift, width, to);
                }
                (Values::Text(strings), _) => {
                    let to = bytemuck::cast_slice_mut::<u8, u64>(to).iter_mut();
                    to.zip(&strings.references[part])
                        .for_each(|(to, r)| *to = r.wrapping_add(shift));
                }
            }
        })?;
        let nulls = self.nullable.then(|| {
            self.fill(query, &rows, 1, |piece, part, to| match &self.pieces[piece].nulls {
                Some(nulls) => {
                    let valid = nulls.slice(part.start, part.len());
                    to.iter_mut().zip(&valid).for_each(|(to, valid)| *to = u8::from(!valid));
                }
                None => to.fill(0),
            })
        });
        Ok(Column { encoding, values, nulls: nulls.transpose()? })
    }

    /// The pieces that hold some of these rows.
    fn overlapping(&self, rows: &Span<usize>) -> Span<usize> {
        let first = self.starts.partition_point(|&start| start <= rows.start) - 1;
        first..self.starts.partition_point(|&start| start < rows.end).max(first)
    }

    /// The part of `rows` that lies in a piece, counted from that piece's start.
    fn within(&self, piece: usize, rows: &Span<usize>) -> Span<usize> {
        let start = self.starts[piece];
        rows.start.max(start) - start..rows.end.min(self.starts[piece + 1]) - start
    }

    /// A buffer with `width` bytes for each row, which `write` gives for a part of a piece.
    fn fill(
        &self,
        query: &Query,
        rows: &Span<usize>,
        width: usize,
        write: impl Fn(usize, Span<usize>, &mut [u8]) + Sync,
    ) -> Result<Buffer> {
        send(query, rows.len() * width, |offset, mut window| {
            let first = rows.start + offset / width;
            let rows = first..first + window.len() / width;
            for piece in self.overlapping(&rows) {
                let part = self.within(piece, &rows);
                let to;
                (to, window) = window.split_at_mut(part.len() * width);
                write(piece, part, to);
            }
        })
    }

    fn heap_of(&self, rows: &Span<usize>) -> Heap<'_> {
        let mut heap = Heap::default();
        let pieces = self.overlapping(rows);
        let mut piece = pieces.start;
        for (run, dictionary) in runs(&self.pieces[pieces]) {
            let (bytes, skipped) = match (&run[0].values, dictionary) {
                (Values::Text(strings), _) => {
                    let part = self.within(piece, rows);
                    let [first, last] =
                        [part.start, part.end - 1].map(|row| text_span(strings.references[row]));
                    (&strings.heap[first.start..last.end], first.start)
                }
                (_, strings) => (strings.map_or(&[][..], |strings| &strings.heap), 0),
            };
            let shift = text_reference((heap.len as u64).wrapping_sub(skipped as u64), 0);
            heap.shifts.extend(std::iter::repeat_n(shift, run.len()));
            heap.parts.push((heap.len, bytes));
            heap.len += bytes.len();
            piece += run.len();
        }
        heap
    }
}

/// The bytes of the strings of some pieces.
#[derive(Default)]
struct Heap<'a> {
    /// Each with its offset.
    parts: Vec<(usize, &'a [u8])>,
    len: usize,
    /// What to add to each piece's references.
    shifts: Vec<u64>,
}

impl Heap<'_> {
    fn upload(&self, query: &Query) -> Result<Buffer> {
        send(query, self.len, |mut offset, mut window| {
            let first = self.parts.partition_point(|(start, _)| *start <= offset) - 1;
            for (start, bytes) in &self.parts[first..] {
                let bytes = &bytes[offset - start..];
                let to;
                (to, window) = window.split_at_mut(bytes.len().min(window.len()));
                to.copy_from_slice(&bytes[..to.len()]);
                offset += to.len();
                if window.is_empty() {
                    break;
                }
            }
        })
    }
}

fn look_up(
    codes: &Numbers,
    rows: Span<usize>,
    map: &[u64],
    shift: u64,
    width: usize,
    to: &mut [u8],
) {
    with_word!(codes.width, From => with_word!(width, To => {
        let from = &codes.words.typed_data::<From>()[rows];
        for (to, code) in bytemuck::cast_slice_mut::<u8, To>(to).iter_mut().zip(from) {
            let value = map.get(code.wide() as usize).copied().unwrap_or(0);
            *to = To::wrap(value.wrapping_add(shift).into());
        }
    }))
}

/// A buffer whose windows, each known by its offset, are written on every core.
fn send(query: &Query, bytes: usize, write: impl Fn(usize, &mut [u8]) + Sync) -> Result<Buffer> {
    let buffer = query.device.alloc(bytes)?;
    (0..bytes.div_ceil(STAGING_BYTES)).into_par_iter().try_for_each(|window| {
        query.check_cancelled()?;
        let offset = window * STAGING_BYTES;
        let size = STAGING_BYTES.min(bytes - offset);
        query.device.write_with(&buffer, offset, size, |to| write(offset, to))
    })?;
    query.counters.bytes_uploaded.fetch_add(bytes as u64, Ordering::Relaxed);
    Ok(buffer)
}

/// Uploads row-aligned columns in batches of about `batch_bytes` and at most `max_rows`, until
/// `consume` returns `false`.
pub(crate) fn stream_slices(
    query: &Query,
    columns: &[Arc<HostColumn>],
    rows: usize,
    (batch_bytes, max_rows): (u64, usize),
    consume: &mut dyn FnMut(Batch) -> Result<bool>,
) -> Result<bool> {
    let bytes: u64 = columns.iter().map(|column| column.bytes()).sum();
    let slices = bytes.div_ceil(batch_bytes.max(1)).max(1) as usize;
    let step = rows.div_ceil(slices).min(max_rows).clamp(1, MAX_BATCH_ROWS);
    for start in (0..rows).step_by(step) {
        let slice = start..rows.min(start + step);
        let columns = columns.iter().map(|column| column.upload(query, slice.clone()));
        if !consume(Batch { rows: slice.len(), columns: columns.collect::<Result<_>>()? })? {
            return Ok(false);
        }
    }
    Ok(true)
}
