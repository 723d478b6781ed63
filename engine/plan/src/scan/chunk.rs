//! One column of one row group: its distinct values, and a code for each row.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BooleanArray, StringViewArray, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};

/// A batch keeps all texts of its chunk alive, and is charged for them. With more it gets a copy.
const SHARED_TEXT_BYTES: usize = 1 << 20;

pub(super) struct Chunk {
    pub data_type: DataType,
    /// At least one word of `width` bytes. For texts these are views.
    pub values: Buffer,
    pub width: usize,
    /// What the views refer to. Each is valid UTF-8.
    pub texts: Vec<Buffer>,
    pub codes: Codes,
    pub nulls: Option<NullBuffer>,
}

/// The position of each row's value. That of a null is zero.
pub(super) enum Codes {
    /// The row's own.
    Rows,
    Bytes(Vec<u8>),
    Shorts(Vec<u16>),
    Ints(Vec<u32>),
}

/// Evaluates `$body` with `$codes` as a slice of any width, or else `$otherwise`.
macro_rules! with_codes {
    ($chunk:expr, $codes:ident => $body:expr, $otherwise:expr) => {
        match &$chunk.codes {
            Codes::Rows => $otherwise,
            Codes::Bytes($codes) => $body,
            Codes::Shorts($codes) => $body,
            Codes::Ints($codes) => $body,
        }
    };
}

/// Some rows of a chunk, in their order.
#[derive(Clone)]
pub(super) enum Rows<'a> {
    All(Range<usize>),
    Listed(&'a [u32]),
}

impl Rows<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::All(range) => range.len(),
            Self::Listed(rows) => rows.len(),
        }
    }

    pub fn part(&self, start: usize, most: usize) -> Self {
        let end = self.len().min(start + most);
        match self {
            Self::All(range) => Self::All(range.start + start..range.start + end),
            Self::Listed(rows) => Self::Listed(&rows[start..end]),
        }
    }

    /// What `convert` makes of each row's item.
    #[inline]
    fn of<T: Copy, U>(&self, items: &[T], convert: impl Fn(T) -> U) -> Vec<U> {
        match self {
            Self::All(range) => items[range.clone()].iter().map(|&item| convert(item)).collect(),
            Self::Listed(rows) => rows.iter().map(|&row| convert(items[row as usize])).collect(),
        }
    }

    fn nulls(&self, nulls: &NullBuffer) -> NullBuffer {
        match self {
            Self::All(range) => nulls.slice(range.start, range.len()),
            Self::Listed(rows) => {
                BooleanBuffer::collect_bool(rows.len(), |at| nulls.is_valid(rows[at] as usize))
                    .into()
            }
        }
    }
}

impl Chunk {
    pub fn entries(&self) -> usize {
        self.values.len() / self.width
    }

    pub fn bytes(&self) -> usize {
        let codes = with_codes!(self, codes => size_of_val(&codes[..]), 0);
        let nulls = self.nulls.as_ref().map_or(0, |nulls| nulls.buffer().capacity());
        codes + nulls + self.values.capacity() + self.text_bytes()
    }

    fn text_bytes(&self) -> usize {
        self.texts.iter().map(Buffer::capacity).sum()
    }

    /// Its distinct values, unless it has no codes.
    pub fn dictionary(&self) -> Option<ArrayRef> {
        let all = Rows::All(0..self.entries());
        (!matches!(self.codes, Codes::Rows)).then(|| self.gather(false, &all, None))
    }

    /// Each row's flag among those of the dictionary's entries.
    pub fn flags(&self, of_entries: &[bool], of_null: bool, rows: &Rows) -> Vec<bool> {
        let mut flags = self.pick(true, of_entries, rows, |flag| flag);
        if let Some(nulls) = &self.nulls {
            (!rows.nulls(nulls).inner()).set_indices().for_each(|at| flags[at] = of_null);
        }
        flags
    }

    /// It shares all of the chunk's texts.
    pub fn view(&self, rows: &Rows) -> ArrayRef {
        self.gather(true, rows, self.nulls.as_ref().map(|nulls| rows.nulls(nulls)))
    }

    pub fn array(&self, rows: &Rows) -> ArrayRef {
        let array = self.view(rows);
        match array.as_any().downcast_ref::<StringViewArray>() {
            Some(texts) if self.text_bytes() > SHARED_TEXT_BYTES => Arc::new(texts.gc()),
            _ => array,
        }
    }

    #[inline]
    fn pick<T: Copy, U>(
        &self,
        by_codes: bool,
        values: &[T],
        rows: &Rows,
        convert: impl Fn(T) -> U,
    ) -> Vec<U> {
        if !by_codes {
            return rows.of(values, convert);
        }
        with_codes!(self, codes => rows.of(codes, |code| convert(values[code as usize])), rows.of(values, convert))
    }

    fn words<T: ArrowNativeType, U: ArrowNativeType>(
        &self,
        by_codes: bool,
        rows: &Rows,
        convert: impl Fn(T) -> U,
    ) -> Buffer {
        self.pick(by_codes, self.values.typed_data(), rows, convert).into()
    }

    fn gather(&self, by_codes: bool, rows: &Rows, nulls: Option<NullBuffer>) -> ArrayRef {
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        let values = match (self.width, self.data_type.primitive_width()) {
            (1, _) => {
                let flags = self.pick(by_codes, self.values.as_slice(), rows, |byte| byte != 0);
                return Arc::new(BooleanArray::new(flags.into(), nulls));
            }
            (4, Some(1)) => self.words(by_codes, rows, |word: i32| word as i8),
            (4, Some(2)) => self.words(by_codes, rows, |word: i32| word as i16),
            (4, Some(4)) => self.words(by_codes, rows, |word: i32| word),
            (4, _) => self.words(by_codes, rows, |word: i32| i128::from(word)),
            (8, Some(8)) => self.words(by_codes, rows, |word: i64| word),
            (8, _) => self.words(by_codes, rows, |word: i64| i128::from(word)),
            _ => self.words(by_codes, rows, |word: i128| word),
        };
        let data = ArrayData::builder(self.data_type.clone()).len(rows.len()).nulls(nulls);
        let data = data.add_buffer(values).add_buffers(self.texts.iter().cloned());
        // SAFETY: there is a word of the type's width for each row, and `pages` has checked each text.
        make_array(unsafe { data.build_unchecked() })
    }
}
