//! Strings in host memory, laid out as a device reads them.

use std::hash::BuildHasher;

use arrow::array::{Array, StringViewArray};
use hashbrown::{DefaultHashBuilder, HashTable};
use pelton_gpu::{
    Error, MAX_DICTIONARY_ENTRIES, Result, TEXT_LENGTH_BITS, text_reference, text_span,
};

const MAX_DICTIONARY_BYTES: usize = 8 << 20;

/// Strings end to end, in the order of their references.
#[derive(Debug, Default)]
pub(super) struct Strings {
    pub heap: Vec<u8>,
    pub references: Vec<u64>,
}

impl Strings {
    /// `bytes` is about their total length.
    pub fn of<'a>(texts: impl ExactSizeIterator<Item = &'a [u8]>, bytes: usize) -> Result<Self> {
        let mut strings =
            Self { heap: Vec::with_capacity(bytes), references: Vec::with_capacity(texts.len()) };
        texts.into_iter().try_for_each(|text| strings.push(text))?;
        Ok(strings)
    }

    #[inline]
    fn push(&mut self, text: &[u8]) -> Result<()> {
        if text.len() >> TEXT_LENGTH_BITS != 0 {
            return Err(Error::Unsupported("a string is 16 MiB or longer".into()));
        }
        self.references.push(text_reference(self.heap.len() as u64, text.len()));
        self.heap.extend_from_slice(text);
        Ok(())
    }

    pub fn get(&self, index: usize) -> &[u8] {
        &self.heap[text_span(self.references[index])]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.references.len()).map(|index| self.get(index))
    }
}

/// Numbers distinct strings in the order in which they come.
#[derive(Default)]
pub(super) struct Coder {
    pub entries: Strings,
    codes: HashTable<u16>,
    hasher: DefaultHashBuilder,
    full: bool,
}

impl Coder {
    /// `None` once there have been too many distinct strings. A null gets code zero.
    pub fn code_all(&mut self, array: &StringViewArray) -> Result<Option<Vec<u16>>> {
        const RECENT_BITS: u32 = 10;
        // Equal views of one array are equal strings, and most files' repeats arrive as such. No
        // view has all its bits set.
        let mut recent = [(u128::MAX, 0); 1 << RECENT_BITS];
        let mut codes = Vec::with_capacity(array.len());
        for (row, &view) in array.views().iter().enumerate() {
            if self.full {
                return Ok(None);
            }
            let folded = (view as u64 ^ (view >> 61) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let known = &mut recent[(folded >> (64 - RECENT_BITS)) as usize];
            if array.is_null(row) {
                codes.push(0);
                continue;
            }
            if known.0 != view {
                *known = (view, self.code(array.value(row))?);
            }
            codes.push(known.1);
        }
        Ok(Some(codes))
    }

    fn code(&mut self, text: &str) -> Result<u16> {
        let Self { entries, codes, hasher, full } = self;
        let hash = hasher.hash_one(text.as_bytes());
        if let Some(&code) = codes.find(hash, |&code| entries.get(code.into()) == text.as_bytes()) {
            return Ok(code);
        }
        let code = entries.references.len() as u16;
        entries.push(text.as_bytes())?;
        codes.insert_unique(hash, code, |&code| hasher.hash_one(entries.get(code.into())));
        *full = entries.references.len() == MAX_DICTIONARY_ENTRIES
            || entries.heap.len() > MAX_DICTIONARY_BYTES;
        Ok(code)
    }
}
