//! The `OPTIONS` of a table of text files. What they leave open is worked out from each file.

use std::collections::HashMap;

use chrono::format::StrftimeItems;
use datafusion::common::parsers::CompressionTypeVariant;
use encoding_rs::Encoding;

use crate::{Error, Result};

/// The options that DataFusion's writers heed too, so that `INSERT` can add a file.
const WRITABLE: &[&str] =
    &["compression", "delimiter", "escape", "has_header", "newlines_in_values", "quote"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Kind {
    #[default]
    Csv,
    Json,
    Lines,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub kind: Kind,
    /// How many columns were declared, if any were.
    pub declared_columns: Option<usize>,
    pub threads: usize,
    pub compression: Option<CompressionTypeVariant>,
    pub encoding: Option<&'static Encoding>,
    pub has_header: bool,
    pub delimiter: Option<u8>,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub terminator: Option<u8>,
    pub comment: Option<u8>,
    pub truncated_rows: bool,
    pub keep_empty_rows: bool,
    pub skip_rows: Option<usize>,
    pub null_value: Option<String>,
    pub date_format: Option<String>,
    pub decimal_separator: Option<u8>,
    /// An option under which a file that DataFusion wrote would be misread.
    pub read_only: Option<String>,
}

impl Options {
    pub fn apply(&mut self, options: &HashMap<String, String>) -> Result<()> {
        for (key, value) in options {
            let name = key.trim_start_matches("format.");
            self.set(name, value)?.ok_or_else(|| {
                let format = match self.kind {
                    Kind::Csv => "CSV",
                    Kind::Json => "JSON",
                    Kind::Lines => "text",
                };
                Error::unsupported(format!("the option '{name}' of a {format} table"))
            })?;
            if !WRITABLE.contains(&name) {
                self.read_only = Some(name.into());
            }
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
                self.compression =
                    Some(value.parse().map_err(|_| wants("gzip, bzip2, xz or zstd"))?);
            }
            "encoding" => {
                let encoding = Encoding::for_label_no_replacement(value.as_bytes());
                self.encoding = Some(encoding.ok_or_else(|| wants("a name such as windows-1252"))?);
            }
            // These two are seen in the file, whatever is said.
            "newline_delimited" if self.kind == Kind::Json => drop(flag()?),
            _ if self.kind != Kind::Csv => return Ok(None),
            "newlines_in_values" => drop(flag()?),
            "has_header" => self.has_header = flag()?,
            "delimiter" => self.delimiter = byte()?,
            "quote" => self.quote = byte()?,
            "escape" => self.escape = byte()?,
            "terminator" => self.terminator = byte()?,
            "comment" => self.comment = byte()?,
            "truncated_rows" => self.truncated_rows = flag()?,
            "keep_empty_rows" => self.keep_empty_rows = flag()?,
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
