//! Spark's functions of timestamps and intervals that nothing else has.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, ListArray, StringArray};
use arrow::datatypes::{DataType, Int64Type};
use chrono::{Datelike, NaiveDate};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use pelton_base::zone::DAY_SECONDS;

use super::patterns::Pattern;
use super::plain::{Row, by_rows, unless_lenient};
use crate::calendar::interval_text::{Unit, of_count};
use crate::calendar::intervals::Parts;
use crate::calendar::moment::{Clock, Moment, of_ticks, out_of_range};
use crate::calendar::types::CLOCK_READING;
use crate::calendar::zone_names::zone_named;
use crate::intrinsic::Intrinsic;

/// Takes a timestamp and a pattern.
pub(super) static FORMAT: Intrinsic = Intrinsic::new("spark_format_time", |all, _| {
    let (clock, mut known) = (Clock::of(all[0].data_type())?, None);
    by_rows::<StringArray, _>(all, |row| {
        let (ticks, pattern) = (row.long(0)?, remembered(&mut known, row.text(1)?, Pattern::of));
        Some(pattern.and_then(|own| own.write(clock, clock.moment(ticks))))
    })
});

/// Takes text, a pattern, and whether a failure is a null.
pub(super) static PARSE: Intrinsic = Intrinsic::new("spark_parse_time", |all, kind| {
    let mut known = None;
    timestamps(all, kind, |row, clock| {
        let (text, written) = (row.text(0)?, row.text(1)?);
        let moment = match remembered(&mut known, written, |own| Pattern::of(own)?.for_reading()) {
            Ok(pattern) => pattern.read(text, clock).filter(|own| clock.ticks(*own).is_some()),
            Err(error) => return Some(Err(error)),
        };
        unless_lenient(
            moment.ok_or_else(|| {
                exec_datafusion_err!("'{text}' does not fit the pattern '{written}'")
            }),
            row.flag(2)?,
        )
    })
})
.making_nulls();

/// Takes a year, a month, a day, an hour, a minute, the seconds as text, and whether a failure is a null.
pub(super) static MAKE: Intrinsic = Intrinsic::new("spark_make_time", |all, kind| {
    timestamps(all, kind, |row, _| {
        let (year, month, day, hour, minute) =
            (row.long(0)?, row.long(1)?, row.long(2)?, row.long(3)?, row.long(4)?);
        let seconds = row.text(5)?;
        let make = || {
            let date = NaiveDate::from_ymd_opt(
                year.try_into().ok()?,
                month.try_into().ok()?,
                day.try_into().ok()?,
            )?;
            let nanos = of_count(seconds, Unit::Second)?
                .nanos
                .try_into()
                .ok()
                .filter(|own| (0..=60_000_000_000).contains(own))?;
            let is_valid = (0..24).contains(&hour) && (0..60).contains(&minute);
            is_valid.then(|| {
                Moment::of_date(date).plus_seconds(hour * 3600 + minute * 60).plus_nanos(nanos)
            })
        };
        let invalid = || {
            exec_datafusion_err!("{year}-{month}-{day} {hour}:{minute}:{seconds} is no valid time")
        };
        unless_lenient(make().ok_or_else(invalid), row.flag(6)?)
    })
})
.making_nulls();

/// The instant at which a zone's clock shows a time.
pub(super) static IN_ZONE: Intrinsic = Intrinsic::new("spark_in_zone", |all, kind| {
    timestamps(all, kind, |row, clock| {
        let (reading, zone) = (clock.moment(row.long(0)?), zone_named(row.text(1)?));
        Some(zone.map(|zone| reading.plus_seconds(-zone.offset_for(reading.seconds, None))))
    })
});

/// What a zone's clock shows at an instant.
pub(super) static ON_CLOCK: Intrinsic = Intrinsic::new("spark_on_clock", |all, kind| {
    timestamps(all, kind, |row, clock| {
        let (instant, zone) = (clock.moment(row.long(0)?), zone_named(row.text(1)?));
        Some(zone.map(|zone| instant.plus_seconds(zone.offset_at(instant.seconds))))
    })
});

/// `timestampdiff`, of two readings of a clock.
pub(super) static UNITS_BETWEEN: Intrinsic = Intrinsic::new("spark_units_between", |all, _| {
    let clock = Clock::of(&CLOCK_READING)?;
    by_rows::<Int64Array, _>(all, |row| {
        let (unit, start, end) = (length_of(row.text(0)?), row.long(1)?, row.long(2)?);
        let (first, last) = (clock.moment(start), clock.moment(end));
        let in_month =
            |own: Moment| Some((own.date()?.day(), own.seconds.rem_euclid(DAY_SECONDS), own.nanos));
        let months = i64::from(last.months()? - first.months()?);
        let is_short = in_month(last)?.cmp(&in_month(first)?) == 0.cmp(&months) && months != 0;
        Some(unit.map(|unit| match unit.months {
            0 => ((i128::from(end) - i128::from(start)) * 1000 / unit.length()) as i64,
            each => (months - i64::from(is_short) * months.signum()) / each as i64,
        }))
    })
});

/// Takes two instants, and whether to round. A part of a month counts in months of 31 days.
pub(super) static MONTHS_BETWEEN: Intrinsic = Intrinsic::new("spark_months_between", |all, _| {
    let clock = Clock::of(all[0].data_type())?;
    by_rows::<Float64Array, _>(all, |row| {
        let parts = |at| {
            let instant = clock.moment(row.long(at)?);
            let (reading, date) = (clock.reading(instant), clock.reading(instant).date()?);
            let time =
                instant.seconds - clock.instant(Moment::midnight(reading.days()), None).seconds;
            Some((reading.months()?, i64::from(date.day()), date.succ_opt()?.day() == 1, time))
        };
        let (a, b) = (parts(0)?, parts(1)?);
        let seconds =
            if a.1 == b.1 || (a.2 && b.2) { 0 } else { (a.1 - b.1) * DAY_SECONDS + a.3 - b.3 };
        let months = f64::from(a.0 - b.0) + seconds as f64 / (31 * DAY_SECONDS) as f64;
        Some(Ok(if row.flag(2)? { (months * 1e8 + 0.5).floor() / 1e8 } else { months }))
    })
});

/// Takes microseconds since 1970, and the length, the step and the offset of windows. Gives the starts
/// of those that hold the time.
pub(super) static WINDOW_STARTS: Intrinsic = Intrinsic::new("spark_window_starts", |all, _| {
    let starts = |row: Row| {
        let (time, length, step, offset) = (row.long(0)?, row.long(1)?, row.long(2)?, row.long(3)?);
        let last = time.checked_sub(time.checked_sub(offset)?.rem_euclid(step))?;
        let all = std::iter::successors(Some(last), move |own| own.checked_sub(step));
        Some(all.take_while(move |own| time - own < length).map(Some))
    };
    Ok(Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(
        (0..all[0].len()).map(|at| starts(Row(all, at))),
    )))
});

/// One of a unit of `timestampadd` and `timestampdiff`.
pub(super) fn length_of(unit: &str) -> Result<Parts> {
    match (unit.to_lowercase().as_str(), Unit::named(unit)) {
        (_, Some(own)) => Ok(own.one()),
        ("quarter", _) => Ok(Unit::Month.one().times(3)),
        ("dayofyear", _) => Ok(Unit::Day.one()),
        _ => exec_err!("'{unit}' is no unit of time"),
    }
}

/// Most calls have one pattern for all rows.
fn remembered<'a, 'b>(
    known: &'a mut Option<(&'b str, Pattern)>,
    written: &'b str,
    make: impl FnOnce(&str) -> Result<Pattern>,
) -> Result<&'a Pattern> {
    let own = match known.take() {
        Some(own) if own.0 == written => own,
        _ => (written, make(written)?),
    };
    Ok(&known.insert(own).1)
}

fn timestamps<'a>(
    columns: &'a [ArrayRef],
    kind: &DataType,
    mut compute: impl FnMut(Row<'a>, Clock) -> Option<Result<Moment>>,
) -> Result<ArrayRef> {
    let clock = Clock::of(kind)?;
    let ticks = (0..columns[0].len()).map(|at| {
        let moment = compute(Row(columns, at), clock).transpose()?;
        moment.map(|own| clock.ticks(own).ok_or_else(|| out_of_range(kind))).transpose()
    });
    of_ticks(&ticks.collect::<Result<Int64Array>>()?, kind)
}
