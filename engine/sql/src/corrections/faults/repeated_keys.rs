//! Drops the repeats among the keys of `DISTINCT ON` and of an aggregate's `ORDER BY`.
//!
//! DataFusion drops them in one place and counts them in another.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};
use itertools::Itertools;
use pelton_base::plans::rewrite_expressions;

pub(in crate::corrections) fn of_distinct(mut plan: LogicalPlan) -> LogicalPlan {
    if let LogicalPlan::Distinct(Distinct::On(step)) = &mut plan {
        step.on_expr = std::mem::take(&mut step.on_expr).into_iter().unique().collect();
    }
    plan
}

pub(in crate::corrections) fn of_aggregates(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let has_repeats = |call: &Expr| match call {
        Expr::AggregateFunction(call) => {
            !call.params.order_by.iter().map(|key| &key.expr).all_unique()
        }
        _ => false,
    };
    let LogicalPlan::Aggregate(step) = &plan else { return Ok(Transformed::no(plan)) };
    if !step.aggr_expr.iter().any(|call| call.exists(|part| Ok(has_repeats(part))).unwrap_or(true))
    {
        return Ok(Transformed::no(plan));
    }
    rewrite_expressions(plan, |mut expr, _| {
        let changes = has_repeats(&expr);
        if let Expr::AggregateFunction(call) = &mut expr {
            let keys = std::mem::take(&mut call.params.order_by).into_iter();
            call.params.order_by = keys.unique_by(|key| key.expr.clone()).collect();
        }
        Ok(Transformed::new_transformed(expr, changes))
    })
}
