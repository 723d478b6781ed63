//! The statistics of the tables that a query reads, fetched once before it is estimated.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{LogicalPlan, TableProviderFilterPushDown, TableScan, TableSource};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use super::{Profile, Values};

const UNKNOWN_ROWS: f64 = 10_000.0;
/// Turns the size of a text file into rows.
const BYTES_A_FIELD: f64 = 10.0;

pub struct Tables(HashMap<usize, Statistics>);

impl Tables {
    pub async fn read_by(plan: &LogicalPlan, session: &dyn Session) -> Result<Self> {
        let mut sources = HashMap::new();
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                sources.insert(identity(&scan.source), Arc::clone(&scan.source));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        let mut tables = HashMap::new();
        for (identity, source) in sources {
            if let Some(statistics) = statistics(&source, session).await {
                tables.insert(identity, statistics);
            }
        }
        Ok(Self(tables))
    }

    pub fn profile(&self, scan: &TableScan) -> Result<Profile> {
        let known = self.0.get(&identity(&scan.source));
        let rows = known.and_then(|known| {
            let bytes_a_row = BYTES_A_FIELD * known.column_statistics.len().max(1) as f64;
            let by_size =
                known.total_byte_size.get_value().map(|&bytes| bytes as f64 / bytes_a_row);
            known.num_rows.get_value().map(|&rows| rows as f64).or(by_size)
        });
        let rows = rows.unwrap_or(UNKNOWN_ROWS).max(1.0);
        let columns = scan.projected_schema.fields().iter().enumerate().map(|(at, field)| {
            let at = scan.projection.as_ref().map_or(at, |projection| projection[at]);
            let known = known.and_then(|known| known.column_statistics.get(at));
            let mut values = Values::of_table(rows, field.data_type(), known);
            values.never_null |= !field.is_nullable();
            values
        });
        let mut profile = Profile { rows, table_rows: rows, columns: columns.collect() };

        // The other filters are repeated above the scan, and count there.
        let filters: Vec<_> = scan.filters.iter().collect();
        let support = scan.source.supports_filters_pushdown(&filters)?;
        let exact = filters.into_iter().zip(support);
        let exact = exact.filter(|(_, support)| *support == TableProviderFilterPushDown::Exact);
        profile.filter(&scan.projected_schema, exact.map(|(filter, _)| filter));
        Ok(profile.limited(scan.fetch))
    }
}

/// Names do not tell tables apart: every call of a table function has the same one.
pub fn identity(source: &Arc<dyn TableSource>) -> usize {
    Arc::as_ptr(source).cast::<()>().addr()
}

/// A table that cannot be scanned has no statistics; the query's own scan reports why.
async fn statistics(source: &Arc<dyn TableSource>, session: &dyn Session) -> Option<Statistics> {
    let provider = source_as_provider(source).ok()?;
    if let Some(statistics) = provider.statistics() {
        return Some(statistics);
    }
    let scan = provider.scan(session, None, &[], None).await.ok()?;
    let statistics = StatisticsContext::new().compute(scan.as_ref(), &StatisticsArgs::new());
    // The table may change before the query's own scan, so these prove nothing.
    statistics.ok().map(|statistics| Arc::unwrap_or_clone(statistics).to_inexact())
}
