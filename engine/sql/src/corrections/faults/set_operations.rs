//! `INTERSECT ALL` and `EXCEPT ALL` match each copy of a row with one copy on the other side.
//!
//! DataFusion plans them as plain semi and anti joins, where one copy matches them all. Numbering
//! the copies on both sides makes each a row of its own.

use std::sync::Arc;

use datafusion::common::{Column, Result};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, ExprSchemable, Join, LogicalPlan, LogicalPlanBuilder,
};

const LEFT_COPY: &str = "__left_copy";
const RIGHT_COPY: &str = "__right_copy";

/// Takes the join that DataFusion has made of such an operation.
pub fn count_duplicates(plan: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Join(join) = plan else { return Ok(plan) };
    let (mut left_keys, mut right_keys) = (Vec::new(), Vec::new());
    for (left, right) in &join.on {
        let (left_schema, right_schema) = (join.left.schema(), join.right.schema());
        let (mut left, mut right) = (left.clone(), right.clone());
        let types = (left.get_type(left_schema)?, right.get_type(right_schema)?);
        // Copies are rows that the join will find equal.
        if let Some(common) = comparison_coercion(&types.0, &types.1)
            && types.0.is_floating() == types.1.is_floating()
        {
            (left, right) =
                (left.cast_to(&common, left_schema)?, right.cast_to(&common, right_schema)?);
        }
        left_keys.push(left);
        right_keys.push(right);
    }
    let numbered = |input: Arc<LogicalPlan>, keys: Vec<Expr>, name: &str| {
        let copy = row_number().partition_by(keys).build()?.alias(name);
        LogicalPlanBuilder::from(input).window([copy])?.build().map(Arc::new)
    };
    let columns = join.schema.columns();
    let mut on = join.on;
    on.push((Column::from_name(LEFT_COPY).into(), Column::from_name(RIGHT_COPY).into()));
    let join = Join::try_new(
        numbered(join.left, left_keys, LEFT_COPY)?,
        numbered(join.right, right_keys, RIGHT_COPY)?,
        on,
        join.filter,
        join.join_type,
        join.join_constraint,
        join.null_equality,
        false,
    )?;
    LogicalPlanBuilder::from(LogicalPlan::Join(join))
        .project(columns.into_iter().map(Expr::from))?
        .build()
}
