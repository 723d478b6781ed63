//! Casts of dates and timestamps to timestamps.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::interval_arithmetic::Interval;

use super::moment::{Clock, Moment, of_ticks, out_of_range, ticks_of};

/// Whether a cast to a timestamp needs more than Arrow does, or changes the integers in a way that
/// DataFusion's optimizer gets wrong.
pub fn moves_ticks(from: &DataType, to: &DataType) -> bool {
    let Ok(target) = Clock::of(to) else { return false };
    match Clock::of(from) {
        Ok(source) => source.per_second != target.per_second || shifts(source, target),
        Err(_) => matches!(from, DataType::Date32 | DataType::Date64) && !target.zone.is_fixed(),
    }
}

/// Whether these are instants in a zone whose offset changes. Arrow knows no change after 2099.
pub fn has_changing_offset(data_type: &DataType) -> bool {
    Clock::of(data_type).is_ok_and(|clock| !clock.zone.is_fixed())
}

/// What their zone's clock shows at such instants. Other values stay as they are.
pub fn readings(values: &ArrayRef) -> Result<ArrayRef> {
    match values.data_type() {
        own @ DataType::Timestamp(unit, _) if has_changing_offset(own) => {
            move_ticks(values, &DataType::Timestamp(*unit, None), Misfit::Saturate)
        }
        _ => Ok(Arc::clone(values)),
    }
}

fn shifts(source: Clock, target: Clock) -> bool {
    source.is_instant != target.is_instant && !(source.zone.is_utc() && target.zone.is_utc())
}

/// An instant becomes what its own zone's clock shows, and a reading an instant in the target's zone.
/// Digits of the second that the target lacks are dropped.
pub fn move_ticks(values: &ArrayRef, to: &DataType, misfit: Misfit) -> Result<ArrayRef> {
    if matches!(values.data_type(), DataType::Date32 | DataType::Date64) {
        let midnights = cast(values, &DataType::Timestamp(TimeUnit::Millisecond, None))?;
        return move_ticks(&midnights, to, misfit);
    }
    let (source, target) = (Clock::of(values.data_type())?, Clock::of(to)?);
    let moved = |ticks| match (source.is_instant, target.is_instant) {
        (true, false) => source.reading(source.moment(ticks)),
        (false, true) => target.instant(source.moment(ticks), None),
        _ => source.moment(ticks),
    };
    let ticks = ticks_of(values)?;
    let converted: Int64Array = match misfit {
        Misfit::Null => ticks.unary_opt(|ticks| target.ticks(moved(ticks))),
        Misfit::Saturate => ticks.unary(|ticks| {
            target.wide_ticks(moved(ticks)).clamp(i64::MIN.into(), i64::MAX.into()) as i64
        }),
        Misfit::Fail | Misfit::FailIfCut => ticks.try_unary(|ticks| {
            let moment = moved(ticks);
            if misfit == Misfit::FailIfCut && !target.is_on_tick(moment.nanos) {
                return exec_err!(
                    "no type holds both a timestamp's nanoseconds and a year outside 1677 to \
                     2262. Cast it to TIMESTAMP(6)"
                );
            }
            target.ticks(moment).ok_or_else(|| out_of_range(to))
        })?,
    };
    of_ticks(&converted, to)
}

/// The timestamps of a type that a cast to another unit, or to a date, makes into `result`. The range
/// is without its upper end.
pub fn ticks_that_give(from: &DataType, result: &ScalarValue) -> Option<Interval> {
    let source = Clock::of(from).ok()?;
    let [start, end] = match result {
        ScalarValue::Date32(day) => {
            let days = [0, 1].map(|later| day.map(|day| i64::from(day) + later));
            let ends = [days[0]?, days[1]?].map(|day| source.instant(Moment::midnight(day), None));
            // Where clocks go back across midnight, a day is not in one piece.
            let offset = |at: &Moment, hours: i64| source.zone.offset_at(at.seconds + hours * 3600);
            ends.iter().all(|at| offset(at, -2) == offset(at, 2)).then_some(ends)?
        }
        _ => {
            let target = Clock::of(&result.data_type()).ok()?;
            let ticks = ticks_of(&result.to_array().ok()?).ok()?.iter().next()??;
            if shifts(source, target) || ticks == i64::MIN {
                return None;
            }
            [ticks, ticks.checked_add(1)?].map(|end| target.moment(end))
        }
    };
    let first_at = |moment: Moment| {
        let ticks = source.ticks(moment)?.checked_add((!source.is_on_tick(moment.nanos)).into())?;
        ScalarValue::try_from_array(&of_ticks(&vec![ticks].into(), from).ok()?, 0).ok()
    };
    Interval::try_new(first_at(start)?, first_at(end)?).ok()
}

/// What becomes of a value that the target type cannot hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Misfit {
    Fail,
    Null,
    /// For timestamps: the nearest that fits.
    Saturate,
    /// For timestamps: an error, also if digits of the second would be lost.
    FailIfCut,
}
