//! A join by `IS NOT DISTINCT FROM` matches nulls, and no equality near it does.
//!
//! DataFusion has one flag for all the keys of a join, but moves keys between joins.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, Projection, binary_expr};

/// Turns such keys back into conditions, before an equality in the join's filter is added to them.
pub(in crate::corrections) fn loosen(mut plan: LogicalPlan) -> Transformed<LogicalPlan> {
    if let LogicalPlan::Join(join) = &mut plan
        && join.null_equality == NullEquality::NullEqualsNull
        && let Some(filter) = join.filter.take()
    {
        let matches = |(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right);
        join.filter = join.on.drain(..).map(matches).chain([filter]).reduce(Expr::and);
        join.null_equality = NullEquality::NullEqualsNothing;
        return Transformed::yes(plan);
    }
    Transformed::no(plan)
}

/// Puts projections around each such inner join, so that its keys are not pooled with its neighbours'.
pub(in crate::corrections) fn set_apart(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let is_null_safe = |plan: &LogicalPlan| {
        matches!(plan, LogicalPlan::Join(join)
            if join.join_type == JoinType::Inner && join.null_equality == NullEquality::NullEqualsNull)
    };
    let search = plan.apply_with_subqueries(|node| {
        Ok(if is_null_safe(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    if search? != TreeNodeRecursion::Stop {
        return Ok(Transformed::no(plan));
    }
    let project = |plan: LogicalPlan| {
        let schema = Arc::clone(plan.schema());
        Ok(Transformed::yes(LogicalPlan::Projection(Projection::new_from_schema(
            plan.into(),
            schema,
        ))))
    };
    plan.transform_up_with_subqueries(|plan| match is_null_safe(&plan) {
        true => plan.map_children(project)?.transform_data(project),
        false => Ok(Transformed::no(plan)),
    })
}
