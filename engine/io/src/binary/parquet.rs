//! Reads the Parquet tables that DataFusion does not: those of many small files, those with dates
//! in the Julian calendar, and those whose files spell a name in different ways.
//!
//! For each file DataFusion takes some dozen locks that all threads share, which costs more than
//! decoding a small one.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Fields, Schema, TimeUnit};
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::push_decoder::{ParquetPushDecoder, ParquetPushDecoderBuilder};
use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FileMetaData, FooterTail, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;
use pelton_operators::Wanted;

use super::julian::{FIRST_GREGORIAN_DAY, Julian, ticks_a_day, to_gregorian};
use super::parquet_footers::Int96;
use super::parquet_pages::PageLimits;
use super::parquet_repair::repair;
use super::{Decoded, Selection, StoredBatches};
use crate::blob::Blob;

/// A file up to this size is fetched at once.
pub(crate) const WHOLE_BYTES: u64 = 1 << 20;

/// The row groups that start among some bytes.
pub(super) fn read(
    blob: &Blob,
    bytes: Range<u64>,
    int96: &Int96,
    wanted: &Wanted,
) -> Decoded<(Selection, StoredBatches)> {
    let file = OpenParquet::new(blob, int96)?;
    let selection = Selection::new(&file.stored, wanted);
    let batches = file.read(&bytes, &selection.positions, wanted.batch_rows)?;
    Ok((selection, batches))
}

/// A file whose footer has been read.
pub(crate) struct OpenParquet {
    blob: Blob,
    footer: ParquetMetaData,
    pub stored: Schema,
}

impl OpenParquet {
    pub fn new(blob: &Blob, int96: &Int96) -> Decoded<Self> {
        let blob = if blob.meta.size <= WHOLE_BYTES { blob.in_memory()? } else { blob.clone() };
        let footer = read_footer(&blob)?;
        Ok(Self { stored: int96.schema(footer.file_metadata())?, blob, footer })
    }

    /// The positions of the rows that `read` gives for these bytes.
    pub fn rows_in(&self, bytes: &Range<u64>) -> Vec<Range<u64>> {
        let all = Vec::from_iter(self.footer.row_groups().iter().scan(0_u64, |end, group| {
            let start = std::mem::replace(end, end.saturating_add(group.num_rows() as u64));
            Some(start..*end)
        }));
        groups_in(&self.footer, bytes).into_iter().map(|at| all[at].clone()).collect()
    }

    /// The columns at these rising positions, in the row groups that start among some bytes.
    pub fn read(
        self,
        bytes: &Range<u64>,
        columns: &[usize],
        batch_rows: usize,
    ) -> Decoded<StoredBatches> {
        let Self { blob, footer, stored } = self;
        let file = footer.file_metadata();
        let columns = ProjectionMask::roots(file.schema_descr(), columns.iter().copied());
        let julian = Julian::stated(|key| property(file, key));
        let leaves = file.schema_descr().columns().iter().enumerate();
        let leaves = leaves.filter(|(at, _)| columns.leaf_included(*at));
        let are_julian =
            Vec::from_iter(leaves.map(|(_, leaf)| julian_until(julian, leaf).is_some()));
        // Text is decoded straight into the views that a table has.
        let retyped = stored.fields().iter().map(|own| match own.data_type() {
            DataType::Utf8 => own.as_ref().clone().with_data_type(DataType::Utf8View),
            _ => own.as_ref().clone(),
        });
        let options =
            ArrowReaderOptions::new().with_schema(Schema::new(Fields::from_iter(retyped)).into());
        let (groups, limits) = (groups_in(&footer, bytes), PageLimits::of(&footer));
        let footer = ArrowReaderMetadata::try_new(footer.into(), options)?;
        let builder = ParquetPushDecoderBuilder::new_with_metadata(footer);
        let builder = builder.with_projection(columns).with_row_groups(groups);
        let mut decoder = builder.with_batch_size(batch_rows).build()?;
        let batches =
            std::iter::from_fn(move || next_batch(&mut decoder, &blob, &limits).transpose());
        if !are_julian.contains(&true) {
            return Ok(Box::new(batches));
        }
        Ok(Box::new(batches.map(move |batch| {
            let mut leaves = are_julian.iter();
            to_gregorian(&batch?, |_| leaves.next() == Some(&true))
        })))
    }
}

fn read_footer(blob: &Blob) -> Decoded<ParquetMetaData> {
    let end = blob.meta.size.saturating_sub(FOOTER_SIZE as u64);
    let length = FooterTail::try_from(&*blob.bytes(end..blob.meta.size)?)?.metadata_length();
    let footer = blob.bytes(end.saturating_sub(length as u64)..end)?;
    Ok(repair(ParquetMetaDataReader::decode_metadata(&footer)?)?)
}

fn next_batch(
    decoder: &mut ParquetPushDecoder,
    blob: &Blob,
    limits: &PageLimits,
) -> Decoded<Option<RecordBatch>> {
    loop {
        match decoder.try_decode()? {
            DecodeResult::NeedsData(ranges) => {
                let pieces = blob.pieces(&ranges)?;
                ranges
                    .iter()
                    .zip(&pieces)
                    .try_for_each(|(range, own)| limits.check(range.start, own))?;
                decoder.push_ranges(ranges, pieces)?;
            }
            DecodeResult::Data(batch) => return Ok(Some(batch)),
            DecodeResult::Finished => return Ok(None),
        }
    }
}

fn groups_in(footer: &ParquetMetaData, bytes: &Range<u64>) -> Vec<usize> {
    let starts_there = |&at: &usize| {
        let first = footer.row_group(at).columns().first();
        bytes.contains(&first.map_or(0, |column| column.byte_range().0))
    };
    (0..footer.num_row_groups()).filter(starts_there).collect()
}

pub(super) fn property<'a>(file: &'a FileMetaData, key: &str) -> Option<&'a [u8]> {
    let pair = file.key_value_metadata()?.iter().find(|pair| pair.key == key)?;
    Some(pair.value.as_deref().unwrap_or_default().as_bytes())
}

/// The stored value below which those of a column are Julian, if any are.
fn julian_until(julian: Julian, leaf: &ColumnDescriptor) -> Option<i64> {
    let is_local = matches!(leaf.logical_type_ref(), Some(LogicalType::Timestamp(time)) if !time.is_adjusted_to_u_t_c);
    let instants =
        |unit| (julian.instants && !is_local).then(|| FIRST_GREGORIAN_DAY * ticks_a_day(unit));
    match leaf.converted_type() {
        // Its bounds mean nothing.
        _ if leaf.physical_type() == Type::INT96 => julian.int96.then_some(i64::MAX),
        ConvertedType::DATE => julian.dates.then_some(FIRST_GREGORIAN_DAY),
        ConvertedType::TIMESTAMP_MILLIS => instants(TimeUnit::Millisecond),
        ConvertedType::TIMESTAMP_MICROS => instants(TimeUnit::Microsecond),
        _ => None,
    }
}

/// Whether the file's calendar is Julian, and its bounds allow a value that is early enough to differ.
pub(super) fn may_have_julian_values(footer: &ParquetMetaData) -> bool {
    let julian = Julian::stated(|key| property(footer.file_metadata(), key));
    footer.row_groups().iter().flat_map(|group| group.columns()).any(|chunk| {
        julian_until(julian, chunk.column_descr()).is_some_and(|end| {
            let least = match chunk.statistics() {
                Some(Statistics::Int32(bounds)) => bounds.min_opt().map(|&least| least.into()),
                Some(Statistics::Int64(bounds)) => bounds.min_opt().copied(),
                _ => None,
            };
            least.is_none_or(|least| least < end)
        })
    })
}
