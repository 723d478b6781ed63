//! Intervals and durations as months, days and nanoseconds, with room for any of them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, IntervalMonthDayNanoArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit};
use datafusion::common::Result;

use super::moment::{DAY_NANOS, SECOND_NANOS, out_of_range, per_second, ticks_of};

pub const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
pub const DAY: i128 = DAY_NANOS as i128;
pub const MONTH: i128 = 30 * DAY;

/// An interval with room for any duration.
#[derive(Clone, Copy)]
pub struct Parts {
    pub months: i128,
    pub days: i128,
    pub nanos: i128,
}

impl Parts {
    pub fn length(self) -> i128 {
        self.months * MONTH + self.days * DAY + self.nanos
    }

    pub fn times(self, factor: i64) -> Self {
        let [months, days, nanos] =
            [self.months, self.days, self.nanos].map(|part| part.saturating_mul(factor.into()));
        Self { months, days, nanos }
    }

    /// A fraction of a month becomes days, and one of a day whole microseconds.
    pub fn scaled(self, scale: impl Fn(f64) -> f64) -> Self {
        let months = scale(self.months as f64);
        let days = scale(self.days as f64) + (months.fract() * 30e9).round() / 1e9;
        let spilled = (days.fract() * (DAY / 1000) as f64).round() * 1000.0;
        let nanos = (scale(self.nanos as f64) + spilled).round();
        Self { months: months as i128, days: days as i128, nanos: nanos as i128 }
    }
}

pub fn parts_of(values: &dyn Array) -> Result<Vec<Option<Parts>>> {
    if let DataType::Duration(unit) = values.data_type() {
        let tick = i128::from(SECOND_NANOS / per_second(*unit));
        let parts = |ticks: i64| Parts { months: 0, days: 0, nanos: i128::from(ticks) * tick };
        return Ok(ticks_of(values)?.iter().map(|ticks| ticks.map(parts)).collect());
    }
    let parts = |own: IntervalMonthDayNano| Parts {
        months: own.months.into(),
        days: own.days.into(),
        nanos: own.nanoseconds.into(),
    };
    let values = cast(values, &INTERVAL)?;
    Ok(values.as_primitive::<IntervalMonthDayNanoType>().iter().map(|own| own.map(parts)).collect())
}

pub fn intervals(all: impl Iterator<Item = Option<Parts>>) -> Result<ArrayRef> {
    let fit = |Parts { months, days, nanos }| match (
        months.try_into(),
        days.try_into(),
        nanos.try_into(),
    ) {
        (Ok(months), Ok(days), Ok(nanos)) => Ok(IntervalMonthDayNano::new(months, days, nanos)),
        _ => Err(out_of_range(&INTERVAL)),
    };
    let fitted = all.map(|parts| parts.map(fit).transpose());
    Ok(Arc::new(fitted.collect::<Result<IntervalMonthDayNanoArray>>()?))
}

/// Durations as intervals. One of centuries, whose nanoseconds no interval holds, gets days.
pub fn intervals_of(durations: &dyn Array) -> Result<ArrayRef> {
    intervals(parts_of(durations)?.into_iter().map(|parts| {
        let nanos = parts?.nanos;
        let days = if i64::try_from(nanos).is_ok() { 0 } else { nanos / DAY };
        Some(Parts { months: 0, days, nanos: nanos - days * DAY })
    }))
}
