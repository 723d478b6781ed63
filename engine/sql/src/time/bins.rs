//! `date_trunc` and `date_bin` of timestamps, on the clock of their zone and for any year.

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType};
use chrono::NaiveDate;
use datafusion::common::{Result, exec_err};

use crate::calendar::intervals::INTERVAL;
use crate::calendar::moment::{Clock, DAY_NANOS, Moment, SECOND_NANOS, map_moments, ticks_of};
use crate::intrinsic::Intrinsic;

/// Takes the name of a unit and a timestamp.
pub(super) static TRUNCATE: Intrinsic = Intrinsic::new("truncate_time", truncate).with_constants(1);

/// Takes a stride, an origin, and a timestamp. An origin without a zone lies on the timestamp's clock.
pub(super) static BIN: Intrinsic = Intrinsic::new("bin_time", bin).with_constants(2);

fn truncate(arguments: &[ArrayRef], result: &DataType) -> Result<ArrayRef> {
    let (unit, values) = (cast(&arguments[0], &DataType::Utf8)?, &arguments[1]);
    let Some(Some(unit)) = unit.as_string::<i32>().iter().next() else {
        return Ok(new_null_array(result, values.len()));
    };
    let to_nanos = |step: i64| {
        map_moments(values, |_, at| Some(Moment { nanos: at.nanos - at.nanos % step, ..at }))
    };
    // With the instant's own offset, so that an hour that summer time repeats is two.
    let to_seconds = |step: i64| {
        map_moments(values, |clock, at| {
            let offset = clock.zone.offset_at(at.seconds);
            let seconds = (at.seconds.checked_add(offset)?).div_euclid(step).checked_mul(step)?;
            Some(clock.instant(Moment { seconds, nanos: 0 }, Some(offset)))
        })
    };
    let to_day = |first_day: &dyn Fn(Moment) -> Option<Moment>| {
        map_moments(values, |clock, at| Some(clock.instant(first_day(clock.reading(at))?, None)))
    };
    let to_months = |step: i32| {
        to_day(&|reading| {
            let month = reading.months()?.div_euclid(step) * step;
            let date =
                NaiveDate::from_ymd_opt(month.div_euclid(12), month.rem_euclid(12) as u32 + 1, 1);
            date.map(Moment::of_date)
        })
    };
    match unit.to_lowercase().as_str() {
        "microsecond" => to_nanos(1_000),
        "millisecond" => to_nanos(1_000_000),
        "second" => to_nanos(SECOND_NANOS),
        "minute" => to_seconds(60),
        "hour" => to_seconds(3600),
        "day" | "dd" => to_day(&|reading| Some(Moment::midnight(reading.days()))),
        // 1970 began on a Thursday.
        "week" => to_day(&|at| Some(Moment::midnight(at.days() - (at.days() + 3).rem_euclid(7)))),
        "month" | "mon" | "mm" => to_months(1),
        "quarter" => to_months(3),
        "year" | "yyyy" | "yy" => to_months(12),
        _ => exec_err!(
            "date_trunc has no unit '{unit}'. Use year, quarter, month, week, day, hour, minute, \
             second, millisecond or microsecond"
        ),
    }
}

fn bin(arguments: &[ArrayRef], result: &DataType) -> Result<ArrayRef> {
    let (stride, origin, values) = (cast(&arguments[0], &INTERVAL)?, &arguments[1], &arguments[2]);
    if stride.is_null(0) || origin.is_null(0) {
        return Ok(new_null_array(result, values.len()));
    }
    let IntervalMonthDayNano { months, days, nanoseconds } =
        stride.as_primitive::<IntervalMonthDayNanoType>().value(0);
    let (clock, origin_clock) = (Clock::of(result)?, Clock::of(origin.data_type())?);
    let origin = origin_clock.moment(ticks_of(origin)?.value(0));
    let length = i128::from(days) * i128::from(DAY_NANOS) + i128::from(nanoseconds);
    let step = length / i128::from(SECOND_NANOS / clock.per_second);
    let is_valid = match months {
        0 => step > 0 && clock.is_on_tick(nanoseconds),
        _ => months > 0 && length == 0,
    };
    if !is_valid {
        return exec_err!("date_bin needs a positive stride: of months, or else of days and time");
    }
    let start_of_bin = |at: Moment, origin: Moment| match months {
        0 => {
            let past = (clock.wide_ticks(at) - clock.wide_ticks(origin)).rem_euclid(step);
            Some(clock.moment((clock.wide_ticks(at) - past).try_into().ok()?))
        }
        _ => {
            let whole = (at.months()? - origin.months()?).div_euclid(months) * months;
            let start = origin.plus_months(whole)?;
            if start <= at { Some(start) } else { origin.plus_months(whole.checked_sub(months)?) }
        }
    };
    if origin_clock.is_instant && months == 0 && days == 0 {
        return map_moments(values, |_, at| start_of_bin(at, origin));
    }
    let origin = if origin_clock.is_instant { clock.reading(origin) } else { origin };
    map_moments(values, |clock, at| {
        let offset = (months == 0 && days == 0).then(|| clock.zone.offset_at(at.seconds));
        Some(clock.instant(start_of_bin(clock.reading(at), origin)?, offset).min(at))
    })
}
