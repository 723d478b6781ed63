//! The `OPTIONS` of a table of text files. What they leave open is worked out from each file.

use std::collections::BTreeMap;

use arrow::datatypes::SchemaRef;
use chrono::format::StrftimeItems;
use encoding_rs::Encoding;
use pelton_base::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::compression::Compression;
use crate::format::Format;

/// How far into each file a survey goes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Depth {
    #[default]
    Whole,
    /// The file is taken to end after its head, and at least so many rows.
    FirstRows(usize),
    /// Only far enough to see how the file is written. The scan checks the rest, and may fail on a good file.
    Unchecked,
}

/// What a table's options are made from, here or on a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Request {
    pub format: Format,
    pub has_header: bool,
    pub is_tsv: bool,
    pub options: BTreeMap<String, String>,
}

impl Request {
    pub fn options(
        &self,
        declared: Option<SchemaRef>,
        threads: usize,
        depth: Depth,
    ) -> Result<Options> {
        let (format, has_header, delimiter) =
            (self.format, self.has_header, self.is_tsv.then_some(b'\t'));
        let mut options = Options {
            format,
            declared,
            threads,
            depth,
            has_header,
            delimiter,
            ..Default::default()
        };
        options.apply(&self.options)?;
        // Bad records are counted in a warning, and a scan can find its start only by a line break.
        if depth == Depth::Unchecked && (options.skip_bad_records || options.terminator.is_some()) {
            options.depth = Depth::Whole;
        }
        Ok(options)
    }
}

/// What is skipped on the way to a worker matters only to the survey.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Options {
    pub format: Format,
    /// The declared columns that are in the files.
    #[serde(skip)]
    pub declared: Option<SchemaRef>,
    #[serde(skip)]
    pub threads: usize,
    #[serde(skip)]
    pub depth: Depth,
    pub compression: Option<Option<Compression>>,
    #[serde(skip)]
    pub encoding: Option<&'static Encoding>,
    pub skip_bad_records: bool,
    pub has_header: bool,
    /// Otherwise `has_header` is only the default, and a first row of values overrides it.
    #[serde(skip)]
    pub is_header_stated: bool,
    pub delimiter: Option<u8>,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub terminator: Option<u8>,
    pub comment: Option<u8>,
    pub truncated_rows: bool,
    pub keep_empty_rows: Option<bool>,
    pub skip_rows: Option<usize>,
    pub null_value: Option<String>,
    pub date_format: Option<String>,
    pub decimal_separator: Option<u8>,
}

impl Options {
    fn apply(&mut self, options: &BTreeMap<String, String>) -> Result<()> {
        for (key, value) in options {
            let name = key.trim_start_matches("format.");
            self.set(name, value)?.ok_or_else(|| {
                let format = self.format.title();
                Error::unsupported(format!("the option '{name}' of a {format} table"))
            })?;
        }
        Ok(())
    }

    /// Gives `None` if there is no such option.
    fn set(&mut self, name: &str, value: &str) -> Result<Option<()>> {
        let wants =
            |what: &str| Error::sql(format!("the option '{name}' takes {what}, not '{value}'"));
        let flag = || value.to_lowercase().parse::<bool>().map_err(|_| wants("true or false"));
        let byte = || match value.as_bytes() {
            b"\\t" => Ok(Some(b'\t')),
            [byte] => Ok(Some(*byte)),
            _ => Err(wants("one ASCII character")),
        };
        match name {
            "compression" => {
                let named = Compression::named(value);
                self.compression = Some(named.ok_or_else(|| wants(Compression::NAMES))?);
            }
            "skip_bad_records" => self.skip_bad_records = flag()?,
            "encoding" => {
                let encoding = Encoding::for_label_no_replacement(value.as_bytes());
                self.encoding = Some(encoding.ok_or_else(|| wants("a name such as windows-1252"))?);
            }
            // These two are seen in the file, whatever is said.
            "newline_delimited" if self.format == Format::Json => drop(flag()?),
            _ if self.format != Format::Csv => return Ok(None),
            "newlines_in_values" => drop(flag()?),
            "has_header" => (self.has_header, self.is_header_stated) = (flag()?, true),
            "delimiter" => self.delimiter = byte()?,
            "quote" => self.quote = byte()?,
            "escape" => self.escape = byte()?,
            "terminator" => self.terminator = byte()?,
            "comment" => self.comment = byte()?,
            "truncated_rows" => self.truncated_rows = flag()?,
            "keep_empty_rows" => self.keep_empty_rows = Some(flag()?),
            "skip_rows" => self.skip_rows = Some(value.parse().map_err(|_| wants("a count"))?),
            "null_value" => self.null_value = Some(value.into()),
            "date_format" => {
                StrftimeItems::new(value)
                    .parse()
                    .map_err(|_| wants("a format such as %d/%m/%Y"))?;
                self.date_format = Some(value.into());
            }
            "decimal_separator" if matches!(value, "." | ",") => self.decimal_separator = byte()?,
            "decimal_separator" => return Err(wants("'.' or ','")),
            _ => return Ok(None),
        }
        Ok(Some(()))
    }
}
