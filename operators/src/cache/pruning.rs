//! Narrows a table of Parquet files to the row groups whose bounds allow a row that a query wants.

use std::sync::Arc;

use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::{ParquetAccessPlan, RowGroupAccessPlanFilter};
use datafusion::datasource::physical_plan::{FileSource, ParquetFileMetrics, ParquetSource};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::FutureExt;
use parquet::arrow::parquet_to_arrow_schema;
use rayon::prelude::*;
use tokio::runtime::Handle;

use super::DeviceTable;
use super::pages::{has_same_values, reader_of, starts_of};

impl DeviceTable {
    /// The part that can hold a row which passes one of the filters, if that is at most half of it.
    /// A larger part is not worth a place in the cache beside the whole.
    pub fn pruned(&self, filters: &[Arc<dyn PhysicalExpr>]) -> Option<Self> {
        let source = self.source().downcast_ref::<ParquetSource>();
        let source = source.filter(|source| source.table_parquet_options().global.pruning)?;
        let any =
            filters.iter().cloned().reduce(|a, b| Arc::new(BinaryExpr::new(a, Operator::Or, b)))?;
        let builder = PruningPredicateBuilder::new().with_file_schema(Arc::clone(self.schema()));
        let test = builder.try_build(any).ok().filter(|test| !test.always_true())?;
        let runtime = Handle::try_current().ok()?;
        let narrow = |file: &PartitionedFile| {
            let _for_readers = runtime.enter();
            narrowed(file, source, &test).unwrap_or_else(|| Some(file.clone()))
        };
        let files: Vec<_> = self.files().par_iter().filter_map(narrow).collect();
        let bytes: u64 = files.iter().map(PartitionedFile::effective_size).sum();
        (2 * bytes <= self.file_bytes()).then(|| self.part(files))
    }
}

/// The stretch of a file from its first row group that may match to its last, if there is any.
/// Gives `None` if that is not known.
fn narrowed(
    file: &PartitionedFile,
    source: &ParquetSource,
    test: &PruningPredicate,
) -> Option<Option<PartitionedFile>> {
    // Planning has just read the footer. One that has left the cache again is not waited for.
    let footer = reader_of(source, file)?.get_metadata(None).now_or_never()?.ok()?;
    let (leaves, table) =
        (footer.file_metadata().schema_descr(), source.table_schema().file_schema());
    let stored = parquet_to_arrow_schema(leaves, None).ok()?;
    // The bounds are found by a column's place, and read in the table's type. A partition's has none.
    let is_as_stored = |at: usize| {
        table.fields().get(at).is_some_and(|wanted| {
            stored.fields().get(at).is_some_and(|own| {
                own.name() == wanted.name() && has_same_values(own.data_type(), wanted.data_type())
            })
        })
    };
    let starts = starts_of(&footer, 0..footer.num_row_groups());
    if !collect_columns(test.orig_expr()).iter().all(|column| is_as_stored(column.index()))
        || !starts.is_sorted_by(|a, b| a < b)
    {
        return None;
    }
    let mut groups = RowGroupAccessPlanFilter::new(ParquetAccessPlan::new_all(starts.len()));
    file.range.iter().for_each(|range| groups.prune_by_range(footer.row_groups(), range));
    let metrics = ParquetFileMetrics::new(0, "", &ExecutionPlanMetricsSet::new());
    groups.prune_by_statistics(table, leaves, footer.row_groups(), test, &metrics);
    let kept = groups.build().row_group_indexes();
    Some(kept.first().zip(kept.last()).map(|(&first, &last)| {
        let end = starts.get(last + 1).copied().unwrap_or(i64::MAX).min(file.range().1 as i64);
        file.clone().with_range(starts[first], end)
    }))
}
