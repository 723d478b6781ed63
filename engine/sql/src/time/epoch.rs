//! Timestamps from the time since 1970 as a number.

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::{cast, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, TimeUnit};
use datafusion::common::Result;
use datafusion::common::format::DEFAULT_CAST_OPTIONS;
use datafusion::logical_expr::{self as logical, Expr, lit};

use crate::calendar::moment::{Clock, of_ticks, out_of_range, per_second};
use crate::casts;
use crate::intrinsic::Intrinsic;

/// Takes the ticks in one unit, which are a power of ten, and a float or a decimal of such units.
pub(super) static FROM_COUNT: Intrinsic =
    Intrinsic::new("time_from_count", from_count).with_constants(1);

/// The timestamp that lies so many units after 1970 began. `result` has that unit or a finer one.
pub(super) fn timestamp(
    count: Expr,
    kind: &DataType,
    unit: TimeUnit,
    result: &DataType,
) -> Result<Expr> {
    let factor = Clock::of(result)?.per_second / per_second(unit);
    Ok(match result {
        DataType::Timestamp(_, zone) if kind.is_integer() => {
            let coarse = DataType::Timestamp(unit, zone.clone());
            let counted = logical::cast(logical::cast(count, DataType::Int64), coarse);
            if factor == 1 { counted } else { casts::CHECKED.call(vec![counted], result.clone()) }
        }
        _ => FROM_COUNT.call(vec![lit(factor), count], result.clone()),
    })
}

fn from_count(arguments: &[ArrayRef], result: &DataType) -> Result<ArrayRef> {
    let (factor, counts) = (arguments[0].as_primitive::<Int64Type>().value(0), &arguments[1]);
    let fit = |ticks: i128| i64::try_from(ticks).map_err(|_| out_of_range(result));
    let ticks: Int64Array = if counts.data_type().is_floating() {
        cast(counts, &DataType::Float64)?.as_primitive::<Float64Type>().try_unary(|count| {
            let ticks = (count * factor as f64).round();
            fit(if ticks.is_nan() { i128::MAX } else { ticks as i128 })
        })?
    } else {
        let in_ticks = DataType::Decimal128(38, factor.ilog10() as i8);
        let counts = cast_with_options(counts, &in_ticks, &DEFAULT_CAST_OPTIONS)?;
        counts.as_primitive::<Decimal128Type>().try_unary(fit)?
    };
    of_ticks(&ticks, result)
}
