//! How a command's lines become keys and values, and back.

use bytes::Bytes;
use pelton_base::{Error, Result};
use serde::{Deserialize, Serialize};

/// The key is the first `count` fields of a line, or the whole of one that has no more.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fields {
    separator: Vec<u8>,
    count: usize,
}

impl Fields {
    pub fn new(separator: Vec<u8>, count: usize) -> Result<Self> {
        match separator.is_empty() || count == 0 {
            true => Err(Error::setting(
                "a key needs at least one field, and a separator that is not empty",
            )),
            false => Ok(Self { separator, count }),
        }
    }

    #[inline]
    pub fn split<'a>(&self, line: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let mut value_start = 0;
        for _ in 0..self.count {
            match find(&line[value_start..], &self.separator) {
                Some(at) => value_start += at + self.separator.len(),
                None => return (line, &[]),
            }
        }
        (&line[..value_start - self.separator.len()], &line[value_start..])
    }

    /// The lines of a block, with `separator` between each key and value.
    pub fn rejoin(&self, block: &[u8], separator: &[u8]) -> Bytes {
        let mut text = Vec::with_capacity(block.len() + block.len() / 4);
        for (key, value) in lines(block).map(|line| self.split(line)) {
            write_pair(&mut text, key, separator, value);
        }
        text.into()
    }
}

#[inline]
pub(super) fn find(text: &[u8], separator: &[u8]) -> Option<usize> {
    match separator {
        // Most keys are too short for a search with vectors to pay.
        [byte] => text.iter().position(|other| other == byte),
        _ => memchr::memmem::find(text, separator),
    }
}

#[inline]
pub(super) fn write_pair(text: &mut Vec<u8>, key: &[u8], separator: &[u8], value: &[u8]) {
    text.extend_from_slice(key);
    text.extend_from_slice(separator);
    text.extend_from_slice(value);
    text.push(b'\n');
}

/// As in Hadoop, a line ends at `\n`, `\r\n` or `\r`.
pub(super) fn lines(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = block;
    std::iter::from_fn(move || {
        let end =
            memchr::memchr2(b'\n', b'\r', rest).or((!rest.is_empty()).then_some(rest.len()))?;
        let (line, after) = rest.split_at(end);
        rest = after.strip_prefix(b"\r\n").or(after.get(1..)).unwrap_or_default();
        Some(line)
    })
}

/// The same lines, each with `\n` at its end.
pub(super) fn with_plain_breaks(block: Bytes) -> Bytes {
    if block.ends_with(b"\n") && memchr::memchr(b'\r', &block).is_none() {
        return block;
    }
    lines(&block).flat_map(|line| line.iter().copied().chain([b'\n'])).collect()
}
