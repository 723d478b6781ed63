//! Intervals and durations as lengths of time, in which a month is 30 days and a day is 24 hours.
//!
//! Arrow compares an interval's months, then its days, then the rest.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Decimal256Array};
use arrow::compute::{cast, cast_with_options};
use arrow::datatypes::{DataType, Decimal256Type, Float64Type, Int64Type, TimeUnit, i256};
use datafusion::common::format::DEFAULT_CAST_OPTIONS;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue, exec_err};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, lit};

use crate::calendar::intervals::{DAY, INTERVAL, MONTH, Parts, intervals, parts_of};
use crate::calendar::moment::{SECOND_NANOS, of_ticks, out_of_range, per_second};
use crate::casts;
use crate::expressions::is_comparison;
use crate::intrinsic::Intrinsic;

pub(super) const LENGTH: DataType = DataType::Decimal128(38, 0);
pub(super) const RANKS: DataType = DataType::Decimal256(76, 0);

/// The one interval of the same length whose parts Arrow orders rightly.
pub(super) static JUSTIFY: Intrinsic = Intrinsic::new("justify_interval", |arguments, _| {
    intervals(parts_of(&arguments[0])?.into_iter().map(|parts| {
        let length = parts?.length();
        Some(Parts { months: length / MONTH, days: length % MONTH / DAY, nanos: length % DAY })
    }))
});

/// The interval with each 24 hours as a day.
pub static JUSTIFY_HOURS: Intrinsic =
    Intrinsic::new("justify_hours", |arguments, _| justify_hours(&arguments[0]));

/// The length in nanoseconds, as a decimal.
pub(super) static NANOSECONDS: Intrinsic = Intrinsic::new("nanoseconds_in", |arguments, _| {
    let lengths = parts_of(&arguments[0])?.into_iter().map(|parts| parts.map(Parts::length));
    Ok(Arc::new(Decimal128Array::from_iter(lengths).with_data_type(LENGTH)))
});

/// A number that orders as the length does, and from which [`OF_RANK`] gets the very interval back.
pub(super) static RANK: Intrinsic = Intrinsic::new("interval_rank", |arguments, _| {
    let ranks = parts_of(&arguments[0])?.into_iter().map(|parts| {
        let calendar =
            |own: Parts| u128::from(own.months as u32) << 32 | u128::from(own.days as u32);
        parts.map(|parts| i256::from_parts(calendar(parts), parts.length()))
    });
    Ok(Arc::new(Decimal256Array::from_iter(ranks).with_data_type(RANKS)))
});

pub(super) static OF_RANK: Intrinsic = Intrinsic::new("interval_of_rank", |arguments, _| {
    intervals(arguments[0].as_primitive::<Decimal256Type>().iter().map(|rank| {
        let (calendar, length) = rank?.to_parts();
        let (months, days) = (i128::from((calendar >> 32) as i32), i128::from(calendar as i32));
        Some(Parts { months, days, nanos: length - months * MONTH - days * DAY })
    }))
});

/// Takes the nanoseconds in a unit and a length. Gives its seconds and their fraction in that unit.
pub(super) static SECONDS_IN: Intrinsic = Intrinsic::new("seconds_part", |arguments, result| {
    let unit = i128::from(arguments[0].as_primitive::<Int64Type>().value(0));
    let seconds = |own: Parts| (own.nanos % (60 * i128::from(SECOND_NANOS)) / unit) as i64;
    of_ticks(&parts_of(&arguments[1])?.into_iter().map(|own| own.map(seconds)).collect(), result)
})
.with_constants(1);

/// An interval or a duration, times or divided by a number.
pub(super) static MULTIPLY: Intrinsic =
    Intrinsic::new("multiply_interval", |arguments, result| scale(arguments, result, false));
pub(super) static DIVIDE: Intrinsic =
    Intrinsic::new("divide_interval", |arguments, result| scale(arguments, result, true));

pub fn justify_hours(values: &dyn Array) -> Result<ArrayRef> {
    intervals(parts_of(values)?.into_iter().map(|parts| {
        let rest = Parts { months: 0, ..parts? }.length();
        Some(Parts { days: rest / DAY, nanos: rest % DAY, ..parts? })
    }))
}

fn scale(arguments: &[ArrayRef], result: &DataType, divides: bool) -> Result<ArrayRef> {
    let (lengths, numbers) = (parts_of(&arguments[0])?.into_iter(), &arguments[1]);
    let scaled: Vec<_> = if numbers.data_type().is_integer() && !divides {
        let factors = cast_with_options(numbers, &DataType::Int64, &DEFAULT_CAST_OPTIONS)?;
        let pairs = lengths.zip(factors.as_primitive::<Int64Type>());
        pairs.map(|(parts, factor)| Some(parts?.times(factor?))).collect()
    } else {
        let numbers = cast(numbers, &DataType::Float64)?;
        let pairs = lengths.zip(numbers.as_primitive::<Float64Type>());
        let scaled = pairs.map(|(parts, number)| match parts.zip(number) {
            Some((_, 0.0)) if divides => exec_err!("division by zero"),
            Some((_, number)) if !number.is_finite() => Err(out_of_range(result)),
            Some((parts, number)) if divides => Ok(Some(parts.scaled(|part| part / number))),
            other => Ok(other.map(|(parts, number)| parts.scaled(|part| part * number))),
        });
        scaled.collect::<Result<_>>()?
    };
    let DataType::Duration(unit) = result else { return intervals(scaled.into_iter()) };
    let tick = i128::from(SECOND_NANOS / per_second(*unit));
    let ticks = scaled.into_iter().map(|parts| {
        let nearest = |own: Parts| own.nanos.saturating_add(own.nanos.signum() * tick / 2) / tick;
        parts
            .map(|parts| i64::try_from(nearest(parts)))
            .transpose()
            .map_err(|_| out_of_range(result))
    });
    of_ticks(&ticks.collect::<Result<_>>()?, result)
}

/// Makes one expression compare or order its intervals by length.
pub(super) fn compare_by_length(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    if let Expr::BinaryExpr(BinaryExpr { left, op, right }) = &mut expr
        && is_comparison(*op)
        && (as_durations(left, right, schema) || as_durations(right, left, schema))
    {
        return Ok(Transformed::yes(expr));
    }
    let keys: Vec<&mut Expr> = match &mut expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => vec![right, left],
        Expr::Between(range) => vec![&mut range.low, &mut range.high, &mut range.expr],
        Expr::InList(test) => test.list.iter_mut().chain([test.expr.as_mut()]).collect(),
        Expr::AggregateFunction(call) => {
            call.params.order_by.iter_mut().map(|key| &mut key.expr).collect()
        }
        Expr::WindowFunction(call) => {
            call.params.order_by.iter_mut().map(|key| &mut key.expr).collect()
        }
        _ => vec![],
    };
    let changed = justify_all(keys, schema);
    Ok(Transformed::new_transformed(expr, changed))
}

/// Compares a duration with a literal interval as two durations, which the GPU can do too.
fn as_durations(value: &mut Expr, literal: &mut Expr, schema: &DFSchema) -> bool {
    let in_unit = |unit: TimeUnit| {
        let length = parts_of(&literal.as_literal()?.to_array().ok()?).ok()?[0]?.length();
        let tick = i128::from(SECOND_NANOS / per_second(unit));
        let ticks = i64::try_from(length / tick).ok().filter(|_| length % tick == 0)?;
        ScalarValue::from(ticks).cast_to(&DataType::Duration(unit)).ok()
    };
    if let Some([operand]) = casts::CHECKED.arguments_of(value)
        && let Ok(DataType::Duration(unit)) = operand.get_type(schema)
        && value.get_type(schema).is_ok_and(|own| own == INTERVAL)
        && let Some(duration) = in_unit(unit)
    {
        (*value, *literal) = (operand.clone(), lit(duration));
        return true;
    }
    false
}

pub fn sort_by_length(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Sort(sort) = &mut plan else { return Ok(Transformed::no(plan)) };
    let changed = justify_all(sort.expr.iter_mut().map(|key| &mut key.expr), sort.input.schema());
    Ok(Transformed::new_transformed(plan, changed))
}

/// Whether the expression's intervals already have one spelling for each length.
pub fn is_justified(expr: &Expr) -> bool {
    JUSTIFY.arguments_of(expr).is_some()
}

fn justify_all<'a>(keys: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema) -> bool {
    let mut changed = false;
    for key in keys {
        if key.get_type(schema).is_ok_and(|own| own == INTERVAL) && !is_justified(key) {
            *key = JUSTIFY.call(vec![std::mem::take(key)], INTERVAL);
            changed = true;
        }
    }
    changed
}
