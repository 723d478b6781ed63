//! Keeps a correlated subquery right as DataFusion turns it into a join.
//!
//! DataFusion lifts the conditions that name the outer query to the subquery's top, through steps
//! whose result they change. Such a subquery is put in a form that survives this, or is refused.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result, plan_err};
use datafusion::logical_expr::expr::{InSubquery, SetComparison};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    BinaryExpr, Expr, Filter, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, SkipType,
};
use datafusion::optimizer::AnalyzerRule;

use super::{rewrite_expressions, total_subquery};

/// Must run after type coercion, whose casts count, and before the rules that copy subqueries.
#[derive(Debug)]
pub(super) struct Correlation;

impl AnalyzerRule for Correlation {
    fn name(&self) -> &str {
        "correlation"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let corrected = plan.transform_up_with_subqueries(|plan| match plan {
            LogicalPlan::Subquery(mut inner) if is_correlated(&inner.subquery) => {
                let rows = lift(Arc::unwrap_or_clone(inner.subquery), Above::default())?;
                inner.subquery = Arc::new(rows.data);
                Ok(Transformed::new_transformed(LogicalPlan::Subquery(inner), rows.transformed))
            }
            other => rewrite_expressions(other, |expr, schema| {
                total_subquery::move_out(expr, schema)?.transform_data(rename_cast)
            }),
        })?;
        Ok(corrected.data)
    }
}

/// A lateral join's subquery answers for its own outer names.
pub(super) fn is_correlated(plan: &LogicalPlan) -> bool {
    !matches!(plan, LogicalPlan::Subquery(_))
        && (plan.contains_outer_reference() || plan.inputs().into_iter().any(is_correlated))
}

/// What lies between a step and the top of its subquery.
#[derive(Clone, Copy, Default)]
struct Above {
    aggregate: bool,
    /// Any step but those that take one row at a time.
    several_rows: bool,
}

fn lift(plan: LogicalPlan, above: Above) -> Result<Transformed<LogicalPlan>> {
    if !is_correlated(&plan) {
        return Ok(Transformed::no(plan));
    }
    if let Some(step) = obstacle(&plan, above)? {
        return plan_err!(
            "a subquery cannot name a column of the outer query beneath {step}. Write it as a join"
        );
    }
    let below = Above {
        aggregate: above.aggregate || matches!(plan, LogicalPlan::Aggregate(_)),
        several_rows: above.several_rows || !is_row_wise(&plan),
    };
    plan.map_children(|input| lift(input, below))?.transform_data(|plan| match plan {
        LogicalPlan::Filter(filter) if above.aggregate => compute_keys(filter),
        other => Ok(Transformed::no(other)),
    })
}

pub(super) fn is_row_wise(plan: &LogicalPlan) -> bool {
    use LogicalPlan::{Filter, Projection, SubqueryAlias};
    matches!(plan, Projection(_) | Filter(_) | SubqueryAlias(_))
}

fn obstacle(plan: &LogicalPlan, above: Above) -> Result<Option<&'static str>> {
    Ok(match plan {
        LogicalPlan::Window(_) => Some("a window function"),
        LogicalPlan::Limit(limit) if !matches!(limit.get_skip_type()?, SkipType::Literal(0)) => {
            Some("OFFSET")
        }
        LogicalPlan::Limit(_) if above.aggregate => Some("a LIMIT that is aggregated"),
        LogicalPlan::Aggregate(step) => match step.group_expr.first() {
            Some(Expr::GroupingSet(_)) => Some("grouping sets"),
            None if above.several_rows => Some("an aggregate that is not its last step"),
            _ => None,
        },
        LogicalPlan::Join(join) => {
            let (left, right) = (is_correlated(&join.left), is_correlated(&join.right));
            let is_optional = match join.join_type {
                JoinType::Inner => false,
                JoinType::Full => left || right,
                JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => left,
                _ => right,
            };
            is_optional.then_some("the optional side of a join")
        }
        _ => None,
    })
}

/// An aggregate is grouped by the columns of a lifted condition. For `f(x) = outer`, it must be
/// grouped by `f(x)`, so that becomes a column.
fn compute_keys(filter: Filter) -> Result<Transformed<LogicalPlan>> {
    let mut terms = split_conjunction_owned(filter.predicate.clone());
    let mut keys = Vec::new();
    for term in &mut terms {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = term else { continue };
        let (inner, outer) = if left.contains_outer() { (right, left) } else { (left, right) };
        if outer.contains_outer() && !inner.contains_outer() && !matches!(**inner, Expr::Column(_))
        {
            let name = format!("key {inner}");
            let key = std::mem::replace(&mut **inner, Expr::Column(Column::new_unqualified(&name)));
            keys.push(key.alias(name));
        }
    }
    let Some(condition) = terms.into_iter().reduce(Expr::and).filter(|_| !keys.is_empty()) else {
        return Ok(Transformed::no(LogicalPlan::Filter(filter)));
    };
    keys.dedup();
    let columns = Vec::from_iter(filter.input.schema().columns().into_iter().map(Expr::Column));
    let keyed = LogicalPlanBuilder::from(filter.input).project([columns.clone(), keys].concat())?;
    Ok(Transformed::yes(keyed.filter(condition)?.project(columns)?.build()?))
}

/// A cast of a column has the column's name, and a lifted condition may need the column beside it.
fn rename_cast(mut expr: Expr) -> Result<Transformed<Expr>> {
    if let Expr::InSubquery(InSubquery { subquery, .. })
    | Expr::SetComparison(SetComparison { subquery, .. }) = &mut expr
        && !subquery.outer_ref_columns.is_empty()
        && let LogicalPlan::Projection(top) = subquery.subquery.as_ref()
        && let [cast @ Expr::Cast(_)] = top.expr.as_slice()
    {
        let renamed = cast.clone().alias(format!("value {cast}"));
        let rows = LogicalPlanBuilder::from(Arc::clone(&top.input)).project([renamed])?;
        subquery.subquery = Arc::new(rows.build()?);
        return Ok(Transformed::yes(expr));
    }
    Ok(Transformed::no(expr))
}
