//! ORC files, a stripe at a time.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{
    DataType, Decimal128Type, Field, Schema, SchemaRef, TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use bytes::{Buf, Bytes};
use orc_rust::ArrowReaderBuilder;
use orc_rust::projection::ProjectionMask;
use orc_rust::reader::ChunkReader;
use orc_rust::schema::TimestampPrecision;
use orc_rust::statistics::{ColumnStatistics, TypeStatistics};
use parking_lot::Mutex;
use pelton_base::batch_of;
use pelton_base::columns::map_type;
use pelton_operators::Wanted;

use super::julian::to_gregorian;
use super::orc_footer::{Footer, completed_end};
use super::orc_stripes::StripeChecks;
use super::{Decoded, Selection, StoredBatches};
use crate::blob::Blob;
use crate::conform::{Cast, conform, strict_cast};

/// Seconds and nanoseconds. As a timestamp, the decoder gives either far years or fine fractions.
const SECONDS: DataType = DataType::Decimal128(38, 9);

/// A file whose last byte has been replaced by others.
struct Chunks {
    blob: Blob,
    end: Bytes,
    /// Once the file's footer has been read.
    checks: Checks,
}

type Checks = Arc<Mutex<Option<StripeChecks>>>;

impl ChunkReader for Chunks {
    type T = bytes::buf::Reader<Bytes>;

    fn len(&self) -> u64 {
        self.blob.meta.size - 1 + self.end.len() as u64
    }

    fn get_read(&self, start: u64) -> io::Result<Self::T> {
        Ok(self.get_bytes(start, self.len().saturating_sub(start))?.reader())
    }

    fn get_bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let end = start.checked_add(length).filter(|&end| end <= self.len());
        let (end, kept) = (end.ok_or(io::ErrorKind::UnexpectedEof)?, self.blob.meta.size - 1);
        let stored = self.blob.bytes(start.min(kept)..end.min(kept))?;
        self.checks.lock().as_mut().map_or(Ok(()), |checks| checks.check(start, &stored))?;
        let added =
            &self.end[start.saturating_sub(kept) as usize..end.saturating_sub(kept) as usize];
        Ok(if added.is_empty() { stored } else { [&stored[..], added].concat().into() })
    }
}

fn open(blob: &Blob, batch_rows: usize) -> Decoded<(ArrowReaderBuilder<Chunks>, Footer)> {
    let (footer, checks) = (Footer::read(blob)?, Checks::default());
    let end = completed_end(blob)?.into();
    let builder =
        ArrowReaderBuilder::try_new(Chunks { blob: blob.clone(), end, checks: checks.clone() })?;
    *checks.lock() = Some(StripeChecks::new(builder.file_metadata(), batch_rows));
    let builder = builder.with_batch_size(batch_rows);
    // In nanoseconds, the year 9999 would not fit.
    Ok((builder.with_timestamp_precision(TimestampPrecision::Microsecond), footer))
}

pub(super) fn schema_and_rows(blob: &Blob) -> Decoded<(SchemaRef, usize)> {
    let (builder, footer) = open(blob, 1)?;
    Ok((footer.schema(&builder.schema()).into(), builder.file_metadata().number_of_rows() as usize))
}

pub(super) fn read(
    blob: &Blob,
    bytes: Range<u64>,
    wanted: &Wanted,
) -> Decoded<(Selection, StoredBatches)> {
    let (builder, footer) = open(blob, wanted.batch_rows)?;
    let whole = builder.schema();
    let selection = Selection::new(&whole, wanted);
    let stored = SchemaRef::new(whole.project(&selection.positions)?);
    let meant = SchemaRef::new(footer.schema(&whole).project(&selection.positions)?);
    let root = builder.file_metadata().root_data_type();
    let columns =
        selection.positions.iter().map(|&at| root.children()[at].data_type().column_index());
    let columns = ProjectionMask::roots(root, columns);
    let statistics = builder.file_metadata().column_file_statistics();
    let may_be_negative = footer.is_from_cpp() && statistics.iter().any(has_times_before_1970);
    let builder = builder.with_projection(columns).with_schema(with_seconds(&stored));
    let builder = builder.with_file_byte_range(bytes.start as usize..bytes.end as usize);
    let batches = builder.build().map(move |batch| {
        let mut batch =
            retype(&batch?, &stored, &|column, to| to_microseconds(column, to, may_be_negative))?;
        if footer.is_julian() {
            batch = to_gregorian(&batch, |_| true)?;
        }
        retype(&batch, &meant, &strict_cast)
    });
    Ok((selection, Box::new(batches)))
}

fn with_seconds(schema: &Schema) -> SchemaRef {
    let change = |leaf: &DataType| matches!(leaf, DataType::Timestamp(..)).then_some(SECONDS);
    let fields = schema
        .fields()
        .iter()
        .map(|field| Field::clone(field).with_data_type(map_type(field.data_type(), &change)));
    Arc::new(Schema::new(Vec::from_iter(fields)))
}

fn has_times_before_1970(column: &ColumnStatistics) -> bool {
    matches!(column.type_statistics(), Some(TypeStatistics::Timestamp { min_utc, .. }) if *min_utc <= 0)
}

/// Before 1970, pyarrow writes a fraction of a second as a negative number. The decoder takes it for
/// an unsigned one, and then mostly counts one second less. That can be seen and undone only where
/// the time is whole microseconds.
fn undo_negative_fraction(nanoseconds: i128) -> Decoded<i128> {
    const SECOND: i128 = 1_000_000_000;
    match nanoseconds - (1 << 64) {
        _ if nanoseconds % 1000 == 0 => Ok(nanoseconds),
        time if time % 1000 == 0 && time < 0 => {
            Ok(if time < -SECOND { time + SECOND } else { time })
        }
        _ => Err(ArrowError::IoError(
            String::new(),
            io::Error::other(
                "nanoseconds in a file from pyarrow with times before 1970 are not supported",
            ),
        )),
    }
}

/// Drops what is finer, as Spark does.
fn to_microseconds(column: &ArrayRef, to: &DataType, may_be_negative: bool) -> Decoded<ArrayRef> {
    let (Some(seconds), DataType::Timestamp(_, zone)) =
        (column.as_primitive_opt::<Decimal128Type>(), to)
    else {
        return strict_cast(column, to);
    };
    let times = seconds.try_unary::<_, TimestampMicrosecondType, _>(|nanoseconds| {
        let nanoseconds =
            if may_be_negative { undo_negative_fraction(nanoseconds)? } else { nanoseconds };
        let too_far = |_| ArrowError::ParseError("a timestamp is out of range".into());
        i64::try_from(nanoseconds.div_euclid(1000)).map_err(too_far)
    })?;
    Ok(Arc::new(times.with_timezone_opt(zone.clone())))
}

fn retype(batch: &RecordBatch, schema: &SchemaRef, cast: Cast) -> Decoded<RecordBatch> {
    let pairs = batch.columns().iter().zip(schema.fields());
    let columns = pairs.map(|(column, field)| conform(column, field.data_type(), cast));
    batch_of(schema, columns.collect::<Decoded<_>>()?, batch.num_rows())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_negative_fraction_is_undone_unless_it_could_be_nanoseconds() {
        let undo = |decoded: i128| undo_negative_fraction(decoded).ok();
        assert_eq!(undo((1 << 64) - 2_500_000_000), Some(-1_500_000_000));
        assert_eq!(undo((1 << 64) - 500_000_000), Some(-500_000_000));
        assert_eq!(undo(-1_500_000_000), Some(-1_500_000_000));
        assert_eq!(undo((1 << 61) - 1), None);
    }
}
