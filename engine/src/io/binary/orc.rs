//! ORC files, a stripe at a time.

use std::io;
use std::ops::Range;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use orc_rust::ArrowReaderBuilder;
use orc_rust::projection::ProjectionMask;
use orc_rust::reader::ChunkReader;
use orc_rust::schema::TimestampPrecision;
use pelton_operators::Wanted;

use super::julian::to_gregorian;
use super::orc_footer::Footer;
use super::{Decoded, StoredBatches, conform, positions};
use crate::io::blob::{Blob, BlobReader};

struct Chunks(Blob);

impl ChunkReader for Chunks {
    type T = BlobReader;

    fn len(&self) -> u64 {
        self.0.meta.size
    }

    fn get_read(&self, start: u64) -> io::Result<BlobReader> {
        self.0.open(start..start)
    }

    fn get_bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let end = start.checked_add(length).filter(|&end| end <= self.len());
        self.0.bytes(start..end.ok_or(io::ErrorKind::UnexpectedEof)?)
    }
}

fn open(blob: &Blob) -> Decoded<(ArrowReaderBuilder<Chunks>, Footer)> {
    let builder = ArrowReaderBuilder::try_new(Chunks(blob.clone()))?;
    let footer = Footer::read(blob, builder.file_metadata().compression())?;
    // In nanoseconds, the year 9999 would not fit.
    Ok((builder.with_timestamp_precision(TimestampPrecision::Microsecond), footer))
}

pub(super) fn schema_and_rows(blob: &Blob) -> Decoded<(SchemaRef, usize)> {
    let (builder, footer) = open(blob)?;
    Ok((footer.schema(&builder.schema()).into(), builder.file_metadata().number_of_rows() as usize))
}

pub(super) fn read(blob: &Blob, bytes: Range<u64>, wanted: &Wanted) -> Decoded<StoredBatches> {
    let (builder, footer) = open(blob)?;
    let whole = footer.schema(&builder.schema());
    let schema = SchemaRef::new(whole.project(&positions(&whole, wanted))?);
    let names: Vec<_> = schema.fields().iter().map(|field| field.name()).collect();
    let columns = ProjectionMask::named_roots(builder.file_metadata().root_data_type(), &names);
    let builder = builder.with_projection(columns).with_batch_size(wanted.batch_rows);
    let batches = builder.with_file_byte_range(bytes.start as usize..bytes.end as usize).build();
    Ok(Box::new(batches.map(move |batch| {
        let mut batch = batch?;
        if footer.is_julian() {
            batch = to_gregorian(&batch, |_| true)?;
        }
        Ok(conform(&batch, &schema)?)
    })))
}
