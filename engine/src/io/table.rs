//! The table of one version of some files.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::pruning::PrunableStatistics;
use datafusion::common::{DFSchema, Result, Statistics, project_schema};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::listing::helpers::{expr_applicable_for_cols, filter_partitioned_file};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::create_lex_ordering;
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use pelton_operators::DecodedSource;

use super::contents::Scanner;
use super::format::Format;
use super::snapshot::{Snapshot, group};
use super::source::Source;

#[derive(Clone, Debug)]
pub(crate) struct FileTable {
    pub(crate) source: Arc<Source>,
    pub(super) snapshot: Arc<Snapshot>,
}

impl FileTable {
    pub(super) fn new(source: Arc<Source>, snapshot: Arc<Snapshot>) -> Self {
        Self { source, snapshot }
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &PartitionedFile> {
        self.snapshot.groups.iter().flat_map(FileGroup::iter)
    }

    /// A scan of no files yet.
    pub(super) fn scan_builder(&self) -> FileScanConfigBuilder {
        let schema = self.snapshot.schema.clone();
        let source = match &self.snapshot.scanner {
            Scanner::Parquet(parquet) => parquet.file_source(schema),
            Scanner::Own(readers) => Arc::new(DecodedSource::new(readers.clone(), schema)),
        };
        FileScanConfigBuilder::new(self.snapshot.listing.url.clone(), source)
    }

    pub(super) async fn plan_scan(
        &self,
        state: &dyn Session,
        scan: FileScanConfig,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match &self.snapshot.scanner {
            Scanner::Parquet(parquet) => parquet.create_physical_plan(state, scan).await,
            Scanner::Own(_) => Ok(DataSourceExec::from_data_source(scan)),
        }
    }

    /// Every query that leaves records out says so, not only the one that found them.
    fn warn_of_skipped_records(&self, groups: &[FileGroup]) {
        let files = groups.iter().flat_map(FileGroup::iter);
        let mut skips = files.filter_map(|file| self.snapshot.remarks.skipped.get(file.path()));
        if let Some((count, first)) = skips.next() {
            let (name, count) =
                (self.source.name(), count + skips.map(|skip| skip.0).sum::<usize>());
            tracing::warn!("'{name}': bad records were skipped ({count}). The first is in {first}");
        }
    }

    /// Whether a file's folders alone decide the filter.
    fn selects_partitions(&self, filter: &Expr) -> bool {
        let columns = self.snapshot.schema.table_partition_cols();
        let names: Vec<_> = columns.iter().map(|column| column.name().as_str()).collect();
        !names.is_empty() && expr_applicable_for_cols(&names, filter)
    }

    fn select(
        &self,
        filters: &[Expr],
        state: &dyn Session,
    ) -> Result<(Vec<FileGroup>, Statistics)> {
        let (of_folders, others): (Vec<_>, Vec<_>) =
            filters.iter().cloned().partition(|filter| self.selects_partitions(filter));
        let may_match = self.by_statistics(others, state);
        if of_folders.is_empty() && may_match.is_none() {
            return Ok((self.snapshot.groups.clone(), self.snapshot.statistics.clone()));
        }
        let columns = self.snapshot.schema.table_partition_cols().clone();
        let columns = DFSchema::from_unqualified_fields(columns, Default::default())?;
        let files =
            self.files().zip(may_match.into_iter().flatten().chain(std::iter::repeat(true)));
        let files = files.filter(|(_, may_match)| *may_match).filter_map(|(file, _)| {
            filter_partitioned_file(file.clone(), &of_folders, &columns).transpose()
        });
        group(files.collect::<Result<_>>()?, &self.schema(), state.config().target_partitions())
    }

    /// For each Parquet file that Pelton reads itself, whether its bounds allow a row that passes. That is left unsaid
    /// if most do, since the GPU would cache each selection as a table of its own.
    fn by_statistics(&self, filters: Vec<Expr>, state: &dyn Session) -> Option<Vec<bool>> {
        let Snapshot { scanner: Scanner::Own(_), format: Format::Parquet, .. } = *self.snapshot
        else {
            return None;
        };
        let filter = conjunction(filters)?;
        let filter = state.create_physical_expr(filter, &self.schema().try_into().ok()?).ok()?;
        let bounds = self.files().map(|file| file.statistics.clone()).collect::<Option<_>>()?;
        let test = PruningPredicateBuilder::new()
            .with_file_schema(self.schema())
            .try_build(filter)
            .ok()?;
        let may_match = test.prune(&PrunableStatistics::new(bounds, self.schema())).ok()?;
        (2 * may_match.iter().filter(|may| **may).count() <= may_match.len()).then_some(may_match)
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.snapshot.schema.table_schema())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_table_definition(&self) -> Option<&str> {
        self.source.declaration.sql.as_deref()
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.source.declaration.defaults.get(column)
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(self.snapshot.statistics.clone())
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.selects_partitions(filter) {
            true => TableProviderFilterPushDown::Exact,
            false => TableProviderFilterPushDown::Inexact,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (groups, statistics) = self.select(filters, state)?;
        if groups.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(&self.schema(), projection)?)));
        }
        self.warn_of_skipped_records(&groups);
        let declared = &self.source.declaration;
        let order = create_lex_ordering(&self.schema(), &declared.order, state.execution_props())?;
        let scan = self
            .scan_builder()
            .with_file_groups(groups)
            .with_statistics(statistics)
            .with_projection_indices(projection.cloned())?
            .with_output_ordering(order)
            .with_limit(limit);
        self.plan_scan(state, scan.build()).await
    }
}
