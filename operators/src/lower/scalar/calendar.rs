//! Building blocks for dates and times. A day is a number of days since 1970-01-01, and a month a
//! number of months since January of year 0.

use arrow::array::timezone::Tz;
use arrow::datatypes::DataType;
use chrono::{NaiveDate, NaiveDateTime, Offset, TimeZone};
use pelton_gpu::Range;
use pelton_gpu::ir::Expr::Constant;
use pelton_gpu::ir::{Comparison, DatePart, Expr, Function};

use crate::lower::types::{integer, per_second, times};
use crate::lower::{Lowered, refuse};

pub(super) const DAY_SECONDS: i128 = 86_400;

/// How the integers of a temporal type map to the local date and time.
pub(super) struct Clock {
    pub per_day: i128,
    /// The ticks by which the clock is ahead of UTC.
    pub offset: i128,
}

impl Clock {
    pub fn of(data_type: &DataType) -> Lowered<Self> {
        let (per_second, zone) = match data_type {
            DataType::Date32 => return Ok(Self { per_day: 1, offset: 0 }),
            DataType::Date64 => (1000, None),
            DataType::Timestamp(unit, zone) => (per_second(*unit), zone.as_deref()),
            DataType::Time32(unit) | DataType::Time64(unit) => (per_second(*unit), None),
            other => return refuse!("the GPU has no date functions for {other}"),
        };
        Ok(Self { per_day: DAY_SECONDS * per_second, offset: offset_seconds(zone)? * per_second })
    }

    pub fn days(&self, value: Expr) -> Expr {
        floor_divide(plus(value, self.offset), self.per_day)
    }

    pub fn time_of_day(&self, value: Expr) -> Expr {
        self.past_multiple(value, self.per_day)
    }

    /// How far the local time is past a multiple of `period`.
    pub fn past_multiple(&self, value: Expr, period: i128) -> Expr {
        floor_remainder(plus(value, self.offset), period)
    }

    pub fn start_of(&self, days: Expr) -> Expr {
        plus(times(days, self.per_day), -self.offset)
    }

    /// The values whose dates Arrow can work with.
    pub fn known_values(&self) -> Range {
        let Range { min, max } = known_days();
        Range::new(min * self.per_day, (max + 1) * self.per_day - 1)
    }
}

/// The days that Arrow's calendar covers.
pub(super) fn known_days() -> Range {
    let day = |date: NaiveDate| date.signed_duration_since(NaiveDate::default()).num_days().into();
    Range::new(day(NaiveDate::MIN), day(NaiveDate::MAX))
}

pub(super) fn offset_seconds(zone: Option<&str>) -> Lowered<i128> {
    let Some(name) = zone else { return Ok(0) };
    let fixed = name.starts_with(['+', '-']) || name.starts_with("Etc/") || name == "UTC";
    match name.parse::<Tz>() {
        Ok(zone) if fixed => {
            let offset = zone.offset_from_utc_datetime(&NaiveDateTime::default());
            Ok(offset.fix().local_minus_utc().into())
        }
        _ => refuse!("the time zone {name} is not a fixed offset"),
    }
}

pub(super) fn plus(value: Expr, amount: i128) -> Expr {
    if amount == 0 { value } else { value + integer(amount) }
}

pub(super) fn floor_divide(value: Expr, divisor: i128) -> Expr {
    if divisor == 1 { value } else { Function::FloorDivide.of([value, Constant(divisor)]) }
}

pub(super) fn floor_remainder(value: Expr, divisor: i128) -> Expr {
    Function::FloorRemainder.of([value, Constant(divisor)])
}

pub(super) fn part(part: DatePart, days: &Expr) -> Expr {
    Function::DatePart(part).of([days.clone()])
}

pub(super) fn month_of(days: &Expr) -> Expr {
    part(DatePart::Year, days) * Constant(12) + part(DatePart::Month, days) - Constant(1)
}

pub(super) fn month_start(month: Expr) -> Expr {
    Function::MonthStart.of([month])
}

pub(super) fn year_start(days: &Expr) -> Expr {
    month_start(part(DatePart::Year, days) * Constant(12))
}

pub(super) fn days_since_monday(days: &Expr) -> Expr {
    floor_remainder(days.clone() + Constant(3), 7)
}

/// The same day of another month, or that month's last.
pub(super) fn add_months(days: &Expr, months: i128) -> Expr {
    let month = plus(month_of(days), months);
    let last = month_start(month.clone() + Constant(1)) - Constant(1);
    let same = month_start(month) + part(DatePart::Day, days) - Constant(1);
    last.clone().when(same.clone().compare(Comparison::Greater, last), same)
}
