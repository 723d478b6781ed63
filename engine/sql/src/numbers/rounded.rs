//! Decimal arithmetic whose result has fewer places than the exact one. A half is rounded away from
//! zero.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowNativeTypeOp, AsArray, Datum, PrimitiveArray};
use arrow::compute::kernels::arity::try_binary;
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{
    DECIMAL256_MAX_PRECISION, DataType, Decimal128Type, Decimal256Type, DecimalType, i256,
};
use arrow::error::ArrowError;

use super::arithmetic::Operation;
use super::digits::Digits;

type Outcome<T> = Result<T, ArrowError>;

/// `dividend / divisor` to the nearest integer.
pub(super) fn divide<N: ArrowNativeTypeOp>(dividend: N, divisor: N) -> Outcome<N> {
    let magnitude = |value: N| if value.is_lt(N::ZERO) { value.neg_wrapping() } else { value };
    let quotient = dividend.div_checked(divisor)?;
    let rest = magnitude(dividend.sub_wrapping(quotient.mul_wrapping(divisor)));
    Ok(match rest.is_ge(magnitude(divisor).sub_wrapping(rest)) {
        false => quotient,
        true if dividend.is_lt(N::ZERO) == divisor.is_lt(N::ZERO) => quotient.add_wrapping(N::ONE),
        true => quotient.sub_wrapping(N::ONE),
    })
}

/// An operation, and the powers of ten for its left operand, its right one, and its result.
struct Formula<N>(Operation, [N; 3]);

impl<N: ArrowNativeTypeOp> Formula<N> {
    fn new(operation: Operation, [a, b, result]: [i32; 3]) -> Outcome<Self> {
        let exponents = match operation {
            Operation::Divide => [result + b - a, a - b - result, 0],
            Operation::Multiply => [0, 0, a + b - result],
            _ => [b - a, a - b, a.max(b) - result],
        };
        let [a, b, result] = exponents.map(|own| N::usize_as(10).pow_checked(own.max(0) as u32));
        Ok(Self(operation, [a?, b?, result?]))
    }

    fn apply(&self, left: N, right: N) -> Outcome<N> {
        let Self(operation, [a, b, dropped]) = *self;
        let (left, right) = (left.mul_checked(a)?, right.mul_checked(b)?);
        match operation {
            Operation::Divide => divide(left, right),
            Operation::Multiply => divide(left.mul_checked(right)?, dropped),
            Operation::Add => divide(left.add_checked(right)?, dropped),
            Operation::Subtract | Operation::Negate => divide(left.sub_checked(right)?, dropped),
        }
    }
}

/// The caller checks the result's precision.
pub(super) fn compute(
    operation: Operation,
    left: &dyn Datum,
    right: &dyn Datum,
    result: &DataType,
) -> Outcome<ArrayRef> {
    let ((left, is_left_scalar), (right, is_right_scalar)) = (left.get(), right.get());
    let types = [left.data_type(), right.data_type(), result];
    let places = types.map(|own| Digits::of(own).map_or(0, |digits| digits.places));
    let scalars = [is_left_scalar, is_right_scalar];
    let wide = Formula::<i256>::new(operation, places)?;
    let overflow = || ArrowError::ArithmeticOverflow(String::new());
    if types.iter().all(|own| matches!(own, DataType::Decimal128(..))) {
        let narrow = Formula::<i128>::new(operation, places).ok();
        let operands = [left, right].map(|side| side.as_primitive::<Decimal128Type>());
        let values = pairwise(operands, scalars, |a, b| {
            narrow.as_ref().and_then(|narrow| narrow.apply(a, b).ok()).map_or_else(
                || {
                    wide.apply(i256::from_i128(a), i256::from_i128(b))?
                        .to_i128()
                        .ok_or_else(overflow)
                },
                Ok,
            )
        })?;
        return Ok(Arc::new(values.with_data_type(result.clone())));
    }
    let widest = |places: i32| DataType::Decimal256(DECIMAL256_MAX_PRECISION, places as i8);
    let (left, right) = (cast(left, &widest(places[0]))?, cast(right, &widest(places[1]))?);
    let operands = [&left, &right].map(|side| side.as_primitive::<Decimal256Type>());
    let values = pairwise(operands, scalars, |a, b| wide.apply(a, b))?;
    let exact = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(&values.with_data_type(widest(places[2])), result, &exact)
        .map_err(|_| overflow())
}

fn pairwise<T: DecimalType>(
    [left, right]: [&PrimitiveArray<T>; 2],
    scalars: [bool; 2],
    function: impl Fn(T::Native, T::Native) -> Outcome<T::Native>,
) -> Outcome<PrimitiveArray<T>> {
    let only = |scalar: &PrimitiveArray<T>| scalar.iter().next().flatten();
    match scalars {
        [true, false] => only(left).map_or_else(
            || Ok(PrimitiveArray::new_null(right.len())),
            |a| right.try_unary(|b| function(a, b)),
        ),
        [false, true] => only(right).map_or_else(
            || Ok(PrimitiveArray::new_null(left.len())),
            |b| left.try_unary(|a| function(a, b)),
        ),
        _ => try_binary(left, right, function),
    }
}
