//! Gives a `CASE` and a `UNION` their types as soon as they are planned.
//!
//! Until the analyzer runs, each claims the type of its first branch. What is planned above it
//! meanwhile would be cast to that type, or not be cast from the true one.

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::type_coercion::other::get_coerce_type_for_case_expression;
use datafusion::logical_expr::{Case, Expr, ExprSchemable, LogicalPlan, cast};

use crate::corrections::meaning::mixed_numbers::in_plan;
use crate::time;

/// Casts the first branch that has a type to that of all, and says whether it had to. A mismatch is
/// left for type coercion to report.
pub(in crate::corrections) fn of_case(case: &mut Case, schema: &DFSchema) -> bool {
    let type_of = |result: &Expr| result.get_type(schema);
    let thens: Result<Vec<_>> = case.when_then_expr.iter().map(|(_, then)| type_of(then)).collect();
    let (Ok(thens), Ok(otherwise)) = (thens, case.else_expr.as_deref().map(type_of).transpose())
    else {
        return false;
    };
    // A branch that only ends the search for the type must have that.
    let is_stop = |(when, _): &(Box<Expr>, _)| when.as_literal().is_some_and(ScalarValue::is_null);
    let first = match case.when_then_expr.first().is_some_and(is_stop) {
        true => Some(0),
        false => thens.iter().position(|then| !then.is_null()),
    };
    match (first, get_coerce_type_for_case_expression(&thens, otherwise.as_ref())) {
        (Some(first), Some(common)) if thens[first] != common => {
            let then = &mut *case.when_then_expr[first].1;
            *then = cast(std::mem::take(then), common);
            true
        }
        _ => false,
    }
}

pub fn of_unions(plan: LogicalPlan) -> Result<LogicalPlan> {
    let has_branches = |step: &LogicalPlan| {
        Ok(matches!(step, LogicalPlan::Union(_)) || time::unify_rows(step)?.is_some())
    };
    match plan.exists(has_branches)? {
        true => in_plan(plan),
        false => Ok(plan),
    }
}
