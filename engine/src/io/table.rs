//! The table of one version of some files.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{
    Constraints, DFSchema, Result, SchemaExt, Statistics, plan_err, project_schema,
};
use datafusion::datasource::listing::helpers::{expr_applicable_for_cols, filter_partitioned_file};
use datafusion::datasource::listing::{ListingTableUrl, PartitionedFile};
use datafusion::datasource::physical_plan::{
    FileGroup, FileOutputMode, FileScanConfig, FileScanConfigBuilder, FileSinkConfig,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::create_lex_ordering;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use url::Url;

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
        let source = match &self.snapshot.text_source {
            Some(source) => source.afresh(),
            None => self.snapshot.format.file_source(self.snapshot.schema.clone()),
        };
        FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), source)
    }

    pub(super) async fn plan_scan(
        &self,
        state: &dyn Session,
        scan: FileScanConfig,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match self.snapshot.text_source {
            Some(_) => Ok(DataSourceExec::from_data_source(scan)),
            None => self.snapshot.format.create_physical_plan(state, scan).await,
        }
    }

    /// Whether a file's folders alone decide the filter.
    fn selects_partitions(&self, filter: &Expr) -> bool {
        let columns = self.snapshot.schema.table_partition_cols();
        let names: Vec<_> = columns.iter().map(|column| column.name().as_str()).collect();
        !names.is_empty() && expr_applicable_for_cols(&names, filter)
    }

    fn select(&self, filters: &[Expr], partitions: usize) -> Result<(Vec<FileGroup>, Statistics)> {
        let filters: Vec<_> =
            filters.iter().filter(|filter| self.selects_partitions(filter)).cloned().collect();
        if filters.is_empty() {
            return Ok((self.snapshot.groups.clone(), self.snapshot.statistics.clone()));
        }
        let columns = self.snapshot.schema.table_partition_cols().clone();
        let columns = DFSchema::from_unqualified_fields(columns, Default::default())?;
        let files = self.files().filter_map(|file| {
            filter_partitioned_file(file.clone(), &filters, &columns).transpose()
        });
        group(files.collect::<Result<_>>()?, &self.schema(), partitions)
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

    fn constraints(&self) -> Option<&Constraints> {
        Some(&self.source.declaration.constraints)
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
        let (groups, statistics) = self.select(filters, state.config().target_partitions())?;
        if groups.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(&self.schema(), projection)?)));
        }
        let declared = &self.source.declaration;
        let order = create_lex_ordering(&self.schema(), &declared.order, state.execution_props())?;
        let scan = self
            .scan_builder()
            .with_file_groups(groups)
            .with_statistics(statistics)
            .with_constraints(declared.constraints.clone())
            .with_projection_indices(projection.cloned())?
            .with_output_ordering(order)
            .with_limit(limit);
        self.plan_scan(state, scan.build()).await
    }

    async fn insert_into(
        &self,
        state: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        insert_op: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.schema().logically_equivalent_names_and_types(&input.schema())?;
        let location = &self.source.locations[0];
        let folder = Url::from_directory_path(&location.base).ok().filter(|_| location.is_folder());
        let Some(folder) = folder else {
            return plan_err!(
                "cannot insert into '{}': only a folder takes new rows",
                location.text
            );
        };
        if !self.snapshot.schema.table_partition_cols().is_empty() {
            return plan_err!("INSERT into a partitioned table is not supported");
        }
        if let Some(option) = &self.snapshot.read_only {
            return plan_err!("INSERT into a table with the option '{option}' is not supported");
        }
        let format = &self.snapshot.format;
        let sink = FileSinkConfig {
            original_url: location.text.clone(),
            object_store_url: ObjectStoreUrl::local_filesystem(),
            table_paths: vec![ListingTableUrl::try_new(folder, None)?],
            file_group: FileGroup::default(),
            output_schema: self.schema(),
            table_partition_cols: Vec::new(),
            insert_op,
            keep_partition_by_columns: false,
            file_extension: match format.compression_type() {
                Some(compression) => format.get_ext_with_compression(&compression)?,
                None => format.get_ext(),
            },
            file_output_mode: FileOutputMode::Directory,
        };
        let order = &self.source.declaration.order;
        let order = create_lex_ordering(&self.schema(), order, state.execution_props())?;
        let order = order.into_iter().next().map(Into::into);
        format.create_writer_physical_plan(input, state, sink, order).await
    }
}
