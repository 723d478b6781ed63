//! Stands in for DataFusion's source of Parquet while a plan runs, and hands it what is left unread.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileSource, ParquetSource,
};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::projection::ProjectionExprs;
use datafusion_datasource::morsel::{MorselPlanner, Morselizer};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use object_store::ObjectStore;
use object_store::path::Path;
use parking_lot::Mutex;
use pelton_base::plans::{PhysicalPlan, source_of};
use pelton_operators::ReuseExec;

use super::routes::position;
use super::row_groups::{FileScan, Scan};
use super::sieve::{Sieve, Sifting};
use crate::memory::Budget;

type Batches = BoxStream<'static, Result<arrow::array::RecordBatch>>;

fn first_file(scan: &FileScanConfig) -> Option<&Path> {
    scan.file_groups.iter().flat_map(|group| group.iter()).map(PartitionedFile::path).min()
}

/// The first file of each table that a plan scans more than once.
pub(crate) fn rescanned(plan: &PhysicalPlan) -> HashSet<Path> {
    let (mut seen, mut again, mut nodes) = (HashSet::new(), HashSet::new(), vec![plan]);
    while let Some(node) = nodes.pop() {
        let first = source_of(node).and_then(first_file);
        again.extend(first.filter(|own| !seen.insert(*own)).cloned());
        // Only one copy of a repeated subplan runs.
        nodes.extend(node.children().into_iter().filter(|_| !node.is::<ReuseExec>()));
    }
    again
}

/// A scan with the same rows as this operator but for some that fail the sieves, if it reads Parquet.
pub(crate) fn own_scan(
    operator: &PhysicalPlan,
    sieves: Vec<Sieve>,
    budget: &Budget,
    began: Instant,
    rescanned: &HashSet<Path>,
) -> Option<PhysicalPlan> {
    let exec = operator.downcast_ref::<DataSourceExec>()?;
    let (config, stock) = exec.downcast_to_file_source::<ParquetSource>()?;
    let options = &stock.table_parquet_options().global;
    if config.limit.is_some() || options.pushdown_filters || options.binary_as_string {
        return None;
    }
    let (projection, in_files) = (stock.projection()?, stock.table_schema().file_schema());
    let split = SplitProjection::new(in_files, projection);
    let sifting = |sieve: Sieve| {
        let column = position(&projection.as_ref()[sieve.column].expr)?;
        let read = split.file_indices.iter().position(|&own| own == column)?;
        Some(Sifting::new(Sieve { column: read, ..sieve }, in_files.field(column).data_type()))
    };
    let scan = Scan {
        stock: stock.clone(),
        store: config.object_store_url.to_string(),
        schema: Arc::new(in_files.project(&split.file_indices).ok()?),
        sieves: sieves.into_iter().filter_map(sifting).collect(),
        budget: budget.clone(),
        partitions: config.file_groups.len(),
        began,
        is_repeated: first_file(config).is_some_and(|first| rescanned.contains(first)),
    };
    let mut config = config.clone();
    config.file_source = Arc::new(OwnSource { scan: Arc::new(scan), split, batch_rows: 1 });
    Some(DataSourceExec::from_data_source(config))
}

#[derive(Clone)]
struct OwnSource {
    scan: Arc<Scan>,
    split: SplitProjection,
    batch_rows: usize,
}

impl FileSource for OwnSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let stock = self.scan.stock.with_batch_size(self.batch_rows);
        let stock = stock.create_morselizer(store, config, partition)?.into();
        Ok(Arc::new(Opener { source: self.clone(), stock, partition }))
    }

    fn table_schema(&self) -> &TableSchema {
        self.scan.stock.table_schema()
    }

    fn with_batch_size(&self, batch_rows: usize) -> Arc<dyn FileSource> {
        Arc::new(Self { batch_rows, ..self.clone() })
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        self.scan.stock.projection()
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        self.scan.stock.metrics()
    }

    fn file_type(&self) -> &str {
        self.scan.stock.file_type()
    }

    fn reorder_files(&self, files: Vec<PartitionedFile>) -> Vec<PartitionedFile> {
        self.scan.stock.reorder_files(files)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.scan.stock.apply_expressions(visit)
    }
}

struct Opener {
    source: OwnSource,
    stock: Arc<dyn Morselizer>,
    partition: usize,
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let OwnSource { scan, split, batch_rows } = self.source.clone();
        let (unread, stock) = (Arc::new(Mutex::new(None)), Arc::clone(&self.stock));
        let own =
            FileScan { scan, batch_rows, partition: self.partition, unread: Arc::clone(&unread) };
        let in_files = self.source.table_schema().file_schema();
        let own = ProjectionOpener::try_new(split, Arc::new(own), in_files)?.open(file)?;
        let rest = future::lazy(move |_| unread.lock().take().map(|rest| stock.plan_file(rest)));
        let rest = rest.map(stream::iter).flatten_stream().map_ok(batches_of).try_flatten();
        Ok(async move { Ok(own.await?.chain(rest).boxed()) }.boxed())
    }
}

fn batches_of(planner: Box<dyn MorselPlanner>) -> Batches {
    let planned = async move {
        let Some(mut plan) = planner.plan()? else { return Ok(stream::empty().boxed()) };
        let ready = plan.take_morsels().into_iter().map(|morsel| morsel.into_stream());
        let ready = ready.chain(plan.take_ready_planners().into_iter().map(batches_of));
        let pending = stream::iter(plan.take_pending_planner()).then(|own| own).map_ok(batches_of);
        Result::<Batches>::Ok(stream::iter(ready).flatten().chain(pending.try_flatten()).boxed())
    };
    stream::once(planned).try_flatten().boxed()
}
