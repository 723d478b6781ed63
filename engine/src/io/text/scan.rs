//! The scan of files that each have a [`Reader`] of their own.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileSource,
};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::apply_expression_roots;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::projection::ProjectionExprs;
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use object_store::ObjectStore;
use object_store::path::Path;

use super::Reader;
use crate::Error;

#[derive(Clone, Debug)]
pub(crate) struct TextSource {
    readers: Arc<HashMap<Path, Arc<dyn Reader>>>,
    schema: TableSchema,
    projection: SplitProjection,
    batch_rows: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl TextSource {
    pub(in crate::io) fn new(readers: HashMap<Path, Arc<dyn Reader>>, schema: TableSchema) -> Self {
        let projection = SplitProjection::unprojected(&schema);
        Self {
            readers: readers.into(),
            schema,
            projection,
            batch_rows: 1,
            metrics: Default::default(),
        }
    }

    /// The same source for another scan.
    pub fn afresh(&self) -> Arc<dyn FileSource> {
        Arc::new(Self { metrics: Default::default(), ..self.clone() })
    }
}

impl FileSource for TextSource {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        _: &FileScanConfig,
        _: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let opener = Arc::new(self.clone());
        ProjectionOpener::try_new(self.projection.clone(), opener, self.schema.file_schema())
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
        "text"
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.projection.source.iter(), visit)
    }
}

impl FileOpener for TextSource {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let reader = self.readers.get(file.path());
        let reader = reader.ok_or_else(|| internal_datafusion_err!("{} is new", file.path()))?;
        let (start, end) = file.range();
        let batches = reader.read(start..end, &self.projection.file_indices, self.batch_rows);
        let batches =
            stream::iter(batches.map_err(Error::into_engine)?).map_err(Error::into_engine);
        Ok(future::ok(batches.boxed()).boxed())
    }
}
