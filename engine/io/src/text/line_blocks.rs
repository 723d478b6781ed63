//! The lines that start in a range of a file, many at a time, with their line breaks.

use std::io;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use bytes::Bytes;
use pelton_base::Result;

use super::input::{Input, Text};

const BLOCK_BYTES: u64 = 256 << 10;
const MAX_LINE_BYTES: u64 = 1 << 30;

pub(crate) struct LineBlocks {
    input: Input,
    text: BufReader<Text>,
    /// Where the next line starts in the text, and where none may start any more.
    rest: Range<u64>,
    must_be_utf8: bool,
}

impl LineBlocks {
    pub fn new(input: Input, range: Range<u64>, must_be_utf8: bool) -> Result<Self> {
        let is_first = range.start <= input.coding.start;
        let start = if is_first { input.coding.start } else { range.start - 1 };
        let mut text = BufReader::new(input.open(start..range.end.max(start))?);
        let rest_of_line = if is_first { Ok(0) } else { text.skip_until(b'\n') };
        let start = start + rest_of_line.map_err(|cause| input.error(cause))? as u64;
        let end = if input.is_seekable() { range.end } else { u64::MAX };
        Ok(Self { input, text, rest: start..end, must_be_utf8 })
    }

    fn read(&mut self) -> io::Result<Vec<u8>> {
        let wanted = BLOCK_BYTES.min(self.rest.end.saturating_sub(self.rest.start));
        let mut block = Vec::with_capacity(wanted as usize + 1024);
        self.text.by_ref().take(wanted).read_to_end(&mut block)?;
        if block.last().is_some_and(|&last| last != b'\n') {
            let more = self.text.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut block)?;
            if more as u64 == MAX_LINE_BYTES {
                return Err(io::Error::other(format!("a line has over {} GiB", more >> 30)));
            }
        }
        if self.must_be_utf8
            && let Err(fault) = simdutf8::compat::from_utf8(&block)
        {
            let byte = self.rest.start + fault.valid_up_to() as u64;
            return Err(io::Error::other(format!(
                "byte {byte} is not UTF-8. `read_text` in SQL takes an `encoding`"
            )));
        }
        self.rest.start += block.len() as u64;
        Ok(block)
    }
}

impl Iterator for LineBlocks {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.read() {
            Ok(block) => (!block.is_empty()).then(|| Ok(block.into())),
            Err(cause) => Some(Err(self.input.error(cause))),
        }
    }
}
