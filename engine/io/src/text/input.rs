//! A file's text: decompressed, in UTF-8 and without a byte-order mark.

use std::io;
use std::io::Read;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use pelton_base::{Error, Result};
use serde::{Deserialize, Serialize};

use super::Options;
use crate::blob::Blob;
use crate::compression::Compression;
use crate::format::{Format, extensions};

const GLANCE_BYTES: u64 = 512;

pub(super) type Text = Box<dyn Read + Send>;

/// How a file's bytes become text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Coding {
    compression: Option<Compression>,
    /// Its name, unless it is UTF-8.
    encoding: Option<String>,
    /// Where the text starts, after a byte-order mark.
    pub start: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub(super) blob: Blob,
    pub(super) coding: Coding,
}

impl Input {
    pub fn of(blob: Blob, options: &Options) -> Result<Self> {
        let mut input = Self { blob, coding: Coding::default() };
        let mut start = input.glance()?;
        input.coding.compression = options.compression.unwrap_or(Compression::by_signature(&start));
        if input.coding.compression.is_some() {
            start = input.glance()?;
        } else if options.compression.is_none() {
            input.check_name()?;
        }
        let codecs = ["snappy", "lz4", "lzo", "deflate"];
        let codec = extensions(&input.blob.name).into_iter().next();
        match Format::by_signature(&start) {
            Some(Ok(format)) => Err(format!("it holds {}, which is not text", format.title())),
            Some(Err(what)) => Err(format!("it is {what}, which is not supported")),
            None => match codec.filter(|codec| codecs.contains(&codec.as_str())) {
                Some(codec) => Err(format!("text compressed with {codec} is not supported")),
                None => Ok(()),
            },
        }
        .map_err(|cause| input.error(cause))?;
        let (encoding, mark) = Encoding::for_bom(&start).unzip();
        match encoding.or(options.encoding).filter(|&encoding| encoding != UTF_8) {
            Some(encoding) => input.coding.encoding = Some(encoding.name().into()),
            None => input.coding.start = mark.unwrap_or(0) as u64,
        }
        Ok(input)
    }

    /// Refuses what is named as compressed and is not, unless a web server may have unpacked it.
    fn check_name(&self) -> Result<()> {
        let name = &self.blob.name;
        let is_from_web = name.starts_with("http://") || name.starts_with("https://");
        match Compression::by_name(name).filter(|_| !is_from_web) {
            Some(_) if self.blob.meta.size == 0 => {
                Err(self.error("it is empty, which no compressed file is"))
            }
            Some(_) => Err(self.error(
                "it is damaged, or not compressed as its name says. If it is plain text, rename it \
                 or set the option 'compression' to 'none'",
            )),
            None => Ok(()),
        }
    }

    /// The first bytes of the text.
    pub fn glance(&self) -> Result<Vec<u8>> {
        let (mut start, from) = (Vec::new(), self.coding.start);
        let read = self.open(from..from)?.take(GLANCE_BYTES).read_to_end(&mut start);
        read.map(|_| start).map_err(|cause| self.error(cause))
    }

    /// Whether a place in the text is that place in the file.
    pub fn is_seekable(&self) -> bool {
        self.coding.compression.is_none() && self.coding.encoding.is_none()
    }

    /// The text from the start of a range on. The range is what will surely be read.
    pub(super) fn open(&self, ahead: Range<u64>) -> Result<Text> {
        self.try_open(ahead).map_err(|cause| self.error(cause))
    }

    fn try_open(&self, ahead: Range<u64>) -> io::Result<Text> {
        if self.is_seekable() {
            return Ok(Box::new(self.blob.open(ahead)?));
        }
        let mut text: Text = Box::new(self.blob.open(0..ahead.end)?);
        if let Some(compression) = self.coding.compression {
            text = compression.unpack(text)?;
        }
        if let Some(name) = &self.coding.encoding {
            let (mut decoder, encoding) =
                (DecodeReaderBytesBuilder::new(), Encoding::for_label(name.as_bytes()));
            text = Box::new(decoder.encoding(encoding).strip_bom(true).build(text));
        }
        io::copy(&mut text.by_ref().take(ahead.start), &mut io::sink())?;
        Ok(text)
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        self.blob.error(cause)
    }
}
