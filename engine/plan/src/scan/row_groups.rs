//! Reads one file, a row group at a time.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::{ParquetAccessPlan, RowGroupAccessPlanFilter};
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileSource, ParquetFileMetrics, ParquetSource,
};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;
use datafusion::physical_optimizer::pruning::{FilePruner, PruningPredicateBuilder};
use datafusion::physical_plan::metrics::{Count, MetricBuilder, MetricType};
use futures::{FutureExt, StreamExt, future, stream};
use parking_lot::Mutex;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use pelton_base::batch_of;

use super::cache::{Key, Version};
use super::chunk::{Chunk, Rows};
use super::pages;
use super::routes::position;
use super::sieve::Sifting;
use crate::memory::Budget;

/// What all files of a scan share.
pub(super) struct Scan {
    pub stock: ParquetSource,
    pub store: String,
    /// The columns that are read from the files. The sieves refer to these.
    pub schema: SchemaRef,
    pub sieves: Vec<Sifting>,
    pub budget: Budget,
    pub partitions: usize,
    pub began: Instant,
    /// Whether its query scans the same files again.
    pub is_repeated: bool,
}

#[derive(Clone)]
pub(super) struct FileScan {
    pub scan: Arc<Scan>,
    pub batch_rows: usize,
    pub partition: usize,
    /// Where it leaves the part of its file that it has not read.
    pub unread: Arc<Mutex<Option<PartitionedFile>>>,
}

struct OpenFile {
    job: FileScan,
    file: PartitionedFile,
    version: Arc<Version>,
    is_worth_caching: bool,
    reader: Box<dyn AsyncFileReader + Send>,
    footer: Arc<ParquetMetaData>,
    /// For each column, its place in the file and the width of its values.
    leaves: Vec<(usize, usize)>,
    groups: std::vec::IntoIter<usize>,
    cache_hits: Count,
}

fn start_of(group: &RowGroupMetaData) -> i64 {
    group.columns().first().map_or(0, chunk_start)
}

fn chunk_start(chunk: &ColumnChunkMetaData) -> i64 {
    chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())
}

impl FileOpener for FileScan {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let job = self.clone();
        let groups = async move {
            let mut unread = Some(file.clone());
            let opened = job.clone().open_file(file, &mut unread).await;
            *job.unread.lock() = unread;
            let next = |file: Option<OpenFile>| async {
                let mut file = file?;
                // A cached group waits for nothing, and may give no row.
                tokio::task::coop::consume_budget().await;
                Some((stream::iter(file.next_group().await?), Some(file)))
            };
            stream::unfold(opened, next).flatten()
        };
        Ok(future::ok(groups.flatten_stream().boxed()).boxed())
    }
}

impl FileScan {
    /// Takes `unread` unless the whole file is left to DataFusion.
    async fn open_file(
        self,
        file: PartitionedFile,
        unread: &mut Option<PartitionedFile>,
    ) -> Option<OpenFile> {
        let (scan, stock) = (&*self.scan, &self.scan.stock);
        let table = stock.table_schema().table_schema();
        let pruner =
            stock.filter().and_then(|own| FilePruner::try_new(own, table, &file, Count::new()));
        if pruner.is_some_and(|mut pruner| !matches!(pruner.should_prune(), Ok(false))) {
            return None;
        }
        let hint =
            file.metadata_size_hint.or(stock.table_parquet_options().global.metadata_size_hint);
        let readers = stock.parquet_file_reader_factory()?;
        let mut reader =
            readers.create_reader(self.partition, file.clone(), hint, stock.metrics()).ok()?;
        let footer = reader.get_metadata(None).await.ok()?;
        let columns = footer.file_metadata().schema_descr();
        let stored = parquet_to_arrow_schema(columns, None).ok()?;
        let leaves = scan.schema.fields().iter().map(|wanted| {
            let (root, own) = stored.fields().find(wanted.name())?;
            let leaf = (0..columns.num_columns())
                .find(|&leaf| columns.get_column_root_idx(leaf) == root)?;
            let is_possible = wanted.is_nullable() || !own.is_nullable();
            let width = pages::width_of(&columns.column(leaf), own.data_type(), wanted.data_type());
            Some((leaf, width.filter(|_| is_possible)?))
        });
        let leaves = leaves.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())?;
        if !footer.row_groups().iter().map(start_of).is_sorted_by(|a, b| a < b) {
            return None;
        }
        let groups = self.groups_to_read(&file, &footer, &stored)?.into_iter();
        unread.take();
        let metric = MetricBuilder::new(stock.metrics()).with_type(MetricType::Summary);
        let cache_hits = metric.counter("cache_hits", self.partition);
        let version = Version::of(&scan.store, &file.object_meta);
        let is_worth_caching =
            scan.budget.chunks.was_read_before(&version, scan.began) || scan.is_repeated;
        Some(OpenFile {
            job: self,
            file,
            version,
            is_worth_caching,
            reader,
            footer,
            leaves,
            groups,
            cache_hits,
        })
    }

    /// `None` where DataFusion would skip more, by a Bloom filter or by the bounds of pages.
    fn groups_to_read(
        &self,
        file: &PartitionedFile,
        footer: &ParquetMetaData,
        stored: &Schema,
    ) -> Option<Vec<usize>> {
        /// So few groups of many are the mark of a lookup in sorted rows.
        const FEW_GROUPS: usize = 2;
        let (stock, all) = (&self.scan.stock, footer.row_groups());
        let in_range = || {
            let mut groups = RowGroupAccessPlanFilter::new(ParquetAccessPlan::new_all(all.len()));
            file.range.iter().for_each(|range| groups.prune_by_range(all, range));
            groups
        };
        let table = stock.table_schema().file_schema();
        let predicate = stock.filter().filter(|_| stock.table_parquet_options().global.pruning);
        let from_folder = |part: PhysicalExprRef| {
            let key = position(&part).and_then(|column| column.checked_sub(table.fields().len()));
            Ok(match key.and_then(|key| file.partition_values.get(key)) {
                Some(value) => Transformed::yes(lit(value.clone())),
                None => Transformed::no(part),
            })
        };
        let test = predicate.and_then(|own| {
            let own = snapshot_physical_expr(own)
                .and_then(|own| own.transform_up(from_folder))
                .ok()?
                .data;
            PruningPredicateBuilder::new().with_file_schema(Arc::clone(table)).try_build(own).ok()
        });
        let Some(test) = test.filter(|test| !test.always_true()) else {
            return Some(in_range().build().row_group_indexes());
        };
        // The bounds are found by a column's place, and read in the table's type.
        let columns = footer.file_metadata().schema_descr();
        for column in collect_columns(test.orig_expr()) {
            let wanted = table.fields().get(column.index())?;
            let own =
                stored.fields().get(column.index()).filter(|own| own.name() == wanted.name())?;
            let leaf = (0..columns.num_columns())
                .find(|&leaf| columns.get_column_root_idx(leaf) == column.index())?;
            pages::width_of(&columns.column(leaf), own.data_type(), wanted.data_type())?;
            if all.iter().any(|group| group.column(leaf).bloom_filter_offset().is_some()) {
                return None;
            }
        }
        let prune = |metrics: &_| {
            let (mut groups, name) = (in_range(), file.path().as_ref());
            let metrics = ParquetFileMetrics::new(self.partition, name, metrics);
            groups.prune_by_statistics(table, columns, all, &test, &metrics);
            groups.build().row_group_indexes()
        };
        let kept = prune(&Default::default()).len();
        let is_lookup =
            (1..=FEW_GROUPS).contains(&kept) && kept < in_range().remaining_row_group_count();
        (!is_lookup).then(|| prune(stock.metrics()))
    }
}

/// A chunk that may not have been decoded yet.
enum Column {
    Fetched(Bytes),
    Decoded(Arc<Chunk>),
}

impl OpenFile {
    async fn next_group(&mut self) -> Option<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let group = self.groups.next()?;
        let Some((chunks, listed)) = self.read(group).await else {
            let (start, end) = (start_of(self.footer.row_group(group)), self.file.range().1 as i64);
            *self.job.unread.lock() = Some(self.file.clone().with_range(start, end));
            return None;
        };
        let count =
            listed.as_ref().map_or(self.footer.row_group(group).num_rows() as usize, Vec::len);
        let (schema, batch_rows) = (Arc::clone(&self.job.scan.schema), self.job.batch_rows);
        Some((0..count).step_by(batch_rows).map(move |start| {
            let rows =
                listed.as_deref().map_or(Rows::All(0..count), Rows::Listed).part(start, batch_rows);
            Ok(batch_of(
                &schema,
                chunks.iter().map(|chunk| chunk.array(&rows)).collect(),
                rows.len(),
            )?)
        }))
    }

    fn key(&self, row_group: usize, column: usize) -> Key {
        let data_type = self.job.scan.schema.field(column).data_type().clone();
        Key { file: Arc::clone(&self.version), row_group, leaf: self.leaves[column].0, data_type }
    }

    /// A group's chunks, and the rows that pass the sieves if any was applied.
    async fn read(&mut self, group: usize) -> Option<(Vec<Arc<Chunk>>, Option<Vec<u32>>)> {
        let mut columns = self.fetch(group).await?;
        let rows = self.footer.row_group(group).num_rows() as usize;
        let sieves = self.job.scan.sieves.iter().filter(|sieve| sieve.is_worthwhile());
        let mut sieves = Vec::from_iter(sieves.map(|sieve| (sieve.share(), sieve)));
        sieves.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut listed: Option<Vec<u32>> = None;
        for (_, sieve) in sieves {
            let chunk = self.decoded(group, sieve.sieve.column, &mut columns)?;
            listed = sieve
                .sift(&chunk, &listed.as_deref().map_or(Rows::All(0..rows), Rows::Listed))
                .or(listed);
            if listed.as_ref().is_some_and(Vec::is_empty) {
                return Some((Vec::new(), listed));
            }
        }
        let chunks = (0..columns.len()).map(|column| self.decoded(group, column, &mut columns));
        Some((chunks.collect::<Option<_>>()?, listed))
    }

    async fn fetch(&mut self, group: usize) -> Option<Vec<Column>> {
        let (scan, footer) = (&self.job.scan, self.footer.row_group(group));
        let rows = u32::try_from(footer.num_rows()).ok()?;
        let (mut bytes, mut ranges, mut cached) = (0_u64, Vec::new(), Vec::new());
        for (column, &(leaf, width)) in self.leaves.iter().enumerate() {
            let (own, chunk) =
                (footer.columns().get(leaf)?, scan.budget.chunks.get(&self.key(group, column)));
            let start = u64::try_from(chunk_start(own)).ok()?;
            let end = start.checked_add(own.compressed_size().try_into().ok()?)?;
            ranges.extend(chunk.is_none().then_some(start..end));
            let decoded = u64::try_from(own.uncompressed_size()).ok()?
                + u64::from(rows) * (4 + width as u64 / 2);
            bytes = bytes.saturating_add(decoded);
            cached.push(chunk);
        }
        // DataFusion's reader holds only the stored bytes.
        if bytes > (scan.budget.limit() / 8 / scan.partitions) as u64 {
            return None;
        }
        self.cache_hits.add(cached.len() - ranges.len());
        let fetched = if ranges.is_empty() {
            Vec::new()
        } else {
            self.reader.get_byte_ranges(ranges).await.ok()?
        };
        let mut fetched = fetched.into_iter().map(Column::Fetched);
        cached
            .into_iter()
            .map(|chunk| chunk.map(Column::Decoded).or_else(|| fetched.next()))
            .collect()
    }

    fn decoded(&self, group: usize, column: usize, columns: &mut [Column]) -> Option<Arc<Chunk>> {
        let bytes = match &mut columns[column] {
            Column::Decoded(chunk) => return Some(Arc::clone(chunk)),
            Column::Fetched(bytes) => std::mem::take(bytes),
        };
        let (footer, (leaf, width)) = (self.footer.row_group(group), self.leaves[column]);
        let (key, Scan { budget, began, .. }) = (self.key(group, column), &*self.job.scan);
        let rows = footer.num_rows() as usize;
        let chunk =
            Arc::new(pages::decode(footer.column(leaf), bytes, rows, (&key.data_type, width))?);
        if self.is_worth_caching {
            budget.chunks.offer(key, &chunk, budget.spare(), *began);
        }
        columns[column] = Column::Decoded(Arc::clone(&chunk));
        Some(chunk)
    }
}
