//! `WITH ORDER`. A plan relies on it only once each file has been seen to keep it.

use std::collections::HashMap;

use arrow::datatypes::{Schema, SchemaRef};
use arrow::row::{OwnedRow, RowConverter, SortField};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileGroup;
use datafusion::logical_expr::SortExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr, create_lex_ordering};
use datafusion::physical_plan::execute_stream;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::ObjectMeta;
use object_store::path::Path;
use parking_lot::Mutex;
use pelton_base::Error;
use pelton_base::options::OnlyExplains;

use crate::table::FileTable;

/// The versions of a table's files that have been found in order.
#[derive(Debug, Default)]
pub(crate) struct SortedFiles(Mutex<HashMap<Path, ObjectMeta>>);

impl FileTable {
    /// The declared orders that hold for each group, and that a scan of these columns can use.
    pub(crate) async fn orders(
        &self,
        (groups, statistics): (&[FileGroup], &Statistics),
        projection: Option<&Vec<usize>>,
        state: &dyn Session,
    ) -> Result<Vec<LexOrdering>> {
        let (schema, declared) = (self.schema(), &self.source.declaration.order);
        let mut orders = create_lex_ordering(&schema, declared, state.execution_props())?;
        let is_read = |column: &Column| projection.is_none_or(|all| all.contains(&column.index()));
        let has_neighbours = groups.iter().any(|group| group.len() > 1);
        // Bounds say nothing of nulls, which end up between the values of neighbouring files.
        let has_no_nulls = |key: &PhysicalSortExpr| {
            let known = |column: &Column| statistics.column_statistics[column.index()].null_count;
            key.expr.downcast_ref().map(known) == Some(Precision::Exact(0))
        };
        orders.retain(|order| {
            collect_columns(&order.first().expr).iter().all(is_read)
                && !order.iter().any(|key| is_float(key, &schema))
                && (!has_neighbours || order.iter().all(has_no_nulls))
        });
        if !orders.is_empty() && state.config().get_extension::<OnlyExplains>().is_none() {
            let files = groups.iter().flat_map(FileGroup::iter);
            let checks = Vec::from_iter(files.map(|file| self.check_order(file, state)));
            let at_once = state.config().target_partitions();
            stream::iter(checks).buffered(at_once).try_collect::<()>().await?;
        }
        Ok(orders)
    }

    async fn check_order(&self, file: &PartitionedFile, state: &dyn Session) -> Result<()> {
        let SortedFiles(sorted) = &self.source.sorted;
        if sorted.lock().get(file.path()) == Some(&file.object_meta) {
            return Ok(());
        }
        for order in &self.source.declaration.order {
            if !self.is_sorted(file, order, state).await? {
                let keys = order.iter().join(", ");
                let cause = format!("it is not sorted by {keys}, as its table's WITH ORDER says");
                return Err(Error::unreadable(self.name_of(file), cause).into_engine());
            }
        }
        sorted.lock().insert(file.path().clone(), file.object_meta.clone());
        Ok(())
    }

    async fn is_sorted(
        &self,
        file: &PartitionedFile,
        order: &[SortExpr],
        state: &dyn Session,
    ) -> Result<bool> {
        let (schema, order) = (self.schema(), [order.to_vec()]);
        let keys_over = |schema: &SchemaRef| -> Result<Vec<PhysicalSortExpr>> {
            let orders = create_lex_ordering(schema, &order, state.execution_props())?;
            Ok(orders.into_iter().flatten().collect())
        };
        let keys = keys_over(&schema)?;
        if keys.iter().any(|key| is_float(key, &schema)) {
            return Ok(true);
        }
        let columns = keys.iter().flat_map(|key| collect_columns(&key.expr));
        let columns = columns.map(|column| column.index()).sorted().dedup().collect();
        let scan = self.scan_file(file, Some(columns), state)?;
        let schema = scan.schema();
        let keys = keys_over(&schema)?;
        let field = |key: &PhysicalSortExpr| {
            Ok(SortField::new_with_options(key.expr.data_type(&schema)?, key.options))
        };
        let converter = RowConverter::new(keys.iter().map(field).collect::<Result<_>>()?)?;
        let (mut batches, mut last) = (execute_stream(scan, state.task_ctx())?, None::<OwnedRow>);
        while let Some(batch) = batches.try_next().await? {
            let values =
                keys.iter().map(|key| key.expr.evaluate(&batch)?.into_array(batch.num_rows()));
            let rows = converter.convert_columns(&values.collect::<Result<Vec<_>>>()?)?;
            if !last.iter().map(OwnedRow::row).chain(rows.iter()).is_sorted() {
                return Ok(false);
            }
            last = rows.iter().next_back().map(|row| row.owned()).or(last);
        }
        Ok(true)
    }
}

/// Writers differ in where they put NaN and -0.0, so an order of floats is never relied on.
fn is_float(key: &PhysicalSortExpr, schema: &Schema) -> bool {
    key.expr.data_type(schema).is_ok_and(|data_type| data_type.is_floating())
}
