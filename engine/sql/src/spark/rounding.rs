//! Spark's `round`. It fails where an integer overflows, and rounds a float by its shortest digits,
//! so that 1.005 becomes 1.01 although the nearest double is a little less.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array};
use arrow::compute::{binary, try_binary};
use arrow::datatypes::{DataType, Float64Type, Int32Type, Int64Type};
use arrow::error::ArrowError;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions::math;
use datafusion::logical_expr::{Expr, cast, lit};

use super::plain::by_rows;
use crate::intrinsic::Intrinsic;

/// Takes a `BIGINT` or a `DOUBLE`, and an `INT`.
pub(super) static ROUND: Intrinsic = Intrinsic::new("spark_round_half_up", evaluate);

/// Spark's type for a decimal that is rounded to `wanted` places.
pub(super) fn rounded_type(digits: u8, places: i8, wanted: i32) -> DataType {
    let kept = i32::from(places).min(wanted.max(0));
    let whole = (i32::from(digits) - i32::from(places)).max(wanted.saturating_neg());
    DataType::Decimal128(whole.saturating_add(1 + kept).min(38) as u8, kept as i8)
}

pub(super) fn round(value: Expr, kind: &DataType, places: Expr) -> Expr {
    let known = match places.as_literal().map(|own| own.cast_to(&DataType::Int32)) {
        Some(Ok(ScalarValue::Int32(known))) => known,
        _ => None,
    };
    let places = known.map_or_else(|| cast(places, DataType::Int32), lit);
    if kind.is_decimal() {
        let rounded = math::round().call(vec![value, places]);
        return match (kind, known) {
            (&DataType::Decimal128(digits, own), Some(wanted)) => {
                cast(rounded, rounded_type(digits, own, wanted))
            }
            _ => rounded,
        };
    }
    if kind.is_integer() && known.is_some_and(|places| places >= 0) {
        return value;
    }
    let widest = if kind.is_integer() { DataType::Int64 } else { DataType::Float64 };
    let wide = cast(value, widest.clone());
    let rounded = match known {
        // A half is exact here, so the GPU's function will do. The sum makes a zero positive.
        Some(0) => math::round().call(vec![wide]) + lit(0.0),
        _ => ROUND.call(vec![wide, places], widest),
    };
    if kind.is_numeric() { cast(rounded, kind.clone()) } else { rounded }
}

fn evaluate(columns: &[ArrayRef], kind: &DataType) -> Result<ArrayRef> {
    let places = columns[1].as_primitive::<Int32Type>();
    Ok(if kind.is_integer() {
        let rounded: Int64Array =
            try_binary(columns[0].as_primitive::<Int64Type>(), places, round_integer)?;
        Arc::new(rounded)
    } else {
        let rounded: Float64Array =
            binary(columns[0].as_primitive::<Float64Type>(), places, round_float)?;
        Arc::new(rounded)
    })
}

fn round_integer(value: i64, places: i32) -> Result<i64, ArrowError> {
    let unit = 10_i128.pow(places.clamp(-20, 0).unsigned_abs());
    let size = (i128::from(value).abs() + unit / 2) / unit * unit;
    i64::try_from(size * i128::from(value.signum()))
        .map_err(|_| ArrowError::ArithmeticOverflow(format!("round({value}, {places})")))
}

fn round_float(value: f64, places: i32) -> f64 {
    // Far from a half, the error of the product cannot matter.
    if let Ok(power @ 0..=18) = u32::try_from(places) {
        let unit = 10_u64.pow(power) as f64;
        let scaled = value * unit;
        if scaled.abs() < 1e12 && (scaled.fract().abs() - 0.5).abs() > 1e-3 {
            return scaled.round() / unit + 0.0;
        }
    }
    round_digits(value, places).unwrap_or(value) + 0.0
}

/// Gives nothing for a value that needs no rounding, or is no number.
fn round_digits(value: f64, places: i32) -> Option<f64> {
    let text = format!("{:e}", value.abs());
    let (mantissa, exponent) = text.split_once('e')?;
    let digits = mantissa.replace('.', "");
    let dropped = digits.len() as i64 - 1 - exponent.parse::<i64>().ok()? - i64::from(places);
    let unit = 10_u128.pow(u32::try_from(dropped.min(30)).ok()?);
    let kept = (digits.parse::<u128>().ok()? + unit / 2) / unit;
    Some(format!("{kept}e{}", -i64::from(places)).parse::<f64>().ok()?.copysign(value))
}

/// Takes plain digits, places, and the name of `bround`, `ceil_at` or `floor_at`.
pub(super) static ROUND_DIGITS: Intrinsic = Intrinsic::new("spark_round_digits", |all, _| {
    by_rows::<arrow::array::StringArray, _>(all, |row| {
        let mode = match row.text(2)? {
            "ceil_at" => bigdecimal::RoundingMode::Ceiling,
            "floor_at" => bigdecimal::RoundingMode::Floor,
            _ => bigdecimal::RoundingMode::HalfEven,
        };
        Some(Ok(round_text(row.text(0)?, row.long(1)?, mode)))
    })
});

pub(super) fn half_even(number: &str, places: i64) -> String {
    round_text(number, places, bigdecimal::RoundingMode::HalfEven)
}

pub(super) fn half_up(number: &str, places: i64) -> String {
    round_text(number, places, bigdecimal::RoundingMode::HalfUp)
}

pub(super) fn cut(number: &str) -> String {
    round_text(number, 0, bigdecimal::RoundingMode::Down)
}

/// Text that is no finite number stays as it is.
fn round_text(number: &str, places: i64, mode: bigdecimal::RoundingMode) -> String {
    const MOST_DIGITS: i64 = 400;
    let exact = number
        .parse::<bigdecimal::BigDecimal>()
        .ok()
        .filter(|own| own.fractional_digit_count().abs() <= MOST_DIGITS);
    let rounded =
        exact.map(|own| own.with_scale_round(places.clamp(-MOST_DIGITS, MOST_DIGITS), mode));
    rounded.map_or_else(
        || number.replace("Infinity", "inf"),
        |own| own.with_scale(own.fractional_digit_count().max(0)).to_plain_string(),
    )
}
