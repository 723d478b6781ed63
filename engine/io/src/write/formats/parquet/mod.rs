//! Parquet's options, and the types in which columns are stored.

mod columns;
mod encoder;
mod flat;
mod hybrid;
#[cfg(test)]
mod tests;
mod values;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, IntervalUnit, Schema, TimeUnit};
use datafusion::common::Result;
use datafusion::config::{ConfigField, ConfigOptions, TableParquetOptions};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use pelton_base::Error;
use pelton_base::columns::map_type;
use pelton_base::error::Plain;
use serde::{Deserialize, Serialize};

use self::encoder::ParquetEncoder;
use super::types::cast;
use super::{Encoder, Options};

const COUNTS: &[&str] = &[
    "data_page_row_count_limit",
    "data_pagesize_limit",
    "dictionary_page_size_limit",
    "max_row_group_size",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::write) struct Parquet {
    /// DataFusion's options, over the session's.
    options: Vec<(String, String)>,
    nanoseconds: bool,
    /// Whether the file leaves out Arrow's own description of its types.
    pub omits_arrow_schema: bool,
}

impl Parquet {
    pub(super) fn new(
        options: &mut Options,
        schema: &Schema,
        config: &ConfigOptions,
    ) -> pelton_base::Result<Self> {
        let nanoseconds = options.flag("nanoseconds")?.unwrap_or(false);
        let mut parquet = Self { options: Vec::new(), nanoseconds, omits_arrow_schema: false };
        for key in options.names() {
            let (name, column) = key.split_once("::").map_or((&*key, None), |(a, b)| (a, Some(b)));
            let value = match (name, column) {
                ("compression", _) => {
                    options.parse(&key, "a codec such as snappy or zstd(9)", codec)?
                }
                ("statistics_enabled", _) => {
                    options.parse(&key, "none, chunk or page", |value| {
                        ["none", "chunk", "page"].contains(&value).then(|| value.into())
                    })?
                }
                ("dictionary_enabled", _)
                | ("bloom_filter_enabled", Some(_))
                | ("bloom_filter_on_write", None) => options.flag(&key)?.map(|on| on.to_string()),
                ("writer_version", None) => options.take(&key),
                (_, None) if COUNTS.contains(&name) => options.parse(&key, "a count", |value| {
                    value.parse().is_ok_and(|count: u32| count > 0).then(|| value.into())
                })?,
                _ => continue,
            };
            if let Some(column) = column.filter(|column| schema.index_of(column).is_err()) {
                return Err(Error::sql(format!("the option '{key}' names no column: '{column}'")));
            }
            parquet.options.extend(value.map(|value| (key.clone(), value)));
        }
        parquet.properties(config).plain().map_err(|cause| Error::sql(cause.to_string()))?;
        if let Some(field) = schema.fields().iter().find(|field| !is_storable(field)) {
            return Err(Error::sql(format!(
                "Parquet cannot hold the column '{}' of type {}. Cast it to another",
                field.name(),
                field.data_type()
            )));
        }
        Ok(parquet)
    }

    fn properties(&self, config: &ConfigOptions) -> Result<WriterProperties> {
        let mut table = TableParquetOptions::new();
        table.global = config.execution.parquet.clone();
        // The writer adds it.
        table.global.skip_arrow_metadata = true;
        self.options.iter().try_for_each(|(key, value)| table.set(key, value))?;
        Ok(WriterPropertiesBuilder::try_from(&table)?.build())
    }

    pub(super) fn encoder(
        &self,
        schema: &Schema,
        first: &[RecordBatch],
        config: &ConfigOptions,
        spare_bytes: usize,
    ) -> Result<impl Encoder + use<>> {
        let mut fields = Vec::new();
        for (index, field) in schema.fields().iter().enumerate() {
            let is_fine = self.nanoseconds || has_nanoseconds(first, index)?;
            let stored = map_type(field.data_type(), &portable);
            let stored = if is_fine { stored } else { in_microseconds(&stored) };
            fields.push(field.as_ref().clone().with_data_type(stored));
        }
        let options = ArrowWriterOptions::new()
            .with_properties(self.properties(config)?)
            .with_skip_arrow_metadata(
                self.omits_arrow_schema || config.execution.parquet.skip_arrow_metadata,
            );
        ParquetEncoder::new(Arc::new(Schema::new(fields)), options, spare_bytes)
    }
}

/// DataFusion wants a level for each codec that has them.
fn codec(name: &str) -> Option<String> {
    Some(match name.to_lowercase().as_str() {
        "none" => "uncompressed".into(),
        "zstd" => "zstd(3)".into(),
        "gzip" => "gzip(6)".into(),
        "brotli" => "brotli(4)".into(),
        // The older framing is one that readers disagree about.
        "lz4" => "lz4_raw".into(),
        other if other.contains('(') != other.ends_with(')') => return None,
        other => other.into(),
    })
}

fn is_storable(field: &Field) -> bool {
    let is_refused = |data_type: &DataType| {
        matches!(data_type, DataType::Union(..) | DataType::Interval(IntervalUnit::MonthDayNano))
    };
    let marked = map_type(field.data_type(), &|inner| is_refused(inner).then_some(DataType::Null));
    marked == *field.data_type()
        && ArrowSchemaConverter::new().convert(&Schema::new(vec![field.clone()])).is_ok()
}

/// These would be stored as bare integers.
fn portable(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::Timestamp(TimeUnit::Second, zone) => {
            Some(DataType::Timestamp(TimeUnit::Millisecond, zone.clone()))
        }
        DataType::Time32(TimeUnit::Second) => Some(DataType::Time32(TimeUnit::Millisecond)),
        DataType::Date64 => Some(DataType::Date32),
        _ => None,
    }
}

/// Spark cannot read a column of nanoseconds, so one is stored as such only if a value needs it.
fn in_microseconds(data_type: &DataType) -> DataType {
    map_type(data_type, &|data_type| match data_type {
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
            Some(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        _ => None,
    })
}

fn has_nanoseconds(batches: &[RecordBatch], index: usize) -> Result<bool> {
    for column in batches.iter().map(|batch| batch.column(index)) {
        let coarse = in_microseconds(column.data_type());
        if coarse == *column.data_type() {
            break;
        }
        let restored: ArrayRef = cast(&cast(column, &coarse)?, column.data_type())?;
        if restored.as_ref() != column.as_ref() {
            return Ok(true);
        }
    }
    Ok(false)
}
