//! A scalar subquery that gives no row is null.
//!
//! DataFusion takes it to be no more nullable than its column, and so would fold
//! `(SELECT 1 FROM t WHERE ...) IS NULL` to false.

use datafusion::common::{Result, ScalarValue};
use datafusion::functions::expr_fn::nullif;
use datafusion::logical_expr::{Expr, LogicalPlan, lit, scalar_subquery};

/// The value of a subquery of one column that names no outer query. `nullif(x, NULL)` is `x`, is
/// always taken to be nullable, and runs on the GPU.
pub fn scalar_value(rows: LogicalPlan) -> Result<Expr> {
    let kind = rows.schema().field(0).data_type().clone();
    Ok(match kind.is_null() || has_a_row(&rows) {
        true => scalar_subquery(rows.into()),
        false => nullif(scalar_subquery(rows.into()), lit(ScalarValue::try_new_null(&kind)?)),
    })
}

fn has_a_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Aggregate(step) => step.group_expr.is_empty(),
        LogicalPlan::EmptyRelation(nothing) => nothing.produce_one_row,
        LogicalPlan::Projection(step) => has_a_row(&step.input),
        LogicalPlan::SubqueryAlias(step) => has_a_row(&step.input),
        _ => false,
    }
}
