//! A point in time in a form that holds the timestamps of every unit, and arrays of them.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use chrono::{Datelike, Months, NaiveDate};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};

use pelton_base::zone::DAY_SECONDS;
use pelton_base::zone::Zone;

pub const SECOND_NANOS: i64 = 1_000_000_000;
pub const DAY_NANOS: i64 = DAY_SECONDS * SECOND_NANOS;

pub fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => SECOND_NANOS,
    }
}

/// The time since 1970 began: in UTC for an instant, and on its own clock for a reading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub seconds: i64,
    /// Less than a second, and not negative.
    pub nanos: i64,
}

impl Moment {
    pub fn midnight(days: i64) -> Self {
        Self { seconds: days * DAY_SECONDS, nanos: 0 }
    }

    pub fn of_date(date: NaiveDate) -> Self {
        Self::midnight(date.to_epoch_days().into())
    }

    pub fn days(self) -> i64 {
        self.seconds.div_euclid(DAY_SECONDS)
    }

    pub fn date(self) -> Option<NaiveDate> {
        NaiveDate::from_epoch_days(self.days().try_into().ok()?)
    }

    /// The months since the year 0 began.
    pub fn months(self) -> Option<i32> {
        self.date().map(|date| date.year() * 12 + date.month0() as i32)
    }

    pub fn plus_seconds(self, seconds: i64) -> Self {
        Self { seconds: self.seconds.saturating_add(seconds), ..self }
    }

    pub fn plus_nanos(self, nanos: i64) -> Self {
        let sum = self.nanos + nanos.rem_euclid(SECOND_NANOS);
        let seconds = nanos.div_euclid(SECOND_NANOS) + sum / SECOND_NANOS;
        Self { nanos: sum % SECOND_NANOS, ..self }.plus_seconds(seconds)
    }

    /// The same time on the same day of another month, or on that month's last day.
    pub fn plus_months(self, months: i32) -> Option<Self> {
        let distance = Months::new(months.unsigned_abs());
        let date = match months {
            0 => return Some(self),
            1.. => self.date()?.checked_add_months(distance)?,
            _ => self.date()?.checked_sub_months(distance)?,
        };
        Some(self.plus_seconds((i64::from(date.to_epoch_days()) - self.days()) * DAY_SECONDS))
    }
}

/// How the integers of a timestamp type count time.
#[derive(Clone, Copy)]
pub struct Clock {
    pub per_second: i64,
    tick_nanos: i64,
    pub zone: Zone,
    pub is_instant: bool,
}

impl Clock {
    pub fn of(data_type: &DataType) -> Result<Self> {
        let DataType::Timestamp(unit, zone) = data_type else {
            return exec_err!("{data_type} is no timestamp");
        };
        Ok(Self {
            per_second: per_second(*unit),
            tick_nanos: SECOND_NANOS / per_second(*unit),
            zone: Zone::of(zone.as_deref())?,
            is_instant: zone.is_some(),
        })
    }

    pub fn moment(self, ticks: i64) -> Moment {
        let nanos = ticks.rem_euclid(self.per_second) * self.tick_nanos;
        Moment { seconds: ticks.div_euclid(self.per_second), nanos }
    }

    /// The last tick at or before a moment. It may not fit in a timestamp.
    pub fn wide_ticks(self, moment: Moment) -> i128 {
        i128::from(moment.seconds) * i128::from(self.per_second)
            + i128::from(moment.nanos / self.tick_nanos)
    }

    pub fn ticks(self, moment: Moment) -> Option<i64> {
        self.wide_ticks(moment).try_into().ok()
    }

    pub fn is_on_tick(self, nanos: i64) -> bool {
        nanos % self.tick_nanos == 0
    }

    /// What the zone's clock shows at an instant.
    pub fn reading(self, instant: Moment) -> Moment {
        instant.plus_seconds(self.zone.offset_at(instant.seconds))
    }

    /// The instant at which the zone's clock shows a reading. See [`Zone::offset_for`].
    pub fn instant(self, reading: Moment, preferred_offset: Option<i64>) -> Moment {
        reading.plus_seconds(-self.zone.offset_for(reading.seconds, preferred_offset))
    }
}

/// The integers behind timestamps or durations.
pub fn ticks_of(values: &dyn Array) -> Result<Int64Array> {
    Ok(cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

/// The inverse of [`ticks_of`].
pub fn of_ticks(ticks: &Int64Array, data_type: &DataType) -> Result<ArrayRef> {
    Ok(cast(ticks, data_type)?)
}

/// Applies a function to each timestamp. It gives `None` for a result that is out of range.
pub fn map_moments(
    values: &dyn Array,
    function: impl Fn(Clock, Moment) -> Option<Moment>,
) -> Result<ArrayRef> {
    let (data_type, clock) = (values.data_type(), Clock::of(values.data_type())?);
    let mapped = ticks_of(values)?.try_unary(|ticks| {
        let moment = function(clock, clock.moment(ticks));
        moment.and_then(|moment| clock.ticks(moment)).ok_or_else(|| out_of_range(data_type))
    })?;
    of_ticks(&mapped, data_type)
}

pub fn out_of_range(data_type: &DataType) -> DataFusionError {
    match data_type {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => exec_datafusion_err!(
            "overflow: nanoseconds hold only the years 1677 to 2262. Cast to TIMESTAMP(6)"
        ),
        _ => exec_datafusion_err!("overflow: a result is out of the range of {data_type}"),
    }
}
