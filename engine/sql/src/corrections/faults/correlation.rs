//! Keeps a correlated subquery right as DataFusion turns it into a join.
//!
//! DataFusion lifts the conditions that name the outer query to the subquery's top, through steps
//! whose result they change. Such a subquery is put in a form that survives this, or is refused.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::expr::{InSubquery, SetComparison};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, Filter, JoinType, LogicalPlan, LogicalPlanBuilder, SkipType};
use datafusion::optimizer::AnalyzerRule;
use pelton_base::plans::rewrite_expressions;

use super::lifted_keys::Keys;
use super::{lifted_keys, total_subquery};

/// Must run after type coercion, whose casts count, and before the rules that copy subqueries.
#[derive(Debug)]
pub(in crate::corrections) struct Correlation;

impl AnalyzerRule for Correlation {
    fn name(&self) -> &str {
        "correlation"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let corrected = plan.transform_up_with_subqueries(|plan| match plan {
            LogicalPlan::Subquery(mut inner) if is_correlated(&inner.subquery) => {
                let mut keys = Keys::of(&inner.subquery)?;
                let rows = lift(Arc::unwrap_or_clone(inner.subquery), Above::default(), &mut keys)?;
                inner.subquery = Arc::new(rows.data);
                Ok(Transformed::new_transformed(LogicalPlan::Subquery(inner), rows.transformed))
            }
            LogicalPlan::Join(join) if splits_groups(&join.right)? => plan_err!(
                "beneath DISTINCT or GROUP BY, a lateral subquery must be tied to the outer row by \
                 equalities alone"
            ),
            LogicalPlan::Join(join) if let Some(rows) = total_subquery::of_lateral(&join)? => {
                Ok(Transformed::yes(rows))
            }
            other => rewrite_expressions(other, |expr, schema| {
                total_subquery::move_out(expr, schema)?.transform_data(rename_cast)
            }),
        })?;
        Ok(corrected.data)
    }
}

/// A lateral join's subquery answers for its own outer names.
pub(in crate::corrections) fn is_correlated(plan: &LogicalPlan) -> bool {
    !matches!(plan, LogicalPlan::Subquery(_))
        && (plan.contains_outer_reference() || plan.inputs().into_iter().any(is_correlated))
}

/// What lies between a step and the top of its subquery.
#[derive(Clone, Copy, Default)]
pub(in crate::corrections) struct Above {
    pub aggregate: bool,
    /// A join, or the name of a derived table.
    pub table: bool,
    /// Any step but those that take one row at a time.
    several_rows: bool,
}

fn lift(plan: LogicalPlan, above: Above, keys: &mut Keys) -> Result<Transformed<LogicalPlan>> {
    if !is_correlated(&plan) {
        return Ok(Transformed::no(plan));
    }
    if let Some(step) = obstacle(&plan, above)? {
        return plan_err!(
            "a subquery cannot name a column of the outer query beneath {step}. Write it as a join"
        );
    }
    let below = Above {
        aggregate: above.aggregate || is_grouping(&plan),
        table: above.table || matches!(plan, LogicalPlan::Join(_) | LogicalPlan::SubqueryAlias(_)),
        several_rows: above.several_rows || !is_row_wise(&plan),
    };
    let plan = plan.map_children(|input| lift(input, below, keys))?;
    let plan = plan.transform_data(|plan| keys.pass_on(plan, above))?;
    plan.transform_data(filter_after_join)?.transform_data(|plan| match plan {
        LogicalPlan::Filter(filter) => keys.add_to(filter, above),
        other => Ok(Transformed::no(other)),
    })
}

fn is_grouping(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_))
}

/// Whether a lateral subquery's groups would be divided by the columns of a lifted condition that
/// several of their values pass.
fn splits_groups(plan: &LogicalPlan) -> Result<bool> {
    let is_loose = |step: &LogicalPlan| {
        let LogicalPlan::Filter(filter) = step else { return Ok(false) };
        Ok(split_conjunction(&filter.predicate).into_iter().any(lifted_keys::is_loose))
    };
    match plan {
        LogicalPlan::SubqueryAlias(named) => splits_groups(&named.input),
        LogicalPlan::Subquery(lateral) => {
            lateral.subquery.exists(|step| Ok(is_grouping(step) && step.exists(is_loose)?))
        }
        _ => Ok(false),
    }
}

pub(in crate::corrections) fn is_row_wise(plan: &LogicalPlan) -> bool {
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
                _ if plan.contains_outer_reference() => return Ok(Some("the ON of an outer join")),
                JoinType::Full => left || right,
                JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => left,
                _ => right,
            };
            is_optional.then_some("the optional side of a join")
        }
        _ => None,
    })
}

/// Makes a filter of the condition of an inner join, if that names the outer query.
fn filter_after_join(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Join(mut join) = plan else { return Ok(Transformed::no(plan)) };
    let Some(condition) = join.filter.take_if(|condition| condition.contains_outer()) else {
        return Ok(Transformed::no(LogicalPlan::Join(join)));
    };
    let filter = Filter::try_new(condition, Arc::new(LogicalPlan::Join(join)))?;
    Ok(Transformed::yes(LogicalPlan::Filter(filter)))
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
