//! Arrow IPC, Avro, ORC and Parquet files.
//! Each is read in its own schema, and then cast to its table's.

mod avro;
mod ipc;
mod julian;
mod orc;
mod orc_footer;
mod parquet;
pub(super) mod parquet_footers;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::compute::CastOptions;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use datafusion::common::nested_struct::cast_column;
use datafusion::common::stats::Precision;
use datafusion::common::{DataFusionError, Statistics};
use pelton_operators::{Wanted, batch_of};

pub(super) use self::parquet::WHOLE_BYTES;
use super::blob::Blob;
use super::findings::Finding;
use super::format::Format;
use super::readers::Batches;
use super::schema::merge_statistics;
use crate::error::Plain;
use crate::{Error, Result};

type Decoded<T> = Result<T, ArrowError>;
type StoredBatches = Box<dyn Iterator<Item = Decoded<RecordBatch>> + Send>;

/// What a file says of itself.
#[derive(Debug)]
pub(super) struct Description {
    pub schema: SchemaRef,
    pub statistics: Arc<Statistics>,
    /// Whether it is a Parquet file whose dates DataFusion could misread.
    pub is_julian: bool,
}

impl Description {
    fn new(blob: &Blob, schema: SchemaRef, mut statistics: Statistics) -> Self {
        if statistics.total_byte_size == Precision::Absent {
            statistics.total_byte_size = Precision::Inexact(blob.meta.size as usize);
        }
        Self { schema, statistics: statistics.into(), is_julian: false }
    }
}

impl Finding for Description {
    const READS_ALL: bool = false;

    fn is_like(&self, other: &Self) -> bool {
        self.schema == other.schema
    }

    fn absorb(&mut self, other: Self) -> Result<()> {
        // An empty file has no bounds, and would leave the others none.
        let is_empty = |file: &Self| file.statistics.num_rows == Precision::Exact(0);
        if is_empty(self) {
            *self = other;
        } else if !is_empty(&other) {
            let both = [&*self.statistics, &*other.statistics];
            self.statistics = merge_statistics(both, &self.schema).plain()?.into();
            self.is_julian |= other.is_julian;
        }
        Ok(())
    }
}

pub(super) fn describe(format: Format, blob: &Blob) -> Result<Description> {
    let (schema, rows) = guarded(format, blob, || match format {
        Format::Avro => Ok((avro::schema(blob)?, None)),
        Format::Orc => orc::schema_and_rows(blob).map(|(schema, rows)| (schema, Some(rows))),
        _ => Ok((ipc::schema(blob)?, None)),
    })?;
    let fields = schema.fields().iter().map(|field| {
        let data_type = match field.data_type() {
            DataType::Dictionary(_, values) if values.is_string() => &DataType::Utf8View,
            text if text.is_string() => &DataType::Utf8View,
            other => other,
        };
        Field::new(field.name(), data_type.clone(), field.is_nullable())
    });
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let rows = rows.map_or(Precision::Absent, Precision::Exact);
    let statistics = Statistics::new_unknown(&schema).with_num_rows(rows);
    Ok(Description::new(blob, schema, statistics))
}

/// The rows of the blocks that start among some bytes. A Parquet file needs its own schema, unless
/// that is its table's.
pub(super) fn read(
    format: Format,
    blob: Blob,
    bytes: Range<u64>,
    own: Option<&SchemaRef>,
    wanted: &Wanted,
) -> Result<Batches> {
    let mut batches = guarded(format, &blob, || match format {
        Format::Avro => avro::read(&blob, bytes, wanted),
        Format::Orc => orc::read(&blob, bytes, wanted),
        Format::Parquet => parquet::read(&blob, bytes, own.unwrap_or(&wanted.schema), wanted),
        _ => ipc::read(&blob, bytes, wanted),
    })?;
    let schema = Arc::clone(&wanted.schema);
    Ok(Box::new(std::iter::from_fn(move || {
        let batch = guarded(format, &blob, || batches.next().transpose()).transpose()?;
        Some(
            batch.and_then(|batch| conform(&batch, &schema).plain().map_err(|why| blob.error(why))),
        )
    })))
}

/// The positions of a file's columns that are wanted. There is one at least, to count the rows by.
fn positions(stored: &Schema, wanted: &Wanted) -> Vec<usize> {
    let is_wanted = |&at: &usize| wanted.schema.fields().find(stored.field(at).name()).is_some();
    let positions: Vec<_> = (0..stored.fields().len()).filter(is_wanted).collect();
    if positions.is_empty() { (0..stored.fields().len().min(1)).collect() } else { positions }
}

fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, DataFusionError> {
    let exact = CastOptions { safe: false, ..CastOptions::default() };
    let columns = schema.fields().iter().map(|field| match batch.column_by_name(field.name()) {
        Some(column) if column.data_type() == field.data_type() => Ok(Arc::clone(column)),
        Some(column) => cast_column(column, field.data_type(), &exact),
        None => Ok(new_null_array(field.data_type(), batch.num_rows())),
    });
    Ok(batch_of(schema, columns.collect::<Result<_, _>>()?, batch.num_rows())?)
}

/// The decoders trust the lengths and offsets in a file, and panic on some that are wrong.
fn guarded<T>(format: Format, blob: &Blob, work: impl FnOnce() -> Decoded<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(ArrowError::IoError(_, cause))) if cause.kind() == std::io::ErrorKind::Other => {
            Err(blob.error(cause))
        }
        Ok(Err(cause)) => Err(damaged(&blob.name, format, Error::from_engine(cause.into()))),
        Err(_) => Err(damaged(&blob.name, format, "its lengths do not add up")),
    }
}

pub(super) fn damaged(name: &str, format: Format, cause: impl std::fmt::Display) -> Error {
    Error::unreadable(name, format!("it is truncated, damaged or not {} ({cause})", format.title()))
}
