//! The files that a scan reads, apart from what its query wants of them.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileScanConfigBuilder, FileSource, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use object_store::ObjectMeta;
use pelton_base::local_files::is_local;
use pelton_gpu::ir::Literal;
use pelton_gpu::{MAX_BATCH_ROWS, Range};
use sha2::{Digest, Sha256};

use super::extents::Extent;
use super::formats::Format;
use crate::transfer::literal;

/// A table is read in about so many parts, unless they would be too small or too large.
const PARTS: u64 = 256;
const PART_BYTES: std::ops::RangeInclusive<u64> = 1 << 20..=32 << 20;
/// A guess for files that do not say how many rows they have.
const TEXT_BYTES_PER_VALUE: u64 = 8;

/// Differs between any two versions of a table.
pub(super) type TableId = [u8; 32];

/// A hash so long that two tables never share it.
#[derive(Default)]
struct Fingerprint(Sha256);

impl Hasher for Fingerprint {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        bytemuck::pod_read_unaligned(&self.0.clone().finalize()[..8])
    }
}

fn identify(meaning: &TableId, files: &[PartitionedFile]) -> TableId {
    let mut id = Fingerprint::default();
    meaning.hash(&mut id);
    for file in files {
        let ObjectMeta { location, last_modified, size, e_tag, version } = &file.object_meta;
        (location, last_modified, size, e_tag, version).hash(&mut id);
        (&file.range, &file.partition_values).hash(&mut id);
    }
    id.0.finalize().into()
}

#[derive(Debug)]
pub(crate) struct DeviceTable {
    pub(super) id: TableId,
    /// Of all that decides what a file's bytes mean.
    meaning: TableId,
    /// Of every row and column, with the files in the order of their paths.
    whole: FileScanConfig,
    exact_filter: Option<Arc<dyn PhysicalExpr>>,
    statistics: Statistics,
    file_bytes: u64,
}

impl DeviceTable {
    /// The table that `plan` reads and its scan, if that is of files in a known format.
    pub fn of(plan: &dyn ExecutionPlan) -> Option<(Self, &FileScanConfig)> {
        let source = plan.downcast_ref::<DataSourceExec>()?.data_source();
        let scan = source.downcast_ref::<FileScanConfig>()?;
        let schema = scan.file_source.table_schema();
        if scan.expr_adapter_factory.is_some() || !schema.virtual_columns().is_empty() {
            return None;
        }
        let (format, files) = (Format::of(&scan.file_source)?, joined_ranges(scan)?);

        let mut id = Fingerprint::default();
        let compression = scan.file_compression_type.get_variant();
        (scan.object_store_url.as_str(), &format.dialect, compression).hash(&mut id);
        let fields = schema.table_schema().fields().iter();
        Vec::from_iter(fields.map(|field| (field.name(), field.data_type()))).hash(&mut id);
        let meaning = id.0.finalize().into();

        let file_bytes = files.iter().map(PartitionedFile::effective_size).sum();
        let whole = FileScanConfigBuilder::new(scan.object_store_url.clone(), format.source)
            .with_file_compression_type(scan.file_compression_type)
            .with_file_group(FileGroup::new(files))
            .build();
        let (id, exact_filter) =
            (identify(&meaning, whole.file_groups[0].files()), format.exact_filter);
        let statistics = scan.statistics();
        Some((Self { id, meaning, whole, exact_filter, statistics, file_bytes }, scan))
    }

    /// The table of some ranges of its files.
    pub(super) fn part(&self, files: Vec<PartitionedFile>) -> Self {
        let file_bytes = files.iter().map(PartitionedFile::effective_size).sum();
        let share = file_bytes as f64 / self.file_bytes.max(1) as f64;
        let mut statistics = self.statistics.clone();
        statistics.num_rows = statistics.num_rows.with_estimated_selectivity(share);
        for column in &mut statistics.column_statistics {
            column.byte_size = column.byte_size.with_estimated_selectivity(share);
        }
        let id = identify(&self.meaning, &files);
        let whole = FileScanConfigBuilder::from(self.whole.clone())
            .with_file_groups(vec![FileGroup::new(files)])
            .build();
        let exact_filter = self.exact_filter.clone();
        Self { id, whole, exact_filter, statistics, file_bytes, ..*self }
    }

    pub(super) fn files(&self) -> &[PartitionedFile] {
        self.whole.file_groups[0].files()
    }

    pub(super) fn extent(&self, file: PartitionedFile, rows: usize) -> Extent {
        Extent { id: identify(&self.meaning, std::slice::from_ref(&file)), file, rows }
    }

    /// With the partition columns.
    pub fn schema(&self) -> &SchemaRef {
        self.whole.file_source.table_schema().table_schema()
    }

    pub(super) fn source(&self) -> &Arc<dyn FileSource> {
        &self.whole.file_source
    }

    pub fn is_parquet(&self) -> bool {
        self.source().is::<ParquetSource>()
    }

    pub(super) fn is_local(&self) -> bool {
        is_local(&self.whole.object_store_url)
    }

    pub(super) fn file_bytes(&self) -> u64 {
        self.file_bytes
    }

    /// The filter that the scan's rows must pass, over [`Self::schema`].
    pub fn exact_filter(&self) -> Option<&Arc<dyn PhysicalExpr>> {
        self.exact_filter.as_ref()
    }

    /// Its first file, and how many more there are.
    pub(super) fn describe(&self) -> String {
        let files = self.files();
        let store = self.whole.object_store_url.as_str().trim_start_matches("file://");
        let first = files.first().map_or(String::new(), |file| format!("{store}{}", file.path()));
        if files.len() > 1 { format!("{first} and {} more", files.len() - 1) } else { first }
    }

    pub fn is_same_version(&self, other: &Self) -> bool {
        self.id == other.id
    }

    pub fn estimated_rows(&self) -> u64 {
        let values = self.file_bytes / TEXT_BYTES_PER_VALUE;
        let guess = values / self.schema().fields().len().max(1) as u64;
        self.statistics.num_rows.get_value().map_or(guess, |rows| *rows as u64)
    }

    pub(super) fn likely_batch_rows(&self) -> usize {
        (self.estimated_rows() as usize).min(MAX_BATCH_ROWS)
    }

    /// Those of a column that the device stores as integers, if the files state them.
    pub(super) fn bounds(&self, column: usize) -> Option<Range> {
        let known = self.statistics.column_statistics.get(column)?;
        match [&known.min_value, &known.max_value].map(|bound| literal(bound.get_value()?).ok()?) {
            [Some(Literal::Int(min)), Some(Literal::Int(max))] if min <= max => {
                Some(Range::new(min, max))
            }
            _ => None,
        }
    }

    pub(super) fn has_nulls(&self, column: usize) -> Option<bool> {
        Some(*self.statistics.column_statistics.get(column)?.null_count.get_value()? > 0)
    }

    /// About the bytes of a column's texts, as its files hold them before they are compressed.
    pub fn text_bytes(&self, column: usize) -> u64 {
        let stored =
            self.statistics.column_statistics.get(column).and_then(|own| own.byte_size.get_value());
        stored
            .filter(|_| self.schema().field(column).data_type().is_string())
            .map_or(0, |bytes| *bytes as u64)
    }

    /// About the bytes that a column takes once it is encoded.
    pub(super) fn estimated_bytes(&self, column: usize) -> u64 {
        let (rows, bounds) = (self.estimated_rows(), self.bounds(column));
        let statistics = self.statistics.column_statistics.get(column);
        let width = self.schema().field(column).data_type().primitive_width();
        let stored = statistics.and_then(|known| known.byte_size.get_value());
        match (bounds.map(Range::width).or(width), stored.map(|bytes| *bytes as u64)) {
            (Some(width), _) => rows * width as u64,
            // Only a dictionary makes strings this small.
            (None, Some(bytes)) if bytes <= 2 * rows => 2 * rows,
            (None, Some(bytes)) => bytes + 8 * rows,
            (None, None) => (8 + 2 * TEXT_BYTES_PER_VALUE) * rows,
        }
    }

    /// How many parts to read it in, so that none has more than about `max_rows`.
    pub(super) fn part_count(&self, max_rows: usize) -> usize {
        let part_bytes = (self.file_bytes / PARTS).clamp(*PART_BYTES.start(), *PART_BYTES.end());
        let by_rows = self.estimated_rows().div_ceil(max_rows as u64).min(PARTS);
        self.file_bytes.div_ceil(part_bytes).max(by_rows).max(1) as usize
    }

    /// The files in order, cut into about `count` parts if their format allows that.
    pub(super) fn parts(&self, count: usize) -> Result<Vec<FileGroup>> {
        Ok(match self.whole.file_source.repartitioned(count, 0, None, &self.whole)? {
            Some(split) => split.file_groups,
            None => {
                let files = self.whole.file_groups[0].iter();
                files.map(|file| FileGroup::new(vec![file.clone()])).collect()
            }
        })
    }

    /// A scan of these columns, with one partition for each part.
    pub(super) fn scan(&self, parts: &[FileGroup], columns: &[usize]) -> Result<FileScanConfig> {
        /// So that a batch is still in the processor's cache when it is narrowed.
        const BATCH_ROWS: usize = 1 << 14;
        Ok(FileScanConfigBuilder::from(self.whole.clone())
            .with_file_groups(parts.to_vec())
            .with_batch_size(Some(BATCH_ROWS))
            .with_projection_indices(Some(columns.to_vec()))?
            .build())
    }
}

/// The scan's files by their paths, if it reads one stretch of each, once. A cluster's task reads
/// only a part of some.
fn joined_ranges(scan: &FileScanConfig) -> Option<Vec<PartitionedFile>> {
    let mut ranges: Vec<_> = scan.file_groups.iter().flat_map(FileGroup::iter).collect();
    ranges.sort_by_key(|file| (file.path(), file.range()));
    let join = |ranges: &[&PartitionedFile]| {
        let start = ranges[0].range().0;
        let end = ranges.iter().try_fold(start, |end, file| {
            (file.range().0 == end && file.extensions.is_empty()).then(|| file.range().1)
        })?;
        let file = PartitionedFile { range: None, ..ranges[0].clone() };
        let is_whole = start == 0 && end >= file.object_meta.size;
        Some(if is_whole { file } else { file.with_range(start as i64, end as i64) })
    };
    ranges.chunk_by(|a, b| a.path() == b.path()).map(join).collect()
}
