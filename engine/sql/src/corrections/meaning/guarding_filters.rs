//! What is computed from a filter's rows raises no error for the rows that it left out.
//!
//! DataFusion joins an outer query's conditions to those of its subquery with `AND`, whose operands
//! are computed for every row. It also moves a projection beneath a filter if that saves a column.

use std::collections::HashSet;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Case, Expr, ExprSchemable, LogicalPlan, Operator, lit};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use pelton_base::plans::{PhysicalPlan, PhysicalRule, can_expand};

use crate::corrections::faults::fences;

/// For a filter that is about to be merged with the one beneath it, puts each term that divides or
/// parses text in a branch which only that one's rows take.
pub(in crate::corrections) fn guard_terms(mut plan: LogicalPlan) -> LogicalPlan {
    let LogicalPlan::Filter(outer) = &mut plan else { return plan };
    let LogicalPlan::Filter(inner) = outer.input.as_ref() else { return plan };
    let schema = inner.input.schema();
    let needs_guard = |part: &Expr| {
        let operand = match part {
            Expr::BinaryExpr(call) if matches!(call.op, Operator::Divide | Operator::Modulo) => {
                &call.right
            }
            Expr::ScalarFunction(call) => match (call.name(), call.args.last()) {
                ("checked_div" | "divide_interval", Some(divisor)) => divisor,
                ("checked_cast" | "parse_time", Some(text))
                    if text.get_type(schema)?.is_string() =>
                {
                    text
                }
                _ => return Ok(false),
            },
            Expr::Cast(cast)
                if cast.expr.get_type(schema)?.is_string()
                    && !cast.field.data_type().is_string() =>
            {
                &cast.expr
            }
            _ => return Ok(false),
        };
        Ok(operand.any_column_refs())
    };
    let guard = |term: Expr| match term.exists(needs_guard) {
        Ok(true) => {
            let branch = (inner.predicate.clone().into(), term.into());
            Expr::Case(Case::new(Some(lit(true).into()), vec![branch], None))
        }
        _ => term,
    };
    if outer.predicate.exists(needs_guard).unwrap_or(false) {
        let terms = split_conjunction_owned(outer.predicate.clone()).into_iter().map(guard);
        outer.predicate = conjunction(terms).unwrap_or(lit(true));
    }
    plan
}

/// DataFusion's rule for moving projections down, with a fence beneath each that must stay.
pub(in crate::corrections) fn compute_after_filters(
    rule: &PhysicalRule,
    plan: PhysicalPlan,
    config: &ConfigOptions,
) -> Result<PhysicalPlan> {
    // Within a scan, the memory budget could not reach one that expands its rows.
    let must_stay =
        |projection: &ProjectionExec| could_pass_filter(projection) || can_expand(projection);
    let fence = |plan: PhysicalPlan| match plan.downcast_ref().is_some_and(must_stay) {
        true => plan.map_children(|input| Ok(Transformed::yes(fences::over(input)))),
        false => Ok(Transformed::no(plan)),
    };
    fences::remove_all(rule.optimize(plan.transform_up(fence).data()?, config)?)
}

/// Whether it computes something, and passes on all the columns that a filter beneath it tests.
fn could_pass_filter(projection: &ProjectionExec) -> bool {
    let values = projection.expr().iter().map(|column| &column.expr);
    if values
        .clone()
        .all(|value| value.placement().should_push_to_leaves() || collect_columns(value).is_empty())
    {
        return false;
    }
    let kept: HashSet<_> =
        values.filter_map(|value| value.downcast_ref().map(Column::name)).collect();
    let mut step = projection.input();
    loop {
        match (step.downcast_ref::<FilterExec>(), step.children().as_slice()) {
            (Some(filter), _) => {
                return collect_columns(filter.predicate())
                    .iter()
                    .all(|column| kept.contains(column.name()));
            }
            (None, [input]) if !step.is::<AggregateExec>() => step = input,
            _ => return false,
        }
    }
}
