//! Finds the row groups of a scan, and the columns whose stored values are the table's own.

use std::cell::LazyCell;
use std::fs::File;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileSource, ParquetSource};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Type;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use pelton_base::local_files::{file_path, is_same_local};
use pelton_gpu::Range;
use pelton_gpu::pages::Physical;
use rayon::prelude::*;
use tokio::runtime::Handle;

use super::stored::Stored;

/// Some parts of a table.
pub(in crate::cache) struct ParquetFiles<'a> {
    source: &'a ParquetSource,
    is_local: bool,
    parts: &'a [FileGroup],
    runtime: &'a Handle,
}

/// A column that the device can read from every file.
pub(super) struct Readable {
    /// Its place among the wanted ones.
    pub wanted: usize,
    pub physical: Physical,
    /// What its type can hold.
    pub limits: Range,
}

struct Footer {
    file: PartitionedFile,
    metadata: Arc<ParquetMetaData>,
    /// For each wanted column, its leaf and how that is stored.
    leaves: Vec<Option<(usize, Physical)>>,
}

pub(super) struct RowGroup {
    footer: Arc<Footer>,
    number: usize,
}

impl RowGroup {
    pub fn rows(&self) -> usize {
        self.footer.metadata.row_group(self.number).num_rows() as usize
    }

    pub fn chunk(&self, column: &Readable) -> &ColumnChunkMetaData {
        let (leaf, _) =
            self.footer.leaves[column.wanted].expect("every file has a readable column");
        self.footer.metadata.row_group(self.number).column(leaf)
    }

    /// Whether the file is the one that was listed.
    pub fn is_in(&self, file: &File) -> bool {
        file.metadata().is_ok_and(|found| is_same_local(&self.footer.file.object_meta, &found))
    }
}

fn first_byte(chunk: &ColumnChunkMetaData) -> u64 {
    chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) as u64
}

/// A row group belongs to the range of its file in which it starts.
pub(in crate::cache) fn starts_of(
    footer: &ParquetMetaData,
    groups: std::ops::Range<usize>,
) -> Vec<i64> {
    let start = |group: &RowGroupMetaData| group.columns().first().map_or(0, first_byte) as i64;
    footer.row_groups()[groups].iter().map(start).collect()
}

pub(in crate::cache) fn reader_of(
    source: &ParquetSource,
    file: &PartitionedFile,
) -> Option<Box<dyn AsyncFileReader + Send>> {
    let readers = source.parquet_file_reader_factory()?;
    readers.create_reader(0, file.clone(), None, &ExecutionPlanMetricsSet::new()).ok()
}

impl<'a> ParquetFiles<'a> {
    pub fn of(
        source: &'a Arc<dyn FileSource>,
        is_local: bool,
        parts: &'a [FileGroup],
        runtime: &'a Handle,
    ) -> Option<Self> {
        Some(Self { source: source.downcast_ref()?, is_local, parts, runtime })
    }

    /// The groups come in the order in which the host's reader gives their rows.
    pub(super) fn row_groups(&self, columns: &[usize]) -> (Vec<RowGroup>, Vec<Option<Readable>>) {
        let ranges = Vec::from_iter(self.parts.iter().flat_map(FileGroup::iter));
        let files = Vec::from_iter(ranges.chunk_by(|a, b| a.path() == b.path()));
        let footers: Option<Vec<_>> =
            files.par_iter().map(|ranges| self.footer(ranges[0], columns)).collect();
        let footers = footers.unwrap_or_default();
        let mut groups = Vec::new();
        for (ranges, footer) in files.iter().zip(&footers) {
            let starts = starts_of(&footer.metadata, 0..footer.metadata.num_row_groups());
            for range in ranges.iter().map(|file| file.range.as_ref()) {
                let is_within =
                    |number: &usize| range.is_none_or(|range| range.contains(starts[*number]));
                let group = |number| RowGroup { footer: Arc::clone(footer), number };
                groups.extend(
                    (0..starts.len()).filter(is_within).map(group).filter(|own| own.rows() > 0),
                );
            }
        }
        let readable = |wanted: usize| {
            let stored = |footer: &Arc<Footer>| footer.leaves[wanted].map(|(_, physical)| physical);
            let (physical, limits) =
                (stored(footers.first()?)?, limits_of(self.field(columns[wanted])?.data_type()));
            footers.iter().all(|footer| stored(footer) == Some(physical)).then_some(Readable {
                wanted,
                physical,
                limits,
            })
        };
        (groups, (0..columns.len()).map(readable).collect())
    }

    /// Each row group as a range of its file, with its rows. `None` if a file's groups are not in order.
    pub fn extents(&self) -> Option<Vec<(PartitionedFile, usize)>> {
        let (groups, _) = self.row_groups(&[]);
        let extent = |group: &RowGroup| {
            let starts =
                starts_of(&group.footer.metadata, group.number.saturating_sub(1)..group.number + 1);
            let start = *starts.last()?;
            let file = group.footer.file.clone().with_range(start, start + 1);
            starts.is_sorted_by(|a, b| a < b).then(|| (file, group.rows()))
        };
        groups.iter().map(extent).collect()
    }

    pub(super) fn first_chunk(&self) -> Option<ColumnChunkMetaData> {
        let footer = self.metadata(self.parts.iter().flat_map(FileGroup::iter).next()?)?;
        footer.row_groups().first()?.columns().first().cloned()
    }

    /// The bytes of each chunk.
    pub(super) fn fetch(&self, group: &RowGroup, columns: &[&Readable]) -> Option<Vec<Stored>> {
        let file = &group.footer.file;
        let span = |column: &&Readable| {
            let chunk = group.chunk(column);
            let end = first_byte(chunk).checked_add(chunk.compressed_size() as u64);
            Some(first_byte(chunk)..end.filter(|end| *end <= file.object_meta.size)?)
        };
        let spans: Vec<_> = columns.iter().map(span).collect::<Option<_>>()?;
        // Only Pelton's own listings have the tags that tell a local file's version.
        if self.is_local
            && let Ok(opened) = File::open(file_path(file.path()))
            && group.is_in(&opened)
        {
            let file = Arc::new(opened);
            return Some(
                spans.into_iter().map(|span| Stored::InFile(Arc::clone(&file), span)).collect(),
            );
        }
        let chunks = self.runtime.block_on(reader_of(self.source, file)?.get_byte_ranges(spans));
        Some(chunks.ok()?.into_iter().map(Stored::InMemory).collect())
    }

    fn metadata(&self, file: &PartitionedFile) -> Option<Arc<ParquetMetaData>> {
        self.runtime.block_on(reader_of(self.source, file)?.get_metadata(None)).ok()
    }

    /// A partition's column is in no file.
    fn field(&self, column: usize) -> Option<&Field> {
        self.source.table_schema().file_schema().fields().get(column).map(AsRef::as_ref)
    }

    fn footer(&self, file: &PartitionedFile, columns: &[usize]) -> Option<Arc<Footer>> {
        let metadata = self.metadata(file)?;
        let schema = metadata.file_metadata().schema_descr();
        let stored = LazyCell::new(|| parquet_to_arrow_schema(schema, None).ok());
        let leaf_of = |column: &usize| {
            let field = self.field(*column)?;
            let (root, own) = stored.as_ref()?.fields().find(field.name())?;
            let leaf =
                (0..schema.num_columns()).find(|&leaf| schema.get_column_root_idx(leaf) == root)?;
            let descriptor = schema.column(leaf);
            let physical = match descriptor.physical_type() {
                Type::INT96 => self.int96(own.data_type(), field.data_type())?,
                Type::INT64
                    if [own.as_ref(), field].map(Field::data_type) == [&DataType::UInt64; 2] =>
                {
                    Physical::Int64
                }
                _ if !has_same_values(own.data_type(), field.data_type()) => return None,
                Type::BOOLEAN => Physical::Boolean,
                Type::INT32 if field.data_type().is_unsigned_integer() => Physical::UInt32,
                Type::INT32 => Physical::Int32,
                Type::INT64 => Physical::Int64,
                Type::FLOAT => Physical::Float,
                Type::DOUBLE => Physical::Double,
                Type::BYTE_ARRAY if field.data_type().is_string() => Physical::Text,
                Type::FIXED_LEN_BYTE_ARRAY if field.data_type().is_decimal() => Physical::Decimal(
                    descriptor
                        .type_length()
                        .try_into()
                        .ok()
                        .filter(|bytes| (1..=16).contains(bytes))?,
                ),
                _ => return None,
            };
            // The host's reader refuses nulls in a column that the table says has none.
            (field.is_nullable() || !own.is_nullable()).then_some((leaf, physical))
        };
        let leaves = columns.iter().map(leaf_of).collect();
        Some(Arc::new(Footer { file: file.clone(), metadata, leaves }))
    }

    /// The settings give INT96 its type, which must be the table's.
    fn int96(&self, stored: &DataType, wanted: &DataType) -> Option<Physical> {
        let options = &self.source.table_parquet_options().global;
        let (unit, tick_nanos) = match options.coerce_int96.as_deref()? {
            "ms" => (TimeUnit::Millisecond, 1_000_000),
            "us" => (TimeUnit::Microsecond, 1000),
            _ => return None,
        };
        let read = DataType::Timestamp(unit, options.coerce_int96_tz.as_deref().map(Into::into));
        (!stored.is_nested() && has_same_values(&read, wanted))
            .then_some(Physical::Int96(tick_nanos))
    }
}

/// Whether a cast from one to the other leaves every number or text as it is.
pub(in crate::cache) fn has_same_values(stored: &DataType, wanted: &DataType) -> bool {
    use DataType::*;
    match (stored, wanted) {
        (Utf8, _) => wanted.is_string(),
        (Timestamp(own, Some(_)), Timestamp(unit, Some(_))) => own == unit,
        (Null | UInt64 | Decimal256(..), _) => false,
        _ => stored == wanted && !stored.is_nested(),
    }
}

fn limits_of(data_type: &DataType) -> Range {
    match data_type {
        DataType::Int8 => Range::new(i8::MIN.into(), i8::MAX.into()),
        DataType::Int16 => Range::new(i16::MIN.into(), i16::MAX.into()),
        DataType::UInt8 => Range::new(0, u8::MAX.into()),
        DataType::UInt16 => Range::new(0, u16::MAX.into()),
        DataType::UInt64 => Range::new(0, i64::MAX.into()),
        _ => Range::I64,
    }
}
