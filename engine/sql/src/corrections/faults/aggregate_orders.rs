//! Carries out the `ORDER BY` inside an aggregate's call.
//!
//! DataFusion hands the keys as further arguments to aggregates that have no use for them, and
//! ignores them in `any_value`. It can give `string_agg` and `nth_value` only the one order in which
//! it sorts a step's whole input.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, not_impl_err};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_nested::expr_fn::{array_element, array_to_string};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{
    Aggregate, AggregateUDF, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, cast, lit,
};
use itertools::Itertools;
use pelton_base::plans::{is_orderless, rewrite_expressions};

use crate::corrections::columns_of;
use crate::corrections::meaning::ordered_lists::{JOINED_VALUES, SORTED_VALUES, keep_keys};

pub(in crate::corrections) fn depends_on_order(function: &AggregateUDF) -> bool {
    matches!(
        function.name(),
        "any_value"
            | "array_agg"
            | "collect_list"
            | "first_value"
            | "last_value"
            | "nth_value"
            | "string_agg"
    )
}

/// Takes a step whose types have been coerced.
pub(in crate::corrections) fn carry_out(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(step) = &plan else { return Ok(Transformed::no(plan)) };
    if step.aggr_expr.iter().filter_map(call_of).all(|call| call.params.order_by.is_empty()) {
        return Ok(Transformed::no(plan));
    }
    rewrite_expressions(plan, |expr, _| in_call(expr))?.transform_data(|plan| match plan {
        LogicalPlan::Aggregate(step) => through_lists(step),
        other => Ok(Transformed::no(other)),
    })
}

fn call_of(expr: &Expr) -> Option<&AggregateFunction> {
    match expr {
        Expr::Alias(named) => call_of(&named.expr),
        Expr::AggregateFunction(call) => Some(call),
        _ => None,
    }
}

fn in_call(mut expr: Expr) -> Result<Transformed<Expr>> {
    let Expr::AggregateFunction(call) = &mut expr else { return Ok(Transformed::no(expr)) };
    match call.func.name() {
        _ if call.params.order_by.is_empty() => return Ok(Transformed::no(expr)),
        name if is_orderless(name) || name == "approx_median" => {
            call.params.order_by.clear();
        }
        "any_value" => {
            call.func = first_value_udaf();
            call.params.null_treatment = Some(NullTreatment::IgnoreNulls);
        }
        name @ ("collect_set" | "grouping") => {
            return not_impl_err!("ORDER BY in a call of {name} is not supported");
        }
        _ => return Ok(Transformed::no(expr)),
    }
    Ok(Transformed::yes(expr))
}

fn or_empty(separator: Expr) -> Expr {
    coalesce(vec![cast(separator, DataType::Utf8), lit("")])
}

/// Computes the calls from lists, since each `array_agg` can sort its own values.
fn through_lists(step: Aggregate) -> Result<Transformed<LogicalPlan>> {
    let orders = step.aggr_expr.iter().filter_map(call_of).map(|call| &call.params.order_by);
    let has_several = !orders.filter(|order| !order.is_empty()).all_equal();
    let (schema, mut position) = (Arc::clone(&step.schema), step.group_expr_len()?);
    let plan = LogicalPlan::Aggregate(step);
    let mut columns = columns_of(&plan);
    let listed = plan.map_expressions(|expr| {
        let Some(call) = call_of(&expr) else { return Ok(Transformed::no(expr)) };
        let (column, mut params) = (&mut columns[position], call.params.clone());
        position += 1;
        let value = match (call.func.name(), params.args.get(1).cloned()) {
            _ if params.order_by.is_empty() => return Ok(Transformed::no(expr)),
            ("array_agg", _) if !params.distinct => {
                let arguments = vec![keep_keys(&mut params), column.clone()];
                SORTED_VALUES.call(arguments, column.get_type(&schema)?)
            }
            ("string_agg", Some(separator)) if !params.distinct && !separator.any_column_refs() => {
                params.null_treatment = Some(NullTreatment::IgnoreNulls);
                let arguments = vec![keep_keys(&mut params), or_empty(separator), column.clone()];
                JOINED_VALUES.call(arguments, column.get_type(&schema)?)
            }
            ("string_agg", Some(separator)) if has_several => {
                params.null_treatment = Some(NullTreatment::IgnoreNulls);
                let text = array_to_string(column.clone(), or_empty(separator));
                cast(text, column.get_type(&schema)?)
            }
            ("nth_value", Some(place)) if has_several => array_element(column.clone(), place),
            _ => return Ok(Transformed::no(expr)),
        };
        let (_, name) = column.qualified_name();
        *column = value.alias(&name);
        params.args.truncate(1);
        let list = AggregateFunction { func: array_agg_udaf(), params };
        Ok(Transformed::yes(Expr::AggregateFunction(list).alias(name)))
    })?;
    if !listed.transformed {
        return Ok(listed);
    }
    let lists = LogicalPlanBuilder::from(listed.data.recompute_schema()?);
    lists.project(columns)?.build().map(Transformed::yes)
}
