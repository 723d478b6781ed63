//! Spark's binary operators, once the types of their operands are known.

use std::sync::Arc;

use arrow::array::{AsArray, Float64Array};
use arrow::compute::try_binary;
use arrow::datatypes::{DataType, Float64Type};
use arrow::error::ArrowError;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::planner::{PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, cast, lit, try_cast, when};
use datafusion::sql::sqlparser::ast::BinaryOperator as Op;

use super::coercion::{compare, narrow, type_of, unify};
use super::{dates, short_circuit};
use crate::intrinsic::Intrinsic;

/// Divides doubles, and fails on a zero divisor.
pub(super) static DIVIDE: Intrinsic = Intrinsic::new("spark_divide", |columns, _| {
    let [left, right] = [0, 1].map(|at| columns[at].as_primitive::<Float64Type>());
    let divide = |a: f64, b: f64| if b == 0.0 { Err(ArrowError::DivideByZero) } else { Ok(a / b) };
    let quotients: Float64Array = try_binary(left, right, divide)?;
    Ok(Arc::new(quotients))
});

/// The test for a zero repeats the operands, which would double each level of a chain.
const MOST_REPEATED_NODES: usize = 100;

/// Gives the result, or else operands with which Pelton's operator gives it.
pub(super) fn plan(
    mut expr: RawBinaryExpr,
    schema: &DFSchema,
) -> Result<PlannerResult<RawBinaryExpr>> {
    let RawBinaryExpr { op, left, right } = &mut expr;
    match op {
        Op::And | Op::Or => short_circuit::guard(left, *op == Op::And, right)?,
        Op::Eq | Op::NotEq | Op::Lt | Op::LtEq | Op::Gt | Op::GtEq | Op::Spaceship => {
            compare(vec![left, right], schema);
        }
        Op::BitwiseAnd | Op::BitwiseOr | Op::BitwiseXor => unify(vec![left, right], schema),
        Op::PGBitwiseShiftLeft | Op::PGBitwiseShiftRight => {
            narrow(left);
            let kind = match type_of(left, schema) {
                DataType::Int8 | DataType::Int16 | DataType::Null => DataType::Int32,
                other => other,
            };
            for operand in [left, right] {
                *operand = cast(std::mem::take(operand), kind.clone());
            }
        }
        Op::Plus | Op::Minus | Op::Multiply | Op::Divide | Op::Modulo => {
            let types = dates::cast_text([left, right], op, schema);
            if let Some(result) = dates::plan([left, right], op, &types) {
                return Ok(PlannerResult::Planned(result));
            }
            if types.iter().any(DataType::is_temporal) {
                return Ok(PlannerResult::Original(expr));
            }
            if types.iter().all(|own| own.is_decimal() || own.is_integer())
                && types.iter().any(DataType::is_decimal)
            {
                [left, right].into_iter().for_each(without_suffix);
                return Ok(PlannerResult::Original(expr));
            }
            unify(vec![left, right], schema);
            let has = |test: fn(&DataType) -> bool| {
                test(&type_of(left, schema)) || test(&type_of(right, schema))
            };
            if *op == Op::Divide && !has(DataType::is_decimal) {
                return divide(expr.left, expr.right).map(PlannerResult::Planned);
            }
            if *op == Op::Modulo && has(DataType::is_floating) {
                let remainder = left.clone() % right.clone();
                return unless_zero(expr.left, expr.right, remainder).map(PlannerResult::Planned);
            }
        }
        _ => {}
    }
    Ok(PlannerResult::Original(expr))
}

/// Beside a decimal, a whole literal has only the digits that it needs, also if it is written `3L`.
/// Under a `CAST` that the statement has, the literal has been narrowed, unless it is too large for that.
fn without_suffix(operand: &mut Expr) {
    if let Expr::Cast(own) = operand
        && own.field.data_type().is_integer()
        && let Expr::Literal(whole @ ScalarValue::Int64(_), _) = own.expr.as_ref()
        && whole.cast_to(own.field.data_type()).is_ok()
    {
        *operand = std::mem::take(own.expr.as_mut());
    }
}

fn divide(left: Expr, right: Expr) -> Result<Expr> {
    let [dividend, divisor] = [&left, &right].map(|side| cast(side.clone(), DataType::Float64));
    let mut nodes = 0;
    for operand in [&left, &right] {
        operand.apply(|_| {
            nodes += 1;
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    if !is_nonzero(&right) && (nodes > MOST_REPEATED_NODES || right.is_volatile()) {
        return Ok(DIVIDE.call(vec![dividend, divisor], DataType::Float64));
    }
    unless_zero(left, right, dividend / divisor)
}

pub(super) fn is_nonzero(divisor: &Expr) -> bool {
    match divisor {
        Expr::Cast(cast) if cast.field.data_type().is_floating() => is_nonzero(&cast.expr),
        Expr::Literal(value, _) => value
            .cast_to(&DataType::Float64)
            .is_ok_and(|value| !matches!(value, ScalarValue::Float64(Some(0.0)))),
        Expr::ScalarFunction(call) if call.name() == "nullif" => {
            call.args.last().is_some_and(|zero| zero.as_literal().is_some() && !is_nonzero(zero))
        }
        _ => false,
    }
}

/// A zero divisor is an error for floats too. That of an integer division is one that the GPU has.
pub(super) fn unless_zero(left: Expr, right: Expr, result: Expr) -> Result<Expr> {
    if is_nonzero(&right) {
        return Ok(result);
    }
    let failing = cast(lit(1_i64) / try_cast(right.clone(), DataType::Int64), DataType::Float32);
    when(right.not_eq(lit(0)).or(left.is_null()), result).otherwise(failing)
}
