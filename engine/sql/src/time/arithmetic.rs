//! The operators on dates, timestamps, intervals and durations.

use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalUnit, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, binary_expr, cast, lit};
use pelton_base::options::is_spark_dialect;

use super::elapsed;
use super::elapsed::LENGTH;
use super::shift::SHIFT;
use super::unify::{common_type, unify_values};
use crate::calendar::intervals::INTERVAL;
use crate::calendar::moment::{Clock, SECOND_NANOS, per_second};
use crate::calendar::types::{CLOCK_READING, instant, plain};

/// Plans an operator where DataFusion has none, or would give it a type that loses something.
pub fn plan_operator(
    [left, right]: [&Expr; 2],
    operator: Operator,
    types: [&DataType; 2],
    schema: &DFSchema,
    options: &ConfigOptions,
) -> Option<Expr> {
    use DataType::{Date32, Date64, Duration, Interval, Time32, Time64, Timestamp};
    use Operator::{Divide, Minus, Multiply, Plus};
    let [a, b] = types.map(|own| plain(own.clone()));
    let is_length = |own: &DataType| matches!(own, Interval(_) | Duration(_));
    let is_point = |own: &DataType| matches!(own, Date32 | Date64 | Timestamp(..));
    let is_number = |own: &DataType| own.is_numeric() || own.is_null();
    let is_spark = is_spark_dialect(options);
    let apply = |left, right| binary_expr(left, operator, right);
    Some(match (&a, operator, &b) {
        (_, Plus, _) if is_point(&b) && !is_point(&a) && !a.is_null() => {
            return plan_operator([right, left], operator, [&b, &a], schema, options);
        }
        (_, Multiply, _) if is_length(&b) && is_number(&a) => {
            return plan_operator([right, left], operator, [&b, &a], schema, options);
        }
        (_, Multiply | Divide, _) if is_length(&a) && is_number(&b) => {
            let scale = if operator == Multiply { &elapsed::MULTIPLY } else { &elapsed::DIVIDE };
            let result = match a {
                Duration(unit) => Duration(unit.max(TimeUnit::Microsecond)),
                _ => INTERVAL,
            };
            scale.call(vec![left.clone(), right.clone()], result)
        }
        (_, Divide, _) if is_length(&a) && is_length(&b) => {
            let [left, right] = [left, right].map(|side| {
                cast(elapsed::NANOSECONDS.call(vec![side.clone()], LENGTH), DataType::Float64)
            });
            left / right
        }
        (Date32, Plus | Minus, _) if b.is_integer() => match right.as_literal() {
            Some(days)
                if let Ok(ScalarValue::Int32(Some(days))) = days.cast_to(&DataType::Int32) =>
            {
                apply(left.clone(), lit(ScalarValue::new_interval_mdn(0, days, 0)))
            }
            _ => {
                let days = cast(cast(left.clone(), DataType::Int32), DataType::Int64);
                let moved = apply(days, cast(right.clone(), DataType::Int64));
                cast(cast(moved, DataType::Int32), Date32)
            }
        },
        (Date32 | Date64, Plus | Minus, Interval(_)) if is_multiple(right, 0, schema) => {
            return None;
        }
        (Date32 | Date64, Plus | Minus, Interval(_) | Duration(_) | Time32(_) | Time64(_)) => {
            let is_time = !is_length(&b);
            let point = if is_spark && !is_time { instant(options) } else { CLOCK_READING };
            let (midnight, length) = (cast(left.clone(), point.clone()), as_duration(right, &b));
            let kind = length.get_type(schema).ok()?;
            plan_operator([&midnight, &length], operator, [&point, &kind], schema, options)
                .unwrap_or_else(|| apply(midnight, length))
        }
        (Timestamp(unit, zone), Plus | Minus, _) if is_length(&b) => {
            let needed = match b {
                Duration(finer) => finer,
                _ => unit_for(right, schema),
            };
            let unit = needed.max(*unit);
            let point = left.clone().cast_to(&Timestamp(unit, zone.clone()), schema).ok()?;
            let length = match b {
                // Spark counts each 24 hours as a day of the calendar.
                _ if is_spark && !Clock::of(&a).ok()?.zone.is_fixed() => {
                    elapsed::JUSTIFY_HOURS.call(vec![right.clone()], INTERVAL)
                }
                Duration(_) => right.clone().cast_to(&Duration(unit), schema).ok()?,
                _ => right.clone(),
            };
            apply(point, length)
        }
        (_, Minus, _) if is_point(&a) && is_point(&b) => {
            let mut sides = [left.clone(), right.clone()];
            let Timestamp(unit, zone) = common_type([&a, &b])? else { return None };
            unify_values(sides.iter_mut().collect(), schema);
            // Spark subtracts the clocks' readings.
            if is_spark && zone.is_some() {
                sides = sides.map(|side| cast(side, Timestamp(unit, None)));
            }
            let [left, right] = sides;
            left - right
        }
        (Duration(a), Plus | Minus, Duration(b)) if a != b => {
            let [left, right] = [left, right].map(|side| cast(side.clone(), Duration(*a.max(b))));
            apply(left, right)
        }
        _ => return None,
    })
}

/// Plans a minus sign before a value of any type.
pub fn negate(value: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(match value.get_type(schema).map(plain) {
        Ok(kind @ DataType::Duration(_)) => elapsed::MULTIPLY.call(vec![value, lit(-1_i64)], kind),
        Ok(DataType::Interval(_) | DataType::Null) | Err(_) => Expr::Negative(value.into()),
        Ok(kind) if kind.is_numeric() && !kind.is_unsigned_integer() => {
            Expr::Negative(value.into())
        }
        Ok(other) => return plan_err!("a value of {other} cannot be negated"),
    })
}

/// A time of day as the time since midnight. A length stays as it is.
fn as_duration(expr: &Expr, data_type: &DataType) -> Expr {
    if !matches!(data_type, DataType::Time32(_) | DataType::Time64(_)) {
        return expr.clone();
    }
    let time = cast(expr.clone(), DataType::Time64(TimeUnit::Microsecond));
    cast(cast(time, DataType::Int64), DataType::Duration(TimeUnit::Microsecond))
}

/// The coarsest unit in which a timestamp can take an interval.
fn unit_for(interval: &Expr, schema: &DFSchema) -> TimeUnit {
    let fits = |unit: &TimeUnit| is_multiple(interval, SECOND_NANOS / per_second(*unit), schema);
    let finest = match interval.as_literal() {
        Some(_) => TimeUnit::Nanosecond,
        None => TimeUnit::Microsecond,
    };
    [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond]
        .into_iter()
        .find(fits)
        .unwrap_or(finest)
}

/// Whether an interval's time is sure to be a multiple of `nanos`. With 0, whether it has none.
fn is_multiple(interval: &Expr, nanos: i64, schema: &DFSchema) -> bool {
    let is_integer = |expr: &Expr| expr.get_type(schema).is_ok_and(|own| own.is_integer());
    match interval {
        _ if let Some(known) = literal(interval) => {
            known.nanoseconds.checked_rem(nanos).unwrap_or(known.nanoseconds) == 0
        }
        _ if let Some([interval, factor]) = elapsed::MULTIPLY.arguments_of(interval) => {
            is_integer(factor) && is_multiple(interval, nanos, schema)
        }
        Expr::Negative(interval) => is_multiple(interval, nanos, schema),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus | Operator::Minus, right }) => {
            is_multiple(left, nanos, schema) && is_multiple(right, nanos, schema)
        }
        _ => matches!(interval.get_type(schema), Ok(DataType::Interval(IntervalUnit::YearMonth))),
    }
}

fn literal(expr: &Expr) -> Option<IntervalMonthDayNano> {
    match expr.as_literal()? {
        ScalarValue::IntervalMonthDayNano(interval) => *interval,
        _ => None,
    }
}

/// Takes over the addition of an interval to a timestamp, unless it moves every row equally far.
/// Arrow fails on a reading that summer time skips, and DataFusion takes the result to be in order.
pub(super) fn correct(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus), right }) =
        &expr
    else {
        return Ok(Transformed::no(expr));
    };
    let (point, interval) = match right.get_type(schema) {
        // DataFusion's estimates take the days between two dates for a duration, and fail on that.
        Ok(DataType::Date32)
            if *op == Operator::Minus && left.get_type(schema)? == DataType::Date32 =>
        {
            let days = |date: &Expr| cast(cast(date.clone(), DataType::Int32), DataType::Int64);
            return Ok(Transformed::yes(days(left) - days(right)));
        }
        Ok(DataType::Interval(_)) => (left, right),
        Ok(DataType::Timestamp(..)) if *op == Operator::Plus => (right, left),
        _ => return Ok(Transformed::no(expr)),
    };
    let (result, kind) = (point.get_type(schema)?, interval.get_type(schema)?);
    // Only where the date's type was not known in time, as in a lambda.
    if result == DataType::Date32 && literal(interval).is_some_and(|known| known.nanoseconds != 0) {
        return plan_err!("cast the date to TIMESTAMP here, before hours are added to it");
    }
    let (Ok(clock), DataType::Interval(_)) = (Clock::of(&result), kind) else {
        return Ok(Transformed::no(expr));
    };
    if clock.zone.is_fixed() && literal(interval).is_some_and(|known| known.months == 0) {
        return Ok(Transformed::no(expr));
    }
    let interval = interval.as_ref().clone();
    let interval = if *op == Operator::Minus { Expr::Negative(interval.into()) } else { interval };
    Ok(Transformed::yes(SHIFT.call(vec![point.as_ref().clone(), interval], result)))
}
