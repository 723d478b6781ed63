//! Parquet, with the columns of a row group encoded side by side.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, IntervalUnit, Schema, SchemaRef, TimeUnit};
use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::config::{ConfigField, ConfigOptions, TableParquetOptions};
use parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use pelton_base::Error;
use pelton_base::columns::map_type;
use pelton_base::error::Plain;
use serde::{Deserialize, Serialize};

use super::types::{cast, convert};
use super::{Encoder, Options, in_parallel};
use crate::write::rows::take_rows;

const ROW_GROUP_BYTES: usize = 128 << 20;

/// For what a column's writer does not count, such as the state of its compressor.
const COLUMN_OVERHEAD: usize = 128 << 10;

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
}

impl Parquet {
    pub(super) fn new(
        options: &mut Options,
        schema: &Schema,
        config: &ConfigOptions,
    ) -> pelton_base::Result<Self> {
        let nanoseconds = options.flag("nanoseconds")?.unwrap_or(false);
        let mut parquet = Self { options: Vec::new(), nanoseconds };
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
    ) -> Result<impl Encoder + use<>> {
        let mut fields = Vec::new();
        for (index, field) in schema.fields().iter().enumerate() {
            let is_fine = self.nanoseconds || has_nanoseconds(first, index)?;
            let stored = map_type(field.data_type(), &portable);
            let stored = if is_fine { stored } else { in_microseconds(&stored) };
            fields.push(field.as_ref().clone().with_data_type(stored));
        }
        let (schema, properties) = (Arc::new(Schema::new(fields)), self.properties(config)?);
        let most_rows = properties.max_row_group_row_count().unwrap_or(usize::MAX).max(1);
        let most_bytes = properties.max_row_group_bytes().unwrap_or(ROW_GROUP_BYTES);
        let options = ArrowWriterOptions::new()
            .with_properties(properties)
            .with_skip_arrow_metadata(config.execution.parquet.skip_arrow_metadata);
        let writer = ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(&schema), options)?;
        let (file, factory) = writer.into_serialized_writer()?;
        Ok(ParquetEncoder {
            schema,
            file,
            factory,
            columns: Vec::new(),
            rows: 0,
            most_rows,
            most_bytes,
        })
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

struct ParquetEncoder {
    schema: SchemaRef,
    file: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    /// The row group under way, if there is one, and its rows.
    columns: Vec<ArrowColumnWriter>,
    rows: usize,
    most_rows: usize,
    most_bytes: usize,
}

impl ParquetEncoder {
    async fn extend_group(&mut self, batches: Vec<RecordBatch>) -> Result<()> {
        if self.columns.is_empty() {
            self.columns =
                self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        let mut leaves: Vec<_> = self.columns.iter().map(|_| Vec::new()).collect();
        for batch in batches {
            let (batch, mut lists) = (convert(&batch, &self.schema)?, leaves.iter_mut());
            for (field, column) in self.schema.fields().iter().zip(batch.columns()) {
                let found = compute_leaves(field, column)?.into_iter();
                found.zip(&mut lists).for_each(|(leaf, list)| list.push(leaf));
            }
            self.rows += batch.num_rows();
        }
        let columns = std::mem::take(&mut self.columns).into_iter().zip(leaves);
        self.columns = in_parallel(columns.map(|(mut column, leaves)| async move {
            leaves.iter().try_for_each(|leaf| column.write(leaf))?;
            Ok(column)
        }))
        .await?;
        Ok(())
    }

    async fn end_group(&mut self) -> Result<()> {
        if std::mem::take(&mut self.rows) > 0 {
            let columns = std::mem::take(&mut self.columns).into_iter();
            let chunks = in_parallel(columns.map(|column| async { Ok(column.close()?) })).await?;
            let mut group = self.file.next_row_group()?;
            chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
            group.close()?;
        }
        Ok(())
    }

    fn take_bytes(&mut self) -> Result<Vec<u8>> {
        self.file.flush()?;
        Ok(std::mem::take(self.file.inner_mut()))
    }
}

#[async_trait]
impl Encoder for ParquetEncoder {
    fn objection(&self, batches: &[RecordBatch]) -> Result<Option<String>> {
        for (index, field) in self.schema.fields().iter().enumerate() {
            let is_coarse = in_microseconds(field.data_type()) == *field.data_type();
            if is_coarse && has_nanoseconds(batches, index)? {
                return Ok(Some(format!(
                    "the first timestamps of '{}' were whole microseconds, but a later one is not. \
                     Set the option 'nanoseconds' to true, or cast the column to TIMESTAMP(6)",
                    field.name()
                )));
            }
        }
        Ok(None)
    }

    async fn encode(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<u8>> {
        let mut batches = VecDeque::from(batches);
        while !batches.is_empty() {
            let fitting = take_rows(&mut batches, self.most_rows - self.rows);
            self.extend_group(fitting).await?;
            if self.rows >= self.most_rows || self.pending() >= self.most_bytes {
                self.end_group().await?;
            }
        }
        self.take_bytes()
    }

    fn pending(&self) -> usize {
        self.columns.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum()
    }

    fn memory(&self) -> usize {
        self.columns.iter().map(|column| column.memory_size() + COLUMN_OVERHEAD).sum()
    }

    async fn flush(&mut self) -> Result<Vec<u8>> {
        self.end_group().await?;
        self.take_bytes()
    }

    async fn finish(&mut self) -> Result<Vec<u8>> {
        self.end_group().await?;
        self.file.finish()?;
        self.take_bytes()
    }
}
