//! Keeps a filter above an aggregate that gives a row even if its input has none.
//!
//! DataFusion would move a term that names no column, such as `NULL` or a subquery, beneath it.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

/// Takes the place of DataFusion's rule that pushes filters down.
#[derive(Debug)]
pub(super) struct TotalFilters(pub Arc<dyn OptimizerRule + Send + Sync>);

impl OptimizerRule for TotalFilters {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        if filters_total(&plan) { Ok(Transformed::no(plan)) } else { self.0.rewrite(plan, config) }
    }
}

fn filters_total(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Filter(filter) => filters_total(&filter.input),
        LogicalPlan::Aggregate(step) => {
            matches!(step.group_expr.first(), None | Some(Expr::GroupingSet(_)))
        }
        _ => false,
    }
}
