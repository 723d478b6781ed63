//! `date_part` and `extract`, where DataFusion's would be wrong.

use arrow::compute::kernels::cast_utils::IntervalUnit;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, ScalarUDF, cast, lit};

use super::elapsed;
use crate::calendar::intervals::INTERVAL;
use crate::calendar::moment::{Clock, SECOND_NANOS};
use crate::calendar::ticks::has_changing_offset;
use crate::calendar::types::CLOCK_READING;
use crate::casts;

/// What must stand for a call of `stock`, if anything must.
pub(super) fn date_part(
    stock: &ScalarUDF,
    unit: &Expr,
    value: &Expr,
    kind: &DataType,
    result: DataType,
) -> Option<Expr> {
    let name = unit.as_literal()?.try_as_str()??.trim_matches(['\'', '"']);
    let part_of = |value| stock.call(vec![unit.clone(), value]);
    let seconds_in = |nanos: i64| elapsed::SECONDS_IN.call(vec![lit(nanos), value.clone()], result);
    let is_length = matches!(kind, DataType::Interval(_) | DataType::Duration(_));
    Some(match name.parse().ok() {
        Some(IntervalUnit::Millisecond) if is_length => seconds_in(1_000_000),
        Some(IntervalUnit::Microsecond) if is_length => seconds_in(1_000),
        Some(IntervalUnit::Nanosecond) if is_length => seconds_in(1),
        // Of a duration, DataFusion gives the whole length in each unit.
        _ if matches!(kind, DataType::Duration(_)) => {
            part_of(elapsed::JUSTIFY_HOURS.call(vec![value.clone()], INTERVAL))
        }
        // The optimizer compares with a year's first instant, which the type may not have.
        Some(IntervalUnit::Year) => {
            let clock = Clock::of(kind).ok()?;
            let has_every_year = clock.zone.is_fixed() && clock.per_second < SECOND_NANOS;
            let date = match clock.zone.is_fixed() {
                true => cast(value.clone(), DataType::Date32),
                false => casts::CHECKED.call(vec![value.clone()], DataType::Date32),
            };
            (!has_every_year).then(|| part_of(date))?
        }
        Some(IntervalUnit::Nanosecond) => return None,
        _ if has_changing_offset(kind) && !name.eq_ignore_ascii_case("epoch") => {
            part_of(casts::CHECKED.call(vec![value.clone()], CLOCK_READING))
        }
        _ => return None,
    })
}
