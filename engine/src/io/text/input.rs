//! A file's text: decompressed, in UTF-8 and without a byte-order mark.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;

use datafusion::common::parsers::CompressionTypeVariant;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Options;
use crate::io::format::compression_of;
use crate::io::listing::File;
use crate::{Error, Result};

/// The longest record, or line of JSON.
pub(super) const MAX_RECORD_BYTES: usize = 64 << 20;

const BUFFER_BYTES: usize = 64 << 10;

pub(super) type Text = BufReader<Box<dyn Read + Send>>;

#[derive(Clone, Debug)]
pub(super) struct Input {
    pub name: String,
    pub size: u64,
    pub compression: CompressionTypeVariant,
    /// Unless it is UTF-8.
    pub encoding: Option<&'static Encoding>,
    /// Where the text starts, after a byte-order mark.
    pub start: u64,
    path: PathBuf,
}

impl Input {
    pub fn of(file: &File, options: &Options) -> Result<Self> {
        let compression = options.compression.or(compression_of(file));
        let mut input = Self {
            name: file.name.clone(),
            size: file.meta.size,
            compression: compression.unwrap_or(CompressionTypeVariant::UNCOMPRESSED),
            encoding: None,
            start: 0,
            path: file.path(),
        };
        let mut first = Vec::new();
        input.open(0)?.take(3).read_to_end(&mut first).map_err(|cause| input.error(cause))?;
        let (encoding, mark) = Encoding::for_bom(&first).unzip();
        input.encoding = encoding.or(options.encoding).filter(|&encoding| encoding != UTF_8);
        input.start = mark.filter(|_| input.encoding.is_none()).unwrap_or(0) as u64;
        Ok(input)
    }

    /// Whether a place in the text is that place in the file.
    pub fn is_seekable(&self) -> bool {
        !self.compression.is_compressed() && self.encoding.is_none()
    }

    /// The text from a place in it.
    pub fn open(&self, from: u64) -> Result<Text> {
        self.try_open(from).map_err(|cause| self.error(cause))
    }

    fn try_open(&self, from: u64) -> io::Result<Text> {
        let mut file = std::fs::File::open(&self.path)?;
        let sought = if self.is_seekable() { file.seek(SeekFrom::Start(from))? } else { 0 };
        let mut bytes = FileCompressionType::from(self.compression).convert_read(file)?;
        if self.encoding.is_some() {
            let mut decoder = DecodeReaderBytesBuilder::new();
            bytes = Box::new(decoder.encoding(self.encoding).strip_bom(true).build(bytes));
        }
        io::copy(&mut bytes.by_ref().take(from - sought), &mut io::sink())?;
        Ok(BufReader::with_capacity(BUFFER_BYTES, bytes))
    }

    /// Reads up to the next line break, which is kept. A longer line than the limit is cut there.
    pub fn read_line(&self, text: &mut Text, line: &mut Vec<u8>) -> Result<usize> {
        read_line(text, line).map_err(|cause| self.error(cause))
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::unreadable(&self.name, cause)
    }
}

/// The lines that start among some bytes of a text.
pub(super) struct Lines {
    text: Text,
    end: u64,
    line: Vec<u8>,
    /// The next byte's place in the text, and the lines that have been given.
    pub position: u64,
    pub count: u64,
}

impl Lines {
    pub fn open(input: &Input, bytes: Range<u64>) -> Result<Self> {
        let text = input.open(bytes.start)?;
        Ok(Self { text, end: bytes.end, line: Vec::new(), position: bytes.start, count: 0 })
    }

    /// Without its line break.
    pub fn next(&mut self) -> Result<Option<&str>, Fault> {
        if self.position >= self.end {
            return Ok(None);
        }
        let number = self.count;
        match read_line(&mut self.text, &mut self.line)
            .map_err(|cause| Fault::new(number, cause))?
        {
            0 => return Ok(None),
            length if length > MAX_RECORD_BYTES => return Err(Fault::too_long(number)),
            length => self.position += length as u64,
        }
        self.count += 1;
        let line = str::from_utf8(&self.line).map_err(|_| Fault::not_utf8(number))?;
        Ok(Some(line.strip_suffix("\r\n").or(line.strip_suffix('\n')).unwrap_or(line)))
    }
}

fn read_line(text: &mut Text, line: &mut Vec<u8>) -> io::Result<usize> {
    line.clear();
    text.take(MAX_RECORD_BYTES as u64 + 1).read_until(b'\n', line)
}

/// Why some lines cannot be read.
#[derive(Debug)]
pub(super) struct Fault {
    /// The line breaks between where the reading began and the fault.
    pub line: u64,
    pub cause: String,
}

impl Fault {
    pub fn new(line: u64, cause: impl ToString) -> Self {
        Self { line, cause: cause.to_string() }
    }

    pub fn too_long(line: u64) -> Self {
        Self::new(
            line,
            format!("a record is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20),
        )
    }

    pub fn not_utf8(line: u64) -> Self {
        Self::new(line, "the text is not UTF-8. Give the option 'encoding', such as 'windows-1252'")
    }

    /// The error of a reading that began at this line of the file.
    pub fn at(self, input: &Input, first_line: u64) -> Error {
        input.error(format!("line {}: {}", first_line + self.line, self.cause))
    }
}
