//! Spark's intervals, which are of months or else of days and time: casts to them, and their multiples.

use arrow::array::{AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::rounding::{cut, half_up};
use crate::calendar::interval_text::{Unit, of_count, of_range, of_words};
use crate::calendar::intervals::{DAY, INTERVAL, Parts, intervals, parts_of};
use crate::calendar::moment::out_of_range;
use crate::intrinsic::Intrinsic;

/// Takes the units, such as `DAY TO SECOND`, whether the value was a number, and its text.
pub(super) static CAST: Intrinsic = Intrinsic::new("spark_interval", |all, _| {
    let (units, is_number) = (all[0].as_string::<i32>().value(0), all[1].as_boolean().value(0));
    let texts: &StringArray = all[2].as_string();
    let value = |text| {
        of_text(text, units, is_number)
            .ok_or_else(|| exec_datafusion_err!("cannot cast '{text}' to INTERVAL {units}"))
    };
    let values =
        texts.iter().map(|text| text.map(value).transpose()).collect::<Result<Vec<_>>>()?;
    intervals(values.into_iter().map(|own| own.map(Parts::fitted)))
})
.with_constants(2);

/// Takes whether to divide, an interval and a number. Months stay whole, and a day is 24 hours.
pub(super) static SCALE: Intrinsic = Intrinsic::new("spark_scale_interval", |all, _| {
    let (divides, numbers) = (all[0].as_boolean().value(0), cast(&all[2], &DataType::Float64)?);
    let scaled =
        parts_of(&all[1])?.into_iter().zip(numbers.as_primitive::<Float64Type>()).map(|pair| {
            let (Some(parts), Some(number)) = pair else { return Ok(None) };
            let scale = |size: i128| match number as i128 {
                _ if divides && number == 0.0 => exec_err!("division by zero"),
                whole if whole as f64 == number && divides => Ok((2 * size.abs() + whole.abs())
                    / (2 * whole.abs())
                    * size.signum()
                    * whole.signum()),
                whole if whole as f64 == number => Ok(size.saturating_mul(whole)),
                _ if number.is_nan() || (number.is_infinite() && !divides) => {
                    Err(out_of_range(&INTERVAL))
                }
                _ => {
                    Ok((if divides { size as f64 / number } else { size as f64 * number }).round()
                        as i128)
                }
            };
            let micros = i64::try_from(scale(Parts { months: 0, ..parts }.length() / 1000)?)
                .map_err(|_| out_of_range(&INTERVAL))?;
            let nanos = i128::from(micros) * 1000;
            Ok(Some(Parts { months: scale(parts.months)?, days: nanos / DAY, nanos: nanos % DAY }))
        });
    intervals(scaled.collect::<Result<Vec<_>>>()?.into_iter())
})
.with_constants(1);

/// Null where Spark's count of microseconds would overflow.
pub(super) static UNLESS_TOO_LONG: Intrinsic =
    Intrinsic::new("spark_interval_in_range", |all, _| {
        let fits = |own: &Parts| i64::try_from(Parts { months: 0, ..*own }.length() / 1000).is_ok();
        intervals(parts_of(&all[0])?.into_iter().map(|own| own.filter(fits)))
    })
    .making_nulls();

/// Pelton's average takes a month for 30 days, and Spark's keeps it a month.
pub static WITHOUT_MONTHS: Intrinsic = Intrinsic::new("spark_without_months", |all, _| {
    match parts_of(&all[0])?.iter().flatten().any(|own| own.months != 0) {
        true => exec_err!("an average of intervals of months is not supported in Spark's dialect"),
        false => Ok(all[0].clone()),
    }
});

fn of_text(text: &str, units: &str, is_number: bool) -> Option<Parts> {
    let Some((first, last)) = units
        .split(' ')
        .next()
        .and_then(Unit::named)
        .zip(units.rsplit(' ').next().and_then(Unit::named))
    else {
        return of_words(text).filter(|_| !is_number);
    };
    if is_number {
        let count = match last {
            Unit::Second => half_up(text, 6),
            Unit::Year | Unit::Month => half_up(text, 0),
            _ => cut(text),
        };
        return of_count(&count, last);
    }
    // The text can be a whole literal.
    match text.split('\'').collect::<Vec<_>>()[..] {
        [start, value, end] if end.trim().eq_ignore_ascii_case(units) => {
            let sign = start.trim().to_lowercase().strip_prefix("interval")?.trim().to_owned();
            of_range(value, first, last).map(|own| own.times(if sign == "-" { -1 } else { 1 }))
        }
        _ => of_range(text, first, last),
    }
}
