//! The distinct strings of a coded column. They stay on the host, where literals are looked up.

use crate::range::Range;

/// A stored column with more distinct strings than this is not coded.
pub const MAX_DICTIONARY_ENTRIES: usize = 1 << 16;

/// Distinct strings in byte order, so that codes compare as their strings do.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Dictionary {
    entries: Vec<Box<str>>,
}

impl Dictionary {
    /// Sorts the strings and drops repeats.
    pub fn new<S: Into<Box<str>>>(strings: impl IntoIterator<Item = S>) -> Self {
        let mut entries: Vec<Box<str>> = strings.into_iter().map(Into::into).collect();
        entries.sort();
        entries.dedup();
        Self { entries }
    }

    /// The strings, by code.
    pub fn entries(&self) -> &[Box<str>] {
        &self.entries
    }

    /// The code of `string`, or else the code of the first greater entry.
    pub fn find(&self, string: &str) -> Result<usize, usize> {
        self.entries.binary_search_by(|entry| (**entry).cmp(string))
    }

    /// The range of the codes. That of an empty dictionary holds only zero.
    pub fn codes(&self) -> Range {
        Range::new(0, self.entries.len().saturating_sub(1) as i128)
    }
}
