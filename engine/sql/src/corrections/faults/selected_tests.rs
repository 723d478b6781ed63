//! `EXISTS` and `IN (SELECT ...)` in a select list or an aggregate.
//!
//! DataFusion turns them into joins only in a filter. So each is put in one, whose join is then taken.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan};
use datafusion::optimizer::decorrelate_predicate_subquery::DecorrelatePredicateSubquery;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use pelton_base::plans::keep_name;

pub(in crate::corrections) fn join(
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let mut rows = match &plan {
        LogicalPlan::Projection(step) => Arc::clone(&step.input),
        LogicalPlan::Aggregate(step) => Arc::clone(&step.input),
        _ => return Ok(Transformed::no(plan)),
    };
    let mut join_tests = |expr: Expr| {
        expr.transform_up(|expr| {
            if is_test(&expr)
                && let Some(marked) = mark(&expr, &rows, config)?
            {
                rows = marked.input;
                return Ok(Transformed::yes(marked.predicate));
            }
            Ok(Transformed::no(expr))
        })
    };
    let joined = plan.map_expressions(|expr| match expr.exists(|part| Ok(is_test(part)))? {
        true => keep_name(expr, &mut join_tests),
        false => Ok(Transformed::no(expr)),
    })?;
    if !joined.transformed {
        return Ok(joined);
    }
    joined
        .map_data(|plan| plan.with_new_exprs(plan.expressions(), vec![Arc::unwrap_or_clone(rows)]))
}

fn is_test(expr: &Expr) -> bool {
    matches!(expr, Expr::Exists(_) | Expr::InSubquery(_))
}

/// The rows with a column that marks those which pass, and the test in terms of that column.
fn mark(
    test: &Expr,
    rows: &Arc<LogicalPlan>,
    config: &dyn OptimizerConfig,
) -> Result<Option<Filter>> {
    let filter = LogicalPlan::Filter(Filter::try_new(test.clone().is_true(), Arc::clone(rows))?);
    Ok(match &DecorrelatePredicateSubquery::new().rewrite(filter, config)?.data {
        LogicalPlan::Projection(top) if let LogicalPlan::Filter(marked) = top.input.as_ref() => {
            Some(marked.clone())
        }
        _ => None,
    })
}
