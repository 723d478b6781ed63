//! A buffer that slides over a text, and grows until the record at its start lies in it whole.

use std::io::Read;

use memchr::{memchr, memchr2};
use pelton_base::Error;

use super::input::{Input, Text};

/// The longest record, or line of JSON.
pub(super) const MAX_RECORD_BYTES: usize = 64 << 20;

/// A window starts small, for the sake of small files and of headers.
const FIRST_BYTES: usize = 8 << 10;
const USUAL_BYTES: usize = 256 << 10;

pub(super) struct Window {
    text: Text,
    buffer: Vec<u8>,
    start: usize,
    filled: usize,
    /// Whether the rest is all that is left of the text.
    pub has_ended: bool,
    /// The next byte's place in the text, and the line breaks that have been passed.
    pub position: u64,
    pub lines: u64,
}

impl Window {
    pub fn new(text: Text, position: u64) -> Self {
        Self { text, buffer: Vec::new(), start: 0, filled: 0, has_ended: false, position, lines: 0 }
    }

    /// What has been read and not yet taken.
    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.buffer[self.start..self.filled]
    }

    /// Moves past the first bytes of the rest, which hold so many line breaks.
    #[inline]
    pub fn take(&mut self, length: usize, lines: u64) -> &[u8] {
        self.start += length;
        self.position += length as u64;
        self.lines += lines;
        &self.buffer[self.start - length..self.start]
    }

    /// Reads on, unless the text has ended. The rest counts as one record.
    pub fn extend(&mut self) -> Result<bool, Fault> {
        let kept = self.filled - self.start;
        if self.has_ended {
            return Ok(false);
        } else if kept > MAX_RECORD_BYTES {
            return Err(Fault::too_long(self.lines));
        }
        self.buffer.copy_within(self.start..self.filled, 0);
        (self.start, self.filled) = (0, kept);
        let size = (2 * self.buffer.len()).clamp(FIRST_BYTES, USUAL_BYTES).max(4 * kept);
        self.buffer.resize(size.min(MAX_RECORD_BYTES + 1), 0);
        while self.filled < self.buffer.len() && !self.has_ended {
            let read = self.text.read(&mut self.buffer[self.filled..]);
            let length = read.map_err(|cause| Fault::unreadable(self.lines, cause))?;
            self.filled += length;
            self.has_ended = length == 0;
        }
        Ok(true)
    }

    /// The next line with its line break, and the number of line breaks before it.
    #[inline]
    pub fn line(&mut self) -> Result<Option<(&[u8], u64)>, Fault> {
        let number = self.lines;
        loop {
            if let Some(end) = memchr(b'\n', self.rest()) {
                return Ok(Some((self.take(end + 1, 1), number)));
            } else if !self.extend()? {
                let length = self.rest().len();
                return Ok((length > 0).then(|| (self.take(length, 0), number)));
            }
        }
    }

    /// Takes a line that ends at `terminator`, or else at any kind of line break.
    pub fn line_of_csv(&mut self, terminator: Option<u8>) -> Result<&[u8], Fault> {
        let [a, b] = terminator.map_or(*b"\n\r", |terminator| [terminator; 2]);
        // The byte after a `\r` must be at hand too.
        while memchr2(a, b, self.rest()).is_none_or(|at| at + 1 == self.rest().len())
            && self.extend()?
        {}
        let rest = self.rest();
        let length = match memchr2(a, b, rest) {
            Some(at) if terminator.is_none() && rest[at..].starts_with(b"\r\n") => at + 2,
            found => found.map_or(rest.len(), |at| at + 1),
        };
        let lines = rest[..length].ends_with(b"\n").into();
        Ok(self.take(length, lines))
    }
}

/// Why some lines cannot be read.
#[derive(Debug)]
pub(super) struct Fault {
    /// The line breaks between where the reading began and the fault.
    pub line: u64,
    pub cause: String,
    pub reach: Reach,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reach {
    /// Only this record is bad, and the window has moved past it.
    Record,
    /// The text cannot be followed any further.
    Text,
    /// The store or the decompressor failed, so no line is to blame.
    File,
}

impl Fault {
    pub fn bad_record(line: u64, cause: impl ToString) -> Self {
        Self { line, cause: cause.to_string(), reach: Reach::Record }
    }

    pub fn fatal(line: u64, cause: impl ToString) -> Self {
        Self { reach: Reach::Text, ..Self::bad_record(line, cause) }
    }

    pub fn unreadable(line: u64, cause: impl ToString) -> Self {
        Self { reach: Reach::File, ..Self::bad_record(line, cause) }
    }

    /// The same fault, where its record cannot be skipped.
    pub fn for_good(self) -> Self {
        if self.reach == Reach::Record { Self { reach: Reach::Text, ..self } } else { self }
    }

    pub fn too_long(line: u64) -> Self {
        let limit = MAX_RECORD_BYTES >> 20;
        Self::fatal(line, format!("a record is longer than the limit of {limit} MiB"))
    }

    /// What is wrong, in a reading that began at this line of the file.
    pub fn describe(&self, first_line: u64) -> String {
        match self.reach {
            Reach::File => self.cause.clone(),
            _ => format!("line {}: {}", first_line + self.line, self.cause),
        }
    }

    pub fn at(self, input: &Input, first_line: u64) -> Error {
        input.error(self.describe(first_line))
    }
}

/// A record's bytes as text.
#[inline]
pub(super) fn utf8(bytes: &[u8], line: u64) -> Result<&str, Fault> {
    if is_ascii(bytes) {
        // SAFETY: ASCII is UTF-8. For short texts this test is much the quicker.
        return Ok(unsafe { str::from_utf8_unchecked(bytes) });
    }
    let advice = "the text is not UTF-8. Give the option 'encoding', such as 'windows-1252'";
    simdutf8::basic::from_utf8(bytes).map_err(|_| Fault::bad_record(line, advice))
}

/// The standard test takes up to 31 last bytes one by one, which is much of a short record's cost.
#[inline]
fn is_ascii(bytes: &[u8]) -> bool {
    let Some(last) = bytes.last_chunk() else { return bytes.is_ascii() };
    let words = bytes.as_chunks().0.iter().map(|own| u128::from_ne_bytes(*own));
    let all = words.fold(u128::from_ne_bytes(*last), |all, word| all | word);
    all & u128::from_ne_bytes([0x80; 16]) == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stray_byte_is_found_at_any_place() {
        for length in 0..50 {
            let text = vec![b'a'; length];
            assert!(utf8(&text, 0).is_ok());
            for at in 0..length {
                let mut text = text.clone();
                text[at] = 0x80;
                assert!(utf8(&text, 0).is_err(), "{at} of {length}");
            }
        }
    }
}
