//! The table of one version of some files.

mod detection;
pub(crate) mod extent;
mod inspect;
mod order;
pub(crate) mod snapshot;
pub(crate) mod source;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::pruning::PrunableStatistics;
use datafusion::common::{DFSchema, Result, ScalarValue, Statistics, project_schema};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::listing::helpers::{expr_applicable_for_cols, filter_partitioned_file};
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileScanConfigBuilder, FileSource, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableSource, TableType};
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use itertools::Itertools;
use pelton_base::Error;
use pelton_operators::DecodedSource;

use crate::binary::parquet_fetch::ParquetFiles;
use crate::contents::Scanner;
use crate::format::Format;
use crate::struct_nulls;
use crate::table::extent::Extent;
use crate::table::snapshot::{Snapshot, group};
use crate::table::source::Source;
use crate::version::CHANGED;

#[derive(Clone, Debug)]
pub struct FileTable {
    pub source: Arc<Source>,
    pub(crate) snapshot: Arc<Snapshot>,
    /// When the listing of its files began.
    pub(crate) listed: Instant,
    /// Whether the snapshot has all that the plan which holds this table reads of it.
    pub(crate) is_sufficient: bool,
    /// As the target of an `INSERT`: the values that its `PARTITION` clause gives to some columns.
    pub(crate) fixed_keys: Vec<(usize, ScalarValue)>,
    /// Whether an overwrite also empties the partitions that get no rows, whatever the settings say.
    pub(crate) truncates: bool,
}

/// Whether a table is of files whose columns nobody has declared. An `INSERT` into it leaves the
/// types of its rows to the writer.
pub fn is_undeclared(table: &Arc<dyn TableSource>) -> bool {
    let table = source_as_provider(table).ok();
    table.is_some_and(|table| {
        table.downcast_ref().is_some_and(|files: &FileTable| !files.is_declared())
    })
}

impl FileTable {
    pub(crate) fn files(&self) -> impl Iterator<Item = &PartitionedFile> {
        self.snapshot.groups.iter().flat_map(FileGroup::iter)
    }

    /// Whether a column's values come from the names of folders.
    pub fn is_key(&self, column: usize) -> bool {
        column >= self.snapshot.schema.file_schema().fields().len()
    }

    /// The folders such as `year=2024/month=1` that hold its files.
    pub fn partitions(&self) -> BTreeSet<String> {
        let folders = self.snapshot.listing.files.iter().map(|file| &file.folders);
        folders.map(|own| own.iter().filter(|name| name.contains('=')).join("/")).collect()
    }

    pub fn as_target(&self, fixed_keys: Vec<(usize, ScalarValue)>, truncates: bool) -> Self {
        Self { fixed_keys, truncates, ..self.clone() }
    }

    /// Whether the catalog keeps its definition.
    pub fn is_lasting(&self) -> bool {
        self.source.declaration.is_lasting
    }

    /// Whether both are the same version of the same files.
    pub fn is_same_version(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.snapshot, &other.snapshot)
    }

    /// Whether some of its text has not been surveyed.
    pub fn is_partial(&self) -> bool {
        self.snapshot.extent != Extent::WHOLE
    }

    /// Whether a scan chooses among its files by the literals of a filter, as it is planned.
    pub fn selects_by_literals(&self) -> bool {
        let Snapshot { schema, scanner, format, .. } = &*self.snapshot;
        !schema.table_partition_cols().is_empty()
            || matches!((scanner, format), (Scanner::Own(_), Format::Parquet))
    }

    /// Its rows, or for text the most that its bytes are likely to hold.
    pub fn likely_rows(&self) -> usize {
        let bytes = || self.files().map(|file| file.object_meta.size as usize).sum::<usize>();
        self.snapshot.statistics.num_rows.get_value().copied().unwrap_or_else(|| bytes() / 16)
    }

    /// Whether the user has given its columns. Otherwise they are those of its files so far.
    pub(crate) fn is_declared(&self) -> bool {
        self.source.declaration.schema.is_some()
    }

    /// The path of one of its files, as the user would write it.
    pub(crate) fn name_of(&self, file: &PartitionedFile) -> String {
        let mut listed = self.snapshot.listing.files.iter();
        let listed = listed.find(|listed| listed.meta.location == *file.path());
        listed.map_or_else(|| file.path().to_string(), |listed| listed.name.clone())
    }

    /// A scan of no files yet.
    fn scan_builder(&self) -> FileScanConfigBuilder {
        let schema = self.snapshot.schema.clone();
        let source: Arc<dyn FileSource> = match &self.snapshot.scanner {
            Scanner::Parquet { options, .. } => {
                let source =
                    ParquetSource::new(schema).with_table_parquet_options(*options.clone());
                Arc::new(match options.global.metadata_size_hint {
                    Some(bytes) => source.with_metadata_size_hint(bytes),
                    None => source,
                })
            }
            Scanner::Own(readers) => Arc::new(DecodedSource::new(readers.clone(), schema)),
        };
        FileScanConfigBuilder::new(self.snapshot.listing.url.clone(), source)
    }

    fn plan_scan(
        &self,
        state: &dyn Session,
        mut scan: FileScanConfig,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        ParquetFiles::install(&mut scan, state.runtime_env())?;
        let scan = DataSourceExec::from_data_source(scan);
        match self.snapshot.scanner {
            Scanner::Parquet { has_required_fields: true, .. } => {
                struct_nulls::spread_after(scan, state.config_options())
            }
            _ => Ok(scan),
        }
    }

    /// A scan of one of its files, in the order of the rows.
    pub(crate) fn scan_file(
        &self,
        file: &PartitionedFile,
        projection: Option<Vec<usize>>,
        state: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let scan = self.scan_builder().with_file_group(FileGroup::new(vec![file.clone()]));
        self.plan_scan(state, scan.with_projection_indices(projection)?.build())
    }

    /// What whoever reads it should know.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        self.snapshot.remarks.guesses.iter().cloned().chain(self.skipped_records())
    }

    /// The warning that each scan of it gives.
    pub fn skipped_records(&self) -> Option<String> {
        let (name, (count, first)) = (self.source.name(), self.snapshot.remarks.skipped.as_ref()?);
        Some(format!("'{name}': bad records were skipped ({count}). The first is in {first}"))
    }

    /// Whether a file's folders alone decide the filter.
    pub(crate) fn selects_partitions(&self, filter: &Expr) -> bool {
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
        if !self.is_sufficient {
            let session = state
                .as_any()
                .downcast_ref::<SessionState>()
                .expect("Pelton has no other sessions");
            let whole =
                self.source.open_to(Extent::WHOLE, session).await.map_err(Error::into_engine)?;
            if whole.schema() != self.schema() {
                return Err(Error::unreadable(self.source.name(), CHANGED).into_engine());
            }
            return whole.scan(state, projection, filters, limit).await;
        }
        if let Some(warning) = self.skipped_records() {
            tracing::warn!("{warning}");
        }
        let (groups, statistics) = self.select(filters, state)?;
        if groups.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(&self.schema(), projection)?)));
        }
        let order = self.orders((&groups, &statistics), projection, state).await?;
        let scan = self
            .scan_builder()
            .with_file_groups(groups)
            .with_statistics(statistics)
            .with_projection_indices(projection.cloned())?
            .with_output_ordering(order)
            .with_limit(limit);
        self.plan_scan(state, scan.build())
    }
}
