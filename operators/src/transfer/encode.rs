//! Turns Arrow arrays into compact pieces of a column.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use pelton_gpu::{Range, Result};

use super::numbers::{Numbers, Word};
use super::strings::{Coder, Strings};
use super::unreadable;

/// The rows of one array.
#[derive(Debug)]
pub(crate) struct Piece {
    pub(super) rows: usize,
    pub(super) values: Values,
    /// Absent when no row is null.
    pub(super) nulls: Option<NullBuffer>,
}

#[derive(Debug)]
pub(super) enum Values {
    /// With their bounds, unless all are null.
    Integers(Numbers, Option<Range>),
    /// Their bits.
    Floats(Numbers),
    /// Positions in the dictionary of all pieces of one encoder, which is set when that finishes.
    Codes(Numbers, Arc<OnceLock<Strings>>),
    Text(Strings),
}

impl Piece {
    /// The host memory that it takes. A dictionary counts in part for each piece that shares it.
    pub fn bytes(&self) -> usize {
        let of_strings = |strings: &Strings| strings.heap.len() + 8 * strings.references.len();
        match &self.values {
            Values::Integers(numbers, _) | Values::Floats(numbers) => numbers.words.len(),
            Values::Codes(codes, shared) => {
                codes.words.len() + shared.get().map_or(0, of_strings) / Arc::strong_count(shared)
            }
            Values::Text(strings) => of_strings(strings),
        }
    }
}

/// Encodes consecutive arrays of one column.
#[derive(Default)]
pub(crate) struct Encoder {
    pieces: Vec<Piece>,
    coder: Coder,
    dictionary: Arc<OnceLock<Strings>>,
}

impl Encoder {
    pub fn push(&mut self, array: &ArrayRef) -> Result<()> {
        use DataType::*;
        let plain = match array.data_type() {
            _ if array.is_empty() => return Ok(()),
            Dictionary(_, values) if values.is_string() => &Utf8View,
            Dictionary(_, values) if matches!(**values, Null | Boolean) => &UInt8,
            Dictionary(_, values) => values,
            Utf8 | LargeUtf8 => &Utf8View,
            Null | Boolean => &UInt8,
            other => other,
        };
        let array = cast(array, plain).map_err(unreadable)?;
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let integers = |(numbers, range)| Values::Integers(numbers, range);
        let values = match (plain, plain.primitive_width()) {
            (Utf8View, _) => self.text(&array)?,
            (Float32, _) => Values::Floats(Numbers::plain(words::<u32>(&array).to_vec())),
            (Float64, _) => Values::Floats(Numbers::plain(words::<i64>(&array).to_vec())),
            (UInt8, _) => integers(Numbers::narrowed(&words::<u8>(&array), nulls.as_ref())),
            (UInt16, _) => integers(Numbers::narrowed(&words::<u16>(&array), nulls.as_ref())),
            (UInt32, _) => integers(Numbers::narrowed(&words::<u32>(&array), nulls.as_ref())),
            (UInt64, _) => integers(Numbers::narrowed(&words::<u64>(&array), nulls.as_ref())),
            (_, Some(1)) => integers(Numbers::narrowed(&words::<i8>(&array), nulls.as_ref())),
            (_, Some(2)) => integers(Numbers::narrowed(&words::<i16>(&array), nulls.as_ref())),
            (_, Some(4)) => integers(Numbers::narrowed(&words::<i32>(&array), nulls.as_ref())),
            (_, Some(8)) => integers(Numbers::narrowed(&words::<i64>(&array), nulls.as_ref())),
            _ => integers(Numbers::narrowed(&words::<i128>(&array), nulls.as_ref())),
        };
        self.pieces.push(Piece { rows: array.len(), values, nulls });
        Ok(())
    }

    fn text(&mut self, array: &ArrayRef) -> Result<Values> {
        let array = array.as_string_view();
        let Some(codes) = self.coder.code_all(array)? else {
            self.decode_earlier_pieces()?;
            let texts = array.iter().map(|text| text.unwrap_or_default().as_bytes());
            let bytes = array.lengths().map(|length| length as usize).sum();
            return Strings::of(texts, bytes).map(Values::Text);
        };
        let codes = match self.coder.entries.references.len() {
            ..=256 => Numbers::plain(codes.into_iter().map(|code| code as u8).collect()),
            _ => Numbers::plain(codes),
        };
        Ok(Values::Codes(codes, Arc::clone(&self.dictionary)))
    }

    /// Every slice of a column of text would have to bring their whole dictionary along.
    fn decode_earlier_pieces(&mut self) -> Result<()> {
        let entries = std::mem::take(&mut self.coder.entries);
        for piece in self.pieces.iter_mut().rev() {
            let Values::Codes(codes, _) = &piece.values else { break };
            let is_null = |row| piece.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            let text =
                |row| if is_null(row) { &[][..] } else { entries.get(codes.word(row) as usize) };
            let bytes = (0..piece.rows).map(|row| text(row).len()).sum();
            piece.values = Values::Text(Strings::of((0..piece.rows).map(text), bytes)?);
        }
        Ok(())
    }

    pub fn finish(self) -> Vec<Piece> {
        self.dictionary.get_or_init(|| self.coder.entries);
        self.pieces
    }
}

/// The values of a primitive array, as integers of their width.
fn words<T: Word>(array: &ArrayRef) -> arrow::buffer::ScalarBuffer<T> {
    let data = array.to_data();
    arrow::buffer::ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}
