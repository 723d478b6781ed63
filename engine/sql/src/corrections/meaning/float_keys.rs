//! Puts `canonical_key` wherever floats or intervals are compared, hashed or ordered.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, JoinConstraint, Result};
use datafusion::logical_expr::expr::{Sort, WindowFunctionDefinition};
use datafusion::logical_expr::{BinaryExpr, Distinct, Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use pelton_base::plans::{input_schema, keep_name};

use super::canonical_key::{canonicalize, has_spellings};
use crate::expressions::is_comparison;

/// The scalar functions that compare their arguments, or the items in them.
pub(in crate::corrections) const COMPARING_FUNCTIONS: &[&str] = &[
    "array_contains",
    "array_distinct",
    "array_except",
    "array_has",
    "array_has_all",
    "array_has_any",
    "array_intersect",
    "array_max",
    "array_min",
    "array_position",
    "array_positions",
    "array_remove",
    "array_remove_all",
    "array_remove_n",
    "array_replace",
    "array_replace_all",
    "array_replace_n",
    "array_sort",
    "array_union",
    "greatest",
    "least",
    "nullif",
];

/// The aggregates that compare their argument's values.
const COMPARING_AGGREGATES: &[&str] =
    &["approx_distinct", "max", "median", "min", "percentile_cont"];

/// Corrects the operands of one expression.
pub(in crate::corrections) fn in_expression(
    mut expr: Expr,
    schema: &DFSchema,
) -> Result<Transformed<Expr>> {
    let operands: Vec<&mut Expr> = match &mut expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => vec![left, right],
        Expr::Between(range) => vec![&mut range.expr, &mut range.low, &mut range.high],
        Expr::InList(test) => test.list.iter_mut().chain([test.expr.as_mut()]).collect(),
        Expr::Case(case) => match &mut case.expr {
            Some(operand) => {
                let choices = case.when_then_expr.iter_mut().map(|(when, _)| when.as_mut());
                choices.chain([operand.as_mut()]).collect()
            }
            None => vec![],
        },
        Expr::ScalarFunction(call) if COMPARING_FUNCTIONS.contains(&call.name()) => {
            call.args.iter_mut().collect()
        }
        Expr::AggregateFunction(call) => {
            let params = &mut call.params;
            let compares = params.distinct || COMPARING_AGGREGATES.contains(&call.func.name());
            let arguments = params.args.iter_mut().filter(|_| compares);
            arguments.chain(sort_keys(&mut params.order_by)).collect()
        }
        Expr::WindowFunction(call) => {
            let params = &mut call.params;
            let compares = params.distinct
                || matches!(&call.fun, WindowFunctionDefinition::AggregateUDF(function)
                    if COMPARING_AGGREGATES.contains(&function.name()));
            let arguments = params.args.iter_mut().filter(|_| compares);
            arguments
                .chain(&mut params.partition_by)
                .chain(sort_keys(&mut params.order_by))
                .collect()
        }
        _ => vec![],
    };
    let changed = canonicalize_all(operands, schema)?;
    Ok(Transformed::new_transformed(expr, changed))
}

/// Corrects the keys of a sort.
pub(in crate::corrections) fn in_sort(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let changed = match &mut plan {
        LogicalPlan::Sort(sort) => {
            canonicalize_all(sort_keys(&mut sort.expr), sort.input.schema())?
        }
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            let order = distinct.sort_expr.iter_mut().flat_map(|keys| sort_keys(keys));
            canonicalize_all(order.chain(&mut distinct.on_expr), distinct.input.schema())?
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(plan, changed))
}

fn sort_keys(keys: &mut [Sort]) -> impl Iterator<Item = &mut Expr> {
    keys.iter_mut().map(|key| &mut key.expr)
}

fn canonicalize_all<'a>(
    operands: impl IntoIterator<Item = &'a mut Expr>,
    schema: &DFSchema,
) -> Result<bool> {
    operands.into_iter().try_fold(false, |any, operand| Ok(any | canonicalize(operand, schema)?))
}

fn canonical_column(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    keep_name(expr, &mut |mut expr| {
        let changed = canonicalize(&mut expr, schema)?;
        Ok(Transformed::new_transformed(expr, changed))
    })
}

fn needs_canonical_keys(schema: &DFSchema) -> bool {
    schema.fields().iter().any(|field| has_spellings(field.data_type()))
}

/// Corrects the keys of groups and joins. As an optimizer rule, it also sees those that `DISTINCT`
/// and subqueries turn into.
#[derive(Debug)]
pub(in crate::corrections) struct FloatKeys;

impl OptimizerRule for FloatKeys {
    fn name(&self) -> &str {
        "float_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        mut plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let mut changed = false;
        match &mut plan {
            LogicalPlan::Aggregate(aggregate) if needs_canonical_keys(&aggregate.schema) => {
                for key in &mut aggregate.group_expr {
                    let rewritten =
                        canonical_column(std::mem::take(key), aggregate.input.schema())?;
                    changed |= rewritten.transformed;
                    *key = rewritten.data;
                }
            }
            LogicalPlan::Join(join) => {
                for (left, right) in &mut join.on {
                    changed |= canonicalize(left, join.left.schema())?;
                    changed |= canonicalize(right, join.right.schema())?;
                }
                if changed {
                    // The keys of `USING` must be plain columns.
                    join.join_constraint = JoinConstraint::On;
                }
                if join.filter.is_some() {
                    return in_join_filter(plan, changed);
                }
            }
            _ => {}
        }
        Ok(Transformed::new_transformed(plan, changed))
    }
}

fn in_join_filter(plan: LogicalPlan, changed: bool) -> Result<Transformed<LogicalPlan>> {
    if !plan.inputs().iter().any(|input| needs_canonical_keys(input.schema())) {
        return Ok(Transformed::new_transformed(plan, changed));
    }
    let schema = input_schema(&plan)?;
    let mut plan = plan.map_expressions(|expr| {
        expr.transform_up(|expr| match expr {
            Expr::BinaryExpr(_) => in_expression(expr, &schema),
            other => Ok(Transformed::no(other)),
        })
    })?;
    plan.transformed |= changed;
    Ok(plan)
}
