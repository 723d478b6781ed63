//! Brings the operands of a comparison, and the branches of a `CASE` or a `UNION`, to one type.
//! Where a float meets a decimal, the decimal becomes a float.
//!
//! DataFusion would cast the float to a decimal, which rounds small values and fails on NaN and
//! large ones. As `0.5` is a decimal, nearly every float comparison would be affected.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, Projection, TableSource, Union, WriteOp, cast,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::coerce_union_schema;
use pelton_base::plans::{keep_name, rewrite_expressions};

use super::float_keys::COMPARING_FUNCTIONS;
use crate::corrections::faults::early_types;
use crate::expressions::is_comparison;
use crate::numbers::{settle_places, widen_compared};
use crate::time;

/// With the comparing ones, the functions that bring their arguments to one type.
const UNIFYING_FUNCTIONS: &[&str] = &[
    "array_append",
    "array_concat",
    "array_prepend",
    "array_resize",
    "coalesce",
    "make_array",
    "nvl",
    "nvl2",
];

pub(in crate::corrections) fn unifies(function: &str) -> bool {
    COMPARING_FUNCTIONS.contains(&function) || UNIFYING_FUNCTIONS.contains(&function)
}

/// Must run before DataFusion's type coercion.
#[derive(Debug)]
pub struct MixedNumbers(pub IsUndeclared);

/// Whether an `INSERT` into a table leaves the types of its rows to the writer.
pub type IsUndeclared = fn(&Arc<dyn TableSource>) -> bool;

impl AnalyzerRule for MixedNumbers {
    fn name(&self) -> &str {
        "mixed_numbers"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let restored = in_plan(plan)?.transform_up(|mut plan| match &mut plan {
            LogicalPlan::Dml(insert)
                if matches!(insert.op, WriteOp::Insert(_)) && !self.0(&insert.target) =>
            {
                let changed = restore_types(&mut insert.input, &insert.target.schema())?;
                Ok(Transformed::new_transformed(plan, changed))
            }
            _ => Ok(Transformed::no(plan)),
        })?;
        Ok(restored.data)
    }
}

pub(in crate::corrections) fn in_plan(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut stale_schemas = false;
    let corrected = plan.transform_up_with_subqueries(|plan| {
        let plan = rewrite_expressions(plan, |expr, schema| {
            settle_places(expr)?.transform_data(|expr| in_expression(expr, schema))
        })?;
        let plan = plan.transform_data(in_node)?;
        stale_schemas |= plan.transformed;
        if stale_schemas { Ok(Transformed::yes(plan.data.recompute_schema()?)) } else { Ok(plan) }
    })?;
    Ok(corrected.data)
}

pub(in crate::corrections) fn in_expression(
    mut expr: Expr,
    schema: &DFSchema,
) -> Result<Transformed<Expr>> {
    let changed = match &mut expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => {
            unify_compared(vec![left, right], schema)
        }
        Expr::Between(range) => {
            unify_compared(vec![&mut range.expr, &mut range.low, &mut range.high], schema)
        }
        Expr::InList(test) => {
            unify_compared([test.expr.as_mut()].into_iter().chain(&mut test.list).collect(), schema)
        }
        Expr::Case(case) => {
            let (mut choices, mut results): (Vec<_>, Vec<_>) =
                case.when_then_expr.iter_mut().map(|(a, b)| (a.as_mut(), b.as_mut())).unzip();
            results.extend(case.else_expr.as_deref_mut());
            let operand_changed = case.expr.as_deref_mut().is_some_and(|operand| {
                choices.insert(0, operand);
                unify_compared(choices, schema)
            });
            operand_changed | unify(results, schema) | early_types::of_case(case, schema)
        }
        Expr::ScalarFunction(call) if unifies(call.name()) => {
            unify(call.args.iter_mut().collect(), schema)
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, changed))
}

fn in_node(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if let Some(rows) = time::unify_rows(&plan)? {
        return Ok(Transformed::yes(rows));
    }
    let mut changed = false;
    match &mut plan {
        LogicalPlan::Join(join) => {
            for (left, right) in &mut join.on {
                let mut sides = [(left, join.left.schema()), (right, join.right.schema())];
                let types = sides.each_ref().map(|(key, schema)| key.get_type(schema).ok());
                if types.iter().flatten().any(is_float) {
                    for ((key, _), data_type) in sides.iter_mut().zip(&types) {
                        changed |= data_type.as_ref().is_some_and(|from| to_double(key, from));
                    }
                }
            }
        }
        LogicalPlan::Union(union) => changed = in_union(union)?,
        _ => {}
    }
    Ok(Transformed::new_transformed(plan, changed))
}

/// An `INSERT` has no cast where its value had the column's type before this rule changed it.
fn restore_types(input: &mut Arc<LogicalPlan>, target: &Schema) -> Result<bool> {
    let schema = input.schema();
    let pairs = || schema.iter().zip(target.fields());
    if pairs().all(|((_, field), wanted)| field.data_type() == wanted.data_type()) {
        return Ok(false);
    }
    let columns = pairs().map(|(column, wanted)| {
        Ok(Expr::from(column).cast_to(wanted.data_type(), schema)?.alias(wanted.name()))
    });
    let projection = Projection::try_new(columns.collect::<Result<_>>()?, Arc::clone(input))?;
    *input = Arc::new(LogicalPlan::Projection(projection));
    Ok(true)
}

fn in_union(union: &mut Union) -> Result<bool> {
    let mut floats = vec![false; union.schema.fields().len()];
    for input in &union.inputs {
        for (float, field) in floats.iter_mut().zip(input.schema().fields()) {
            *float |= is_float(field.data_type());
        }
    }
    let timestamps = Vec::from_iter((0..floats.len()).map(|at| {
        time::common_type(union.inputs.iter().map(|input| input.schema().field(at).data_type()))
    }));
    let mut changed = false;
    for input in &mut union.inputs {
        changed |= columns_to_double(input, &floats)?;
        changed |= cast_columns(input, |at, own| timestamps[at].clone().filter(|all| all != own))?;
    }
    // Until it is coerced, a union claims its first input's types, which would mislead this rule.
    let Ok(common) = coerce_union_schema(&union.inputs) else { return Ok(changed) };
    let fields = union.schema.iter().zip(common.fields()).map(|((relation, field), common)| {
        let data_type = common.data_type();
        changed |= data_type != field.data_type();
        (relation.cloned(), Arc::new(field.as_ref().clone().with_data_type(data_type.clone())))
    });
    let fields = fields.collect();
    if changed {
        union.schema = Arc::new(DFSchema::new_with_metadata(fields, common.metadata().clone())?);
    }
    Ok(changed)
}

/// Casts those of a plan's chosen columns that are decimals.
fn columns_to_double(plan: &mut Arc<LogicalPlan>, chosen: &[bool]) -> Result<bool> {
    cast_columns(plan, |at, own| as_double(own).filter(|_| chosen.get(at) == Some(&true)))
}

/// Casts each column for whose position and type there is a target. Says whether there was one.
fn cast_columns(
    plan: &mut Arc<LogicalPlan>,
    target: impl Fn(usize, &DataType) -> Option<DataType>,
) -> Result<bool> {
    let schema = plan.schema();
    let targets = Vec::from_iter(
        schema.fields().iter().enumerate().map(|(at, field)| target(at, field.data_type())),
    );
    if targets.iter().all(Option::is_none) {
        return Ok(false);
    }
    let columns = schema.columns().into_iter().zip(targets).map(|(column, target)| {
        let converted = keep_name(column.into(), &mut |column| match target.clone() {
            Some(target) => Ok(Transformed::yes(cast(column, target))),
            None => Ok(Transformed::no(column)),
        })?;
        Ok(converted.data)
    });
    let projection = Projection::try_new(columns.collect::<Result<_>>()?, Arc::clone(plan))?;
    *plan = Arc::new(LogicalPlan::Projection(projection));
    Ok(true)
}

/// If one of the operands is a float, casts the decimals among them. Says whether it did.
fn to_doubles(operands: Vec<&mut Expr>, types: &[DataType]) -> bool {
    types.iter().any(is_float)
        && operands
            .into_iter()
            .zip(types)
            .fold(false, |any, (expr, from)| any | to_double(expr, from))
}

/// An operand with no type is left for type coercion to report.
fn types_of(operands: &[&mut Expr], schema: &DFSchema) -> Vec<DataType> {
    operands.iter().map(|operand| operand.get_type(schema).unwrap_or(DataType::Null)).collect()
}

pub fn unify(operands: Vec<&mut Expr>, schema: &DFSchema) -> bool {
    let types = types_of(&operands, schema);
    match time::common_type(&types) {
        Some(_) => time::unify_values(operands, schema),
        None => to_doubles(operands, &types),
    }
}

/// The first operand is compared with each of the others.
fn unify_compared(operands: Vec<&mut Expr>, schema: &DFSchema) -> bool {
    let types = types_of(&operands, schema);
    match time::common_type(&types) {
        Some(_) => time::unify_compared(operands, schema),
        None if types.iter().any(is_float) => to_doubles(operands, &types),
        None => types.iter().any(DataType::is_decimal) && widen_compared(operands, schema),
    }
}

fn is_float(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            is_float(item.data_type())
        }
        DataType::Dictionary(_, values) => values.is_floating(),
        other => other.is_floating(),
    }
}

/// The type with doubles in place of decimals, if it has any.
fn as_double(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::List(item) => Some(DataType::new_list(as_double(item.data_type())?, true)),
        other => other.is_decimal().then_some(DataType::Float64),
    }
}

fn to_double(expr: &mut Expr, from: &DataType) -> bool {
    let Some(target) = as_double(from) else { return false };
    *expr = cast(std::mem::take(expr), target);
    true
}
