//! The double that is nearest to a decimal.
//!
//! Arrow rounds the digits to a double and then divides them, which rounds again.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type};
use datafusion::common::Result;

use crate::numbers::Digits;

/// A double holds any integer of this many digits, and the powers of ten up to this one.
const EXACT_DIGITS: i32 = 15;
const EXACT_POWERS: i32 = 22;

pub(super) fn is_needed(from: &DataType, to: &DataType) -> bool {
    let rounds_twice = |digits: Digits| digits.places > 0 && digits.all() > EXACT_DIGITS;
    to.is_floating() && Digits::of(from).is_some_and(rounds_twice)
}

pub(super) fn of_decimals(values: &ArrayRef) -> Result<ArrayRef> {
    let DataType::Decimal128(_, places) = *values.data_type() else {
        return Ok(cast(&cast(values, &DataType::Utf8)?, &DataType::Float64)?);
    };
    let divisor = 10_u128.pow(places.unsigned_abs().into());
    let exact_divisor = (i32::from(places) <= EXACT_POWERS).then_some(divisor as f64);
    let doubles: Float64Array = values.as_primitive::<Decimal128Type>().unary(|digits| {
        match exact_divisor.filter(|_| digits.unsigned_abs() >> f64::MANTISSA_DIGITS == 0) {
            Some(divisor) => digits as i64 as f64 / divisor,
            None => ratio(digits.unsigned_abs(), divisor) * digits.signum() as f64,
        }
    });
    Ok(Arc::new(doubles))
}

/// Divides until the quotient has more bits than a double. Its last bit stands for the remainder.
fn ratio(dividend: u128, divisor: u128) -> f64 {
    let (mut quotient, mut rest, mut shift) = (dividend / divisor, dividend % divisor, 0);
    while quotient >> 62 == 0 && dividend != 0 {
        let step = divisor.leading_zeros().min(64);
        quotient = (quotient << step) | ((rest << step) / divisor);
        rest = (rest << step) % divisor;
        shift += step as i32;
    }
    (quotient | u128::from(rest != 0)) as f64 / 2_f64.powi(shift)
}
