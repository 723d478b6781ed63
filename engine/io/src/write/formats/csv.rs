//! CSV and TSV. Arrow's writer does not tell an empty string from a null.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Float32Type, Float64Type, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use chrono::format::StrftimeItems;
use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use pelton_base::Error;
use serde::{Deserialize, Serialize};

use super::Options;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::write) struct Dialect {
    pub(super) has_header: bool,
    delimiter: u8,
    quote: u8,
    escape: u8,
    null_value: String,
    date_format: Option<String>,
    time_format: Option<String>,
    timestamp_format: Option<String>,
    /// The formats of single columns of dates or timestamps.
    column_formats: BTreeMap<String, String>,
    /// The columns whose fractions follow a comma.
    decimal_commas: Vec<String>,
}

impl Dialect {
    pub(super) fn new(
        delimiter: u8,
        options: &mut Options,
        schema: &Schema,
        config: &ConfigOptions,
    ) -> pelton_base::Result<Self> {
        if let Some(field) = schema.fields().iter().find(|field| field.data_type().is_nested()) {
            return Err(Error::sql(format!(
                "CSV cannot hold the nested column '{}'. Cast it to text, or write JSON or Parquet",
                field.name()
            )));
        }
        let mut sign = |name| {
            options.parse(name, "one ASCII character", |value| match value.as_bytes() {
                b"\\t" => Some(b'\t'),
                [byte] if !matches!(byte, b'\n' | b'\r') => Some(*byte),
                _ => None,
            })
        };
        let delimiter = sign("delimiter")?.unwrap_or(delimiter);
        let quote = sign("quote")?.unwrap_or(b'"');
        let escape = sign("escape")?.unwrap_or(quote);
        if delimiter == quote || delimiter == escape {
            return Err(Error::sql("the delimiter must differ from the quote and the escape"));
        }
        let is_plain =
            |value: &str| !value.bytes().any(|b| [delimiter, quote, b'\n', b'\r'].contains(&b));
        let null_value = options.parse("null_value", "text that needs no quotes", |value| {
            is_plain(value).then(|| value.to_owned())
        })?;
        let mut has_comma = |name: &str| {
            options.parse(name, "'.' or ','", |sign| matches!(sign, "." | ",").then(|| sign == ","))
        };
        let (usual, mut decimal_commas) = (has_comma("decimal_separator")?, Vec::new());
        for field in schema.fields() {
            let own = has_comma(&format!("decimal_separator::{}", field.name()))?;
            let has_fraction = field.data_type().is_floating() || field.data_type().is_decimal();
            decimal_commas.extend(
                (has_fraction && own.or(usual) == Some(true)).then(|| field.name().clone()),
            );
        }
        let mut pattern = |name: &str| {
            options.parse(name, "a format such as %d/%m/%Y", |value| {
                StrftimeItems::new(value).parse().ok().map(|_| value.to_owned())
            })
        };
        let mut column_formats = BTreeMap::new();
        for field in schema.fields() {
            let own = pattern(&format!("date_format::{}", field.name()))?;
            column_formats
                .extend(own.map(|own| (field.name().clone(), fitted(own, field.data_type()))));
        }
        Ok(Self {
            column_formats,
            decimal_commas,
            date_format: pattern("date_format")?,
            time_format: pattern("time_format")?,
            timestamp_format: pattern("timestamp_format")?,
            has_header: options.flag("has_header")?.unwrap_or(config.catalog.has_header),
            null_value: null_value.unwrap_or_default(),
            delimiter,
            quote,
            escape,
        })
    }

    pub(super) fn header(&self, schema: &Schema) -> Vec<u8> {
        let mut text = Vec::new();
        for field in schema.fields().iter().filter(|_| self.has_header) {
            self.write_value(field.name(), &mut text);
            text.push(self.delimiter);
        }
        if let Some(last) = text.last_mut() {
            *last = b'\n';
        }
        text
    }

    pub(super) fn write_rows(&self, batch: &RecordBatch, text: &mut Vec<u8>) -> Result<()> {
        let options = FormatOptions::new()
            .with_display_error(false)
            .with_date_format(self.date_format.as_deref())
            .with_datetime_format(self.date_format.as_deref())
            .with_time_format(self.time_format.as_deref())
            .with_timestamp_format(self.timestamp_format.as_deref())
            .with_timestamp_tz_format(self.timestamp_format.as_deref());
        let fields = batch.schema_ref().fields();
        let columns = batch.columns().iter().zip(fields).map(|(column, field)| {
            let options = match self.column_formats.get(field.name()).map(String::as_str) {
                own @ Some(_) => options
                    .clone()
                    .with_date_format(own)
                    .with_timestamp_format(own)
                    .with_timestamp_tz_format(own),
                None => options.clone(),
            };
            Ok((Cells::new(column, &options)?, self.decimal_commas.contains(field.name())))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let mut buffer = String::new();
        for row in 0..batch.num_rows() {
            let (start, mut is_null) = (text.len(), self.null_value.trim_start().is_empty());
            for (column, has_comma) in &columns {
                let value = column.text(row, &mut buffer)?;
                match value {
                    Some(value) if *has_comma => self.write_value(&with_comma(value), text),
                    Some(value) => self.write_value(value, text),
                    None => text.extend_from_slice(self.null_value.as_bytes()),
                }
                is_null &= value.is_none();
                text.push(self.delimiter);
            }
            // Readers skip a row with nothing in it, unless it has quotes.
            if is_null && text[start] == self.delimiter {
                text.splice(start..start, [self.quote; 2]);
            }
            text.pop();
            text.push(b'\n');
        }
        Ok(())
    }

    fn write_value(&self, value: &str, text: &mut Vec<u8>) {
        let bytes = value.as_bytes();
        let is_escaped = |byte: u8| byte == self.quote || byte == self.escape;
        let is_special = |&byte: &u8| {
            byte == self.delimiter || is_escaped(byte) || byte == b'\n' || byte == b'\r'
        };
        // Some readers trim a bare value, or take it for a comment.
        let is_fragile = matches!(bytes, [] | [b'#', ..]) || value.trim().len() < value.len();
        if !(is_fragile || value == self.null_value || bytes.iter().any(is_special)) {
            return text.extend_from_slice(bytes);
        }
        text.push(self.quote);
        for &byte in bytes {
            text.extend(is_escaped(byte).then_some(self.escape));
            text.push(byte);
        }
        text.push(self.quote);
    }
}

/// Adds a time of day to a format that has none, for a timestamp, and takes it off for a date.
fn fitted(format: String, data_type: &DataType) -> String {
    match (format.split_once(" %H"), data_type) {
        (None, DataType::Timestamp(..)) => format!("{format} %H:%M:%S%.f"),
        (Some((date, _)), DataType::Date32) => date.into(),
        _ => format,
    }
}

/// A number with a decimal comma, in a form that no reader takes for another.
fn with_comma(number: &str) -> String {
    let in_full = number.parse::<f64>().ok().filter(|_| number.contains('e'));
    let mut number = in_full.map_or_else(|| number.into(), |value| value.to_string());
    // `1,125` could be a whole number.
    if number.split_once('.').is_some_and(|(_, fraction)| fraction.len() == 3) {
        number.push('0');
    }
    number.replace('.', ",")
}

/// A column's values as text.
pub(in crate::write) struct Cells<'a> {
    column: &'a dyn Array,
    nulls: Option<NullBuffer>,
    formatter: ArrayFormatter<'a>,
}

impl<'a> Cells<'a> {
    pub fn new(column: &'a dyn Array, options: &FormatOptions<'a>) -> Result<Self> {
        let formatter = ArrayFormatter::try_new(column, options)?;
        Ok(Self { column, nulls: column.logical_nulls(), formatter })
    }

    pub fn text<'b>(&'b self, row: usize, buffer: &'b mut String) -> Result<Option<&'b str>> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(None);
        }
        let column = self.column;
        let ready = match column.data_type() {
            DataType::Utf8 => Some(column.as_string::<i32>().value(row)),
            DataType::Utf8View => Some(column.as_string_view().value(row)),
            DataType::Float32 => {
                spell_non_finite(column.as_primitive::<Float32Type>().value(row).into())
            }
            DataType::Float64 => spell_non_finite(column.as_primitive::<Float64Type>().value(row)),
            _ => None,
        };
        if ready.is_some() {
            return Ok(ready);
        }
        buffer.clear();
        self.formatter.value(row).write(buffer)?;
        Ok(Some(buffer))
    }
}

/// As Java spells them, which all engines read.
pub(super) fn spell_non_finite(value: f64) -> Option<&'static str> {
    match value {
        f64::INFINITY => Some("Infinity"),
        f64::NEG_INFINITY => Some("-Infinity"),
        _ => value.is_nan().then_some("NaN"),
    }
}
