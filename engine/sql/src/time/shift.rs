//! Moves timestamps by an interval, or by a zone's offset.

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType};
use datafusion::common::Result;

use crate::calendar::intervals::INTERVAL;
use crate::calendar::moment::{Clock, Moment, of_ticks, out_of_range, ticks_of};
use crate::calendar::zone_names::zone_named;
use crate::intrinsic::Intrinsic;
use pelton_base::zone::{DAY_SECONDS, Zone};

/// Adds an interval to a timestamp.
pub(super) static SHIFT: Intrinsic = Intrinsic::new("shift_time", |arguments, result| {
    let intervals = cast(&arguments[1], &INTERVAL)?;
    let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>();
    pairwise(&arguments[0], intervals, result, |clock, moment, interval| {
        Ok(shifted(clock, moment, interval))
    })
});

/// Spark's `from_utc_timestamp`: the instant at which UTC's clock shows what the zone's does now.
pub(super) static FROM_UTC: Intrinsic = Intrinsic::new("shift_from_utc", |arguments, result| {
    by_offset(arguments, result, |zone, seconds| zone.offset_at(seconds))
});

/// Its inverse, `to_utc_timestamp`.
pub(super) static TO_UTC: Intrinsic = Intrinsic::new("shift_to_utc", |arguments, result| {
    by_offset(arguments, result, |zone, seconds| -zone.offset_for(seconds, None))
});

/// Months and then days are added on the zone's clock, and the rest as elapsed time.
pub(super) fn shifted(clock: Clock, from: Moment, by: IntervalMonthDayNano) -> Option<Moment> {
    let mut moment = from;
    if by.months != 0 || by.days != 0 {
        let offset = clock.zone.offset_at(from.seconds);
        let reading = from.plus_seconds(offset).plus_months(by.months)?;
        moment =
            clock.instant(reading.plus_seconds(i64::from(by.days) * DAY_SECONDS), Some(offset));
    }
    Some(moment.plus_nanos(by.nanoseconds)).filter(|moment| moment.date().is_some())
}

/// Adds an interval to the ticks of a timestamp of this type.
pub fn shifter(
    kind: &DataType,
) -> Result<impl Fn(i64, IntervalMonthDayNano) -> Option<i64> + use<>> {
    let clock = Clock::of(kind)?;
    Ok(move |ticks, by| clock.ticks(shifted(clock, clock.moment(ticks), by)?))
}

fn by_offset(
    arguments: &[ArrayRef],
    result: &DataType,
    distance: fn(Zone, i64) -> i64,
) -> Result<ArrayRef> {
    let names = cast(&arguments[1], &DataType::Utf8View)?;
    let mut last = None;
    pairwise(&arguments[0], names.as_string_view(), result, |_, moment, name| {
        let zone = match last {
            Some((known, zone)) if known == name => zone,
            _ => last.insert((name, zone_named(name)?)).1,
        };
        Ok(Some(moment.plus_seconds(distance(zone, moment.seconds))))
    })
}

fn pairwise<T>(
    timestamps: &ArrayRef,
    others: impl IntoIterator<Item = Option<T>>,
    result: &DataType,
    mut function: impl FnMut(Clock, Moment, T) -> Result<Option<Moment>>,
) -> Result<ArrayRef> {
    let (clock, ticks) = (Clock::of(result)?, ticks_of(timestamps)?);
    let moved = ticks.iter().zip(others).map(|pair| {
        let (Some(ticks), Some(other)) = pair else { return Ok(None) };
        let moved = function(clock, clock.moment(ticks), other)?;
        moved.and_then(|moved| clock.ticks(moved)).map(Some).ok_or_else(|| out_of_range(result))
    });
    of_ticks(&moved.collect::<Result<Int64Array>>()?, result)
}
