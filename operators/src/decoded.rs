//! The scan of files in a format that the engine decodes itself. The GPU can cache their columns.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileSource,
};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::apply_expression_roots;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::projection::ProjectionExprs;
use futures::stream::BoxStream;
use futures::{FutureExt, future};
use object_store::ObjectStore;

/// Turns the files of one table into batches.
pub trait Decoder: Any + Debug + Send + Sync {
    /// The format's name in a plan.
    fn format(&self) -> &str;

    /// Differs between decoders that could read the same bytes as other values.
    fn fingerprint(&self) -> u64;

    /// The rows of a file's range. Ranges that cover a file give each row once.
    fn decode(
        &self,
        file: &PartitionedFile,
        wanted: &Wanted,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>>;
}

/// What a scan asks of each file.
#[derive(Clone)]
pub struct Wanted {
    /// The name of the files' store.
    pub url: ObjectStoreUrl,
    /// The store itself.
    pub store: Arc<dyn ObjectStore>,
    /// The files' common schema.
    pub table: SchemaRef,
    /// The columns' positions in it.
    pub columns: Vec<usize>,
    /// Of those columns.
    pub schema: SchemaRef,
    /// The most rows in a batch.
    pub batch_rows: usize,
}

/// A source of the rows that a [`Decoder`] gives.
#[derive(Clone, Debug)]
pub struct DecodedSource {
    decoder: Arc<dyn Decoder>,
    schema: TableSchema,
    projection: SplitProjection,
    batch_rows: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl DecodedSource {
    /// A source of all columns.
    pub fn new(decoder: Arc<dyn Decoder>, schema: TableSchema) -> Self {
        let projection = SplitProjection::unprojected(&schema);
        Self { decoder, schema, projection, batch_rows: 1, metrics: Default::default() }
    }

    /// What reads its files.
    pub fn decoder(&self) -> &Arc<dyn Decoder> {
        &self.decoder
    }
}

impl FileSource for DecodedSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        scan: &FileScanConfig,
        _: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let (columns, in_files) = (self.projection.file_indices.clone(), self.schema.file_schema());
        let (url, schema) = (scan.object_store_url.clone(), in_files.project(&columns)?.into());
        let table = Arc::clone(in_files);
        let wanted = Wanted { url, store, table, columns, schema, batch_rows: self.batch_rows };
        let opener = Arc::new(Opener(Arc::clone(&self.decoder), wanted));
        ProjectionOpener::try_new(self.projection.clone(), opener, in_files)
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, batch_rows: usize) -> Arc<dyn FileSource> {
        Arc::new(Self { batch_rows, ..self.clone() })
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection.source)
    }

    /// A computed column stays in an operator of its own, which the GPU can take.
    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        if !projection.iter().all(|column| column.expr.is::<Column>()) {
            return Ok(None);
        }
        let merged = self.projection.source.try_merge(projection)?;
        let projection = SplitProjection::new(self.schema.file_schema(), &merged);
        Ok(Some(Arc::new(Self { projection, ..self.clone() })))
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        self.decoder.format()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.projection.source.iter(), visit)
    }
}

struct Opener(Arc<dyn Decoder>, Wanted);

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        Ok(future::ok(self.0.decode(&file, &self.1)?).boxed())
    }
}
