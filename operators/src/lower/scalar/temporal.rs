//! `date_part`, `date_trunc`, `date_bin`, and the addition of intervals.

use arrow::compute::kernels::cast_utils::IntervalUnit;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use pelton_gpu::Range;
use pelton_gpu::ir::Expr::Constant;
use pelton_gpu::ir::{Comparison, DatePart, Expr, Function, Type};

use super::calendar::{
    Clock, DAY_SECONDS, add_months, days_since_monday, floor_divide, floor_remainder, month_of,
    month_start, part, plus, year_start,
};
use super::zones::Offsets;
use crate::lower::types::{Typed, integer, limits, times};
use crate::lower::{Lowered, refuse};

const SECOND_NANOS: i128 = 1_000_000_000;
const DAY_NANOS: i128 = DAY_SECONDS * SECOND_NANOS;

/// An interval from the query's text.
#[derive(Clone, Copy)]
pub(super) struct Interval {
    months: i128,
    days: i128,
    nanos: i128,
}

impl Interval {
    pub fn of(value: &ScalarValue) -> Option<Self> {
        let (months, days, nanos) = match *value {
            ScalarValue::IntervalYearMonth(months) => (months?, 0, 0),
            ScalarValue::IntervalDayTime(parts) => {
                (0, parts?.days, i64::from(parts?.milliseconds) * 1_000_000)
            }
            ScalarValue::IntervalMonthDayNano(parts) => {
                (parts?.months, parts?.days, parts?.nanoseconds)
            }
            _ => return None,
        };
        Some(Self { months: months.into(), days: days.into(), nanos: nanos.into() })
    }
}

impl std::ops::Neg for Interval {
    type Output = Self;

    fn neg(self) -> Self {
        Self { months: -self.months, days: -self.days, nanos: -self.nanos }
    }
}

/// A window's key, with the distance of a frame added or taken away. It may leave the key's type.
pub(in crate::lower) fn moved_by(key: Typed, distance: &ScalarValue, back: bool) -> Lowered<Expr> {
    if let Some(interval) = Interval::of(distance) {
        return Ok(shift(key, if back { -interval } else { interval })?.expr);
    }
    let distance = Typed::literal(distance)?.matching(&key.data_type)?;
    Ok(if back { key.expr - distance } else { key.expr + distance })
}

pub(super) fn shift(value: Typed, interval: Interval) -> Lowered<Typed> {
    if let Some(offsets) = Offsets::of(&value.data_type)? {
        // Months and days are added on the zone's clock, and the rest as elapsed time.
        let mut moved = offsets.reading(&value.expr);
        moved.expr = match (interval.months, interval.days) {
            (0, 0) => value.expr,
            _ => {
                let reading = shift(moved.clone(), Interval { nanos: 0, ..interval })?.expr;
                offsets.instant(reading, Some(offsets.at(&value.expr)))
            }
        };
        let moved = shift(moved, Interval { months: 0, days: 0, ..interval })?;
        return Ok(Typed::new(moved.expr, &value.data_type));
    }
    let Typed { expr, data_type, .. } = value;
    let clock = Clock::of(&data_type)?;
    let within_day = match data_type {
        DataType::Date32 => interval.nanos / DAY_NANOS,
        DataType::Timestamp(..) => interval.nanos.div_euclid(DAY_NANOS / clock.per_day),
        other => return refuse!("the GPU cannot add an interval to {other}"),
    };
    let moved = match interval.months {
        0 => expr,
        months => {
            let midnight = clock.start_of(add_months(&clock.days(expr.clone()), months));
            if clock.per_day == 1 { midnight } else { midnight + clock.time_of_day(expr) }
        }
    };
    let moved = moved + integer(interval.days * clock.per_day + within_day);
    Ok(Typed::new(moved.within(clock.known_values()).within(limits(&data_type)), &data_type))
}

pub(super) fn date_part(name: &str, value: &Typed) -> Lowered<Expr> {
    let name = name.trim_matches(['\'', '"']).to_lowercase();
    if let Some(offsets) = Offsets::of(&value.data_type)? {
        let reading = offsets.reading(&value.expr);
        let expr = if name == "epoch" { value.expr.clone() } else { reading.expr };
        return date_part(&name, &Typed { expr, ..reading });
    }
    let clock = Clock::of(&value.data_type)?;
    if name == "epoch" {
        let count = Function::ToFloat64.of([value.expr.clone()]);
        return Ok(match clock.per_day {
            1 => count * Expr::float64(DAY_SECONDS as f64),
            per_day => count / Expr::float64((per_day / DAY_SECONDS) as f64),
        });
    }
    let is_time = matches!(value.data_type, DataType::Time32(_) | DataType::Time64(_));
    let known = if is_time { Range::new(0, clock.per_day - 1) } else { clock.known_values() };
    let value = Function::NullOutside(known).of([value.expr.clone()]);
    let unit = name.parse::<IntervalUnit>().ok();
    let time = time_part(unit.as_ref(), &clock, &value);
    match time.or_else(|| day_part(unit.as_ref(), &name, &clock.days(value)).filter(|_| !is_time)) {
        Some(part) => Ok(part),
        None => refuse!("the GPU has no date part '{name}'"),
    }
}

fn time_part(unit: Option<&IntervalUnit>, clock: &Clock, value: &Expr) -> Option<Expr> {
    let (period_seconds, step_nanos) = match unit? {
        IntervalUnit::Hour => (DAY_SECONDS, 3600 * SECOND_NANOS),
        IntervalUnit::Minute => (3600, 60 * SECOND_NANOS),
        IntervalUnit::Second => (60, SECOND_NANOS),
        IntervalUnit::Millisecond => (60, 1_000_000),
        IntervalUnit::Microsecond => (60, 1_000),
        IntervalUnit::Nanosecond => (60, 1),
        _ => return None,
    };
    if clock.per_day == 1 {
        return Some(Expr::Null(Type::Int).when(value.clone().is_null(), Constant(0)));
    }
    let tick_nanos = DAY_NANOS / clock.per_day;
    let ticks = clock.past_multiple(value.clone(), period_seconds * SECOND_NANOS / tick_nanos);
    Some(match step_nanos >= tick_nanos {
        true => floor_divide(ticks, step_nanos / tick_nanos),
        false => times(ticks, tick_nanos / step_nanos),
    })
}

fn day_part(unit: Option<&IntervalUnit>, name: &str, days: &Expr) -> Option<Expr> {
    // A week belongs to the year of its Thursday.
    let thursday = || days.clone() - days_since_monday(days) + Constant(3);
    Some(match (unit, name) {
        (Some(IntervalUnit::Year), _) => part(DatePart::Year, days),
        (Some(IntervalUnit::Month), _) => part(DatePart::Month, days),
        (Some(IntervalUnit::Day), _) => part(DatePart::Day, days),
        (Some(IntervalUnit::Week), _) => {
            let thursday = thursday();
            (thursday.clone() - year_start(&thursday)) / Constant(7) + Constant(1)
        }
        (_, "isoyear") => part(DatePart::Year, &thursday()),
        (_, "quarter" | "qtr") => (part(DatePart::Month, days) + Constant(2)) / Constant(3),
        (_, "doy") => days.clone() - year_start(days) + Constant(1),
        (_, "dow") => floor_remainder(days.clone() + Constant(4), 7),
        (_, "isodow") => days_since_monday(days) + Constant(1),
        _ => return None,
    })
}

pub(super) fn date_trunc(name: &str, value: &Typed) -> Lowered<Expr> {
    if let Some(offsets) = Offsets::of(&value.data_type)? {
        // With the instant's own offset, so that an hour that summer time repeats is two.
        let is_short =
            ["second", "minute", "hour"].iter().any(|own| name.to_lowercase().ends_with(own));
        let reading = date_trunc(name, &offsets.reading(&value.expr))?;
        return Ok(offsets
            .instant(reading, is_short.then(|| offsets.at(&value.expr)))
            .within(Range::I64));
    }
    let clock = Clock::of(&value.data_type)?;
    let is_timestamp = matches!(value.data_type, DataType::Timestamp(..));
    let value = value.expr.clone();
    let days = clock.days(value.clone());
    let down_to = |nanos: i128| match nanos * clock.per_day / DAY_NANOS {
        0 | 1 => value.clone(),
        period => value.clone() - clock.past_multiple(value.clone(), period),
    };
    let truncated = match name.to_lowercase().as_str() {
        "microsecond" => down_to(1_000),
        "millisecond" => down_to(1_000_000),
        "second" => down_to(SECOND_NANOS),
        "minute" => down_to(60 * SECOND_NANOS),
        "hour" => down_to(3600 * SECOND_NANOS),
        "day" | "dd" if is_timestamp => clock.start_of(days),
        "week" if is_timestamp => clock.start_of(days.clone() - days_since_monday(&days)),
        "month" | "mon" | "mm" if is_timestamp => {
            clock.start_of(days.clone() - part(DatePart::Day, &days) + Constant(1))
        }
        "quarter" if is_timestamp => {
            clock.start_of(month_start(floor_divide(month_of(&days), 3) * Constant(3)))
        }
        "year" | "yyyy" | "yy" if is_timestamp => clock.start_of(year_start(&days)),
        other => return refuse!("the GPU cannot truncate to '{other}'"),
    };
    Ok(truncated.within(Range::I64))
}

/// Bins on the timestamp's own clock, on which an origin without a zone lies too.
pub(super) fn date_bin(stride: Interval, origin: &Typed, value: &Typed) -> Lowered<Expr> {
    if let Some(offsets) = Offsets::of(&value.data_type)?
        && let DataType::Timestamp(_, None) = origin.data_type
    {
        let preferred = (stride.months == 0 && stride.days == 0).then(|| offsets.at(&value.expr));
        let start =
            offsets.instant(date_bin(stride, origin, &offsets.reading(&value.expr))?, preferred);
        let is_earlier = start.clone().compare(Comparison::Less, value.expr.clone());
        return Ok(start.when(is_earlier, value.expr.clone()).within(Range::I64));
    }
    let (clock, origin_clock) = (Clock::of(&value.data_type)?, Clock::of(&origin.data_type)?);
    let tick_nanos = DAY_NANOS / clock.per_day;
    let nanos = origin.known_integer().unwrap_or(0) * (DAY_NANOS / origin_clock.per_day);
    let origin = match origin.data_type {
        DataType::Timestamp(_, Some(_)) => nanos.div_euclid(tick_nanos),
        _ => nanos.div_euclid(tick_nanos) - clock.offset,
    };
    let (value, length) = (value.expr.clone(), stride.days * DAY_NANOS + stride.nanos);
    let past = |value: Expr, step| Function::FloorRemainder.of([value, integer(step)]);
    let binned = match (stride.months, length) {
        (0, 1..) if length % tick_nanos == 0 => {
            value.clone() - past(plus(value, -origin), length / tick_nanos)
        }
        (months @ 1.., 0) if origin + clock.offset == 0 => {
            let month = month_of(&clock.days(value.within(clock.known_values())));
            clock.start_of(month_start(month.clone() - past(month - Constant(1970 * 12), months)))
        }
        _ => return refuse!("the GPU bins by a fixed length of time, or by months from 1970"),
    };
    Ok(binned.within(Range::I64))
}
