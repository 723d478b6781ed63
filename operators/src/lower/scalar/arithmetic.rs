//! The arithmetic and bitwise operators.

use arrow::datatypes::DataType;
use datafusion::logical_expr::Operator;
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use pelton_gpu::Range;
use pelton_gpu::ir::{Expr, Function};

use crate::lower::types::{Typed, integer, limits, power_of_ten, scale, times};
use crate::lower::{Lowered, refuse};

pub(super) fn apply(left: Typed, operator: Operator, right: Typed) -> Lowered<Typed> {
    use DataType::{Date32, Duration, Int64, Timestamp};
    use Operator::*;
    let (a, b) = (&left.data_type, &right.data_type);
    let function = match operator {
        Plus => Function::Add,
        Minus => Function::Subtract,
        Multiply => Function::Multiply,
        Divide => Function::Divide,
        Modulo => Function::Remainder,
        BitwiseAnd if a.is_integer() => Function::BitAnd,
        BitwiseOr if a.is_integer() => Function::BitOr,
        BitwiseXor if a.is_integer() => Function::BitXor,
        BitwiseShiftLeft | BitwiseShiftRight if a.is_integer() => {
            return shift(left, operator, &right);
        }
        _ => return refuse!("the GPU has no operator {operator}"),
    };
    let result = match (a, operator, b) {
        _ if a.is_decimal() && b.is_decimal() && operator != Divide => {
            let result = BinaryTypeCoercer::new(a, &operator, b).get_result_type()?;
            return decimal(left, operator, right, &result);
        }
        _ if a == b && (a.is_integer() || a.is_floating()) => a.clone(),
        (Date32, Minus, Date32) => Int64,
        (Timestamp(unit, _), Minus, Timestamp(other, _)) if unit == other => Duration(*unit),
        (Timestamp(unit, _) | Duration(unit), Plus | Minus, Duration(other)) if unit == other => {
            a.clone()
        }
        (Duration(unit), Plus, Timestamp(other, _)) if unit == other => b.clone(),
        _ => return refuse!("the GPU cannot work out {a} {operator} {b}"),
    };
    let cannot_overflow = matches!(operator, Modulo | BitwiseAnd | BitwiseOr | BitwiseXor);
    let value = function.of([left.expr, right.expr]);
    Ok(Typed::new(if cannot_overflow { value } else { fitted(value, &result) }, &result))
}

pub(super) fn negate(value: Typed) -> Lowered<Typed> {
    match &value.data_type {
        signed if signed.is_numeric() || matches!(signed, DataType::Duration(_)) => {
            Ok(Typed::new(fitted(Function::Negate.of([value.expr]), signed), signed))
        }
        other => refuse!("the GPU cannot negate {other}"),
    }
}

/// The number, and an error if its type cannot hold it.
pub(super) fn fitted(value: Expr, data_type: &DataType) -> Expr {
    if data_type.is_floating() { value } else { value.within(limits(data_type)) }
}

/// A quotient, and a product that loses places, are rounded.
pub(super) fn decimal(
    left: Typed,
    operator: Operator,
    right: Typed,
    result: &DataType,
) -> Lowered<Typed> {
    let (a, b, wanted) = (scale(&left.data_type), scale(&right.data_type), scale(result));
    let (left, right) = (left.expr, right.expr);
    let power = |digits| power_of_ten(digits).map(Expr::Constant);
    let value = match operator {
        Operator::Divide => Function::MultiplyDivide.of([left, power(wanted - a + b)?, right]),
        Operator::Multiply if wanted == a + b => left * right,
        Operator::Multiply => Function::MultiplyDivide.of([left, right, power(a + b - wanted)?]),
        _ if wanted < a.max(b) => return refuse!("the GPU cannot round a sum of decimals"),
        _ => {
            let left = times(left, power_of_ten(wanted - a)?);
            let right = times(right, power_of_ten(wanted - b)?);
            match operator {
                Operator::Plus => left + right,
                Operator::Minus => left - right,
                _ => left % right,
            }
        }
    };
    Ok(Typed::new(fitted(value, result), result))
}

/// Shifts by a literal. As in Arrow, the distance counts modulo the width, and high bits are lost.
fn shift(value: Typed, operator: Operator, distance: &Typed) -> Lowered<Typed> {
    let Some(distance) = distance.known_integer() else {
        return refuse!("the GPU shifts bits only by a literal");
    };
    let Range { min, max } = limits(&value.data_type);
    let values = max - min + 1;
    let factor = 1 << distance.rem_euclid(values.ilog2().into());
    let shifted = match operator {
        Operator::BitwiseShiftRight => {
            Function::FloorDivide.of([value.expr, Expr::Constant(factor)])
        }
        _ => {
            let from_min = times(value.expr, factor) - integer(min);
            Function::FloorRemainder.of([from_min, Expr::Constant(values)]) + integer(min)
        }
    };
    Ok(Typed::new(shifted, &value.data_type))
}
