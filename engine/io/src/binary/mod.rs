//! Arrow IPC, Avro, ORC and Parquet files.
//! Each is read in its own schema, and then cast to its table's.

mod avro;
mod avro_blocks;
mod ipc;
mod ipc_messages;
mod julian;
mod orc;
mod orc_footer;
mod orc_lengths;
mod orc_stripes;
mod parquet;
pub(super) mod parquet_fetch;
pub(super) mod parquet_footers;
mod parquet_pages;
mod parquet_repair;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use itertools::Itertools;
use pelton_base::columns::spread_nulls;
use pelton_base::error::Plain;
use pelton_base::{Error, Result, batch_of};
use pelton_operators::Wanted;

use self::parquet_footers::Int96;
use crate::blob::Blob;
use crate::conform::{conform, strict_cast};
use crate::findings::Finding;
use crate::format::{Batches, Format};
use crate::names;
use crate::statistics::merge_statistics;
use crate::struct_nulls::loosen;

pub(super) use self::parquet::{OpenParquet, WHOLE_BYTES};

/// What a decoder's panic is taken to mean.
pub(super) const WRONG_LENGTHS: &str = "its lengths do not add up";

type Decoded<T> = Result<T, ArrowError>;
type StoredBatches = Box<dyn Iterator<Item = Decoded<RecordBatch>> + Send>;

/// What a file says of itself.
#[derive(Debug)]
pub(super) struct Description {
    pub schema: SchemaRef,
    pub statistics: Arc<Statistics>,
    /// Whether it is a Parquet file that DataFusion could misread.
    pub needs_own_reader: bool,
    /// Whether it is a Parquet file with a required field in a struct that can be null.
    pub has_required_fields: bool,
}

impl Description {
    fn new(blob: &Blob, schema: SchemaRef, mut statistics: Statistics) -> Self {
        if statistics.total_byte_size == Precision::Absent {
            statistics.total_byte_size = Precision::Inexact(blob.meta.size as usize);
        }
        Self {
            schema,
            statistics: statistics.into(),
            needs_own_reader: false,
            has_required_fields: false,
        }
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
            self.needs_own_reader |= other.needs_own_reader;
            self.has_required_fields |= other.has_required_fields;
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
    let names = names::distinct(&names::of(schema.fields()));
    let fields = schema.fields().iter().zip(names).map(|(field, name)| {
        let data_type = match field.data_type() {
            DataType::Dictionary(_, values) if values.is_string() => &DataType::Utf8View,
            text if text.is_string() => &DataType::Utf8View,
            other => other,
        };
        loosen(&Field::new(name, data_type.clone(), field.is_nullable()).into())
    });
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let rows = rows.map_or(Precision::Absent, Precision::Exact);
    let statistics = Statistics::new_unknown(&schema).with_num_rows(rows);
    Ok(Description::new(blob, schema, statistics))
}

/// The rows of the blocks that start among some bytes.
pub(super) fn read(
    format: Format,
    blob: Blob,
    bytes: Range<u64>,
    int96: &Int96,
    wanted: &Wanted,
) -> Result<Batches> {
    let (selection, mut batches) = guarded(format, &blob, || match format {
        Format::Avro => avro::read(&blob, bytes, wanted),
        Format::Orc => orc::read(&blob, bytes, wanted),
        Format::Parquet => parquet::read(&blob, bytes, int96, wanted),
        _ => ipc::read(&blob, bytes, wanted),
    })?;
    let schema = Arc::clone(&wanted.schema);
    Ok(Box::new(std::iter::from_fn(move || {
        let batch = guarded(format, &blob, || batches.next().transpose()).transpose()?;
        let failed = |cause: ArrowError| blob.error(Error::from_engine(cause.into()));
        Some(batch.and_then(|batch| selection.conform(&batch, &schema).map_err(failed)))
    })))
}

/// The columns of a file that a scan wants.
struct Selection {
    /// In rising order. There is one at least, to count the rows by.
    positions: Vec<usize>,
    /// For each wanted column, its place among those, if the file has it.
    sources: Vec<Option<usize>>,
}

impl Selection {
    fn new(stored: &Schema, wanted: &Wanted) -> Self {
        let own = names::distinct(&names::of(stored.fields()));
        let own = Vec::from_iter(own.iter().map(String::as_str));
        let table = names::of(wanted.table.fields());
        let mut in_file = vec![None; table.len()];
        for (position, column) in names::align_columns(&table, &own).into_iter().enumerate() {
            if let Some(column) = column {
                in_file[column] = Some(position);
            }
        }
        let found = wanted.columns.iter().map(|&column| in_file[column]);
        let mut positions: Vec<_> = found.clone().flatten().sorted().dedup().collect();
        let sources = found.map(|position| positions.binary_search(&position?).ok()).collect();
        if positions.is_empty() {
            positions.extend(0..own.len().min(1));
        }
        Self { positions, sources }
    }

    /// Turns a batch of the selected columns into one of the wanted ones.
    fn conform(&self, batch: &RecordBatch, wanted: &SchemaRef) -> Decoded<RecordBatch> {
        let columns =
            wanted.fields().iter().zip(&self.sources).map(|(field, source)| match source {
                Some(at) => {
                    conform(&spread_nulls(batch.column(*at))?, field.data_type(), &strict_cast)
                }
                None => Ok(new_null_array(field.data_type(), batch.num_rows())),
            });
        batch_of(wanted, columns.collect::<Decoded<_>>()?, batch.num_rows())
    }
}

/// The decoders trust the lengths and offsets in a file, and panic on some that are wrong.
pub(super) fn guarded<T>(
    format: Format,
    blob: &Blob,
    work: impl FnOnce() -> Decoded<T>,
) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(ArrowError::IoError(_, cause))) if cause.kind() == std::io::ErrorKind::Other => {
            Err(blob.error(cause))
        }
        Ok(Err(cause)) => Err(damaged(&blob.name, format, Error::from_engine(cause.into()))),
        Err(_) => Err(damaged(&blob.name, format, WRONG_LENGTHS)),
    }
}

/// Whether the system would give so many bytes. A decoder that is refused them ends the process.
fn is_granted(bytes: u64) -> bool {
    const SURELY: u64 = 16 << 20;
    let ask = |bytes| {
        let mut room = Vec::<u8>::new();
        room.try_reserve_exact(bytes).is_ok() && std::hint::black_box(room).is_empty()
    };
    bytes <= SURELY || usize::try_from(bytes).is_ok_and(ask)
}

pub(super) fn damaged(name: &str, format: Format, cause: impl std::fmt::Display) -> Error {
    Error::unreadable(name, format!("it is truncated, damaged or not {} ({cause})", format.title()))
}
