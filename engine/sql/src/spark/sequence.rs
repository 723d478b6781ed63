//! Spark's `sequence`. Each item is the start plus a multiple of the step, so months from a 31st
//! come back to the 31st. A step that leads away from the end is an error.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, ListArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Field, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
    IntervalUnit, TimeUnit,
};
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::{self as expr, Expr};
use pelton_base::machine::largest_result;

use super::dates::DAY_SECONDS;
use crate::intrinsic::Intrinsic;
use crate::time;

/// Takes a start and an end of one type, and perhaps a `BIGINT` or an interval.
pub(super) static SEQUENCE: Intrinsic = Intrinsic::new("spark_sequence", evaluate);

const CLOCK: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
const MOST_ITEMS: usize = 1 << 28;

pub(super) fn plan(all: Vec<Expr>, types: &[DataType], instant: DataType) -> Result<Expr> {
    let ([start, end] | [start, end, _]) = types else {
        return plan_err!("sequence takes a start, an end and perhaps a step");
    };
    let kind = match comparison_coercion(start, end) {
        Some(DataType::Null) => DataType::Int32,
        Some(kind) if kind.is_integer() => kind,
        Some(DataType::Date32) => DataType::Date32,
        Some(DataType::Timestamp(_, None)) => CLOCK,
        Some(DataType::Timestamp(..)) => instant,
        _ => return plan_err!("sequence takes integers, dates or timestamps"),
    };
    let arguments = all.into_iter().enumerate().map(|(at, argument)| match at {
        0 | 1 => expr::cast(argument, kind.clone()),
        _ if kind.is_integer() => expr::cast(argument, DataType::Int64),
        _ => {
            time::JUSTIFY_HOURS.call(vec![argument], DataType::Interval(IntervalUnit::MonthDayNano))
        }
    });
    Ok(SEQUENCE.call(arguments.collect(), DataType::new_list(kind.clone(), true)))
}

fn evaluate(columns: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
    let kind = columns[0].data_type();
    let (starts, ends) =
        (cast(&columns[0], &DataType::Int64)?, cast(&columns[1], &DataType::Int64)?);
    let (starts, ends) = (starts.as_primitive::<Int64Type>(), ends.as_primitive::<Int64Type>());
    let shift = time::shifter(if let DataType::Timestamp(..) = kind { kind } else { &CLOCK })?;
    // An interval holds only 292 years of nanoseconds, so those are added apart.
    let later = |start, step: IntervalMonthDayNano, count: i32| {
        let (months, days) = (step.months.checked_mul(count)?, step.days.checked_mul(count)?);
        let elapsed = i128::from(step.nanoseconds) * i128::from(count) / 1000;
        shift(start, IntervalMonthDayNano::new(months, days, 0))?
            .checked_add(elapsed.try_into().ok()?)
    };
    let nulls = columns.iter().fold(None, |all, own| NullBuffer::union(all.as_ref(), own.nulls()));
    let (mut items, mut sizes) = (Vec::new(), Vec::new());
    for row in 0..starts.len() {
        let (start, end, before) = (starts.value(row), ends.value(row), items.len());
        let direction = if start <= end { 1 } else { -1 };
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            sizes.push(0);
            continue;
        }
        if kind.is_integer() {
            let step = columns.get(2).map(|own| own.as_primitive::<Int64Type>().value(row));
            let step = i128::from(step.unwrap_or(direction.into()));
            let item = |count| (i128::from(start) + step * i128::from(count)).try_into().ok();
            extend(&mut items, start, end, step.signum(), item)?;
        } else {
            let step = match columns.get(2) {
                Some(steps) => steps.as_primitive::<IntervalMonthDayNanoType>().value(row),
                None => IntervalMonthDayNano::new(0, direction, 0),
            };
            let days = i128::from(step.months) * 28 + i128::from(step.days);
            let length =
                days * i128::from(DAY_SECONDS * 1_000_000_000) + i128::from(step.nanoseconds);
            if *kind != DataType::Date32 {
                extend(&mut items, start, end, length.signum(), |n| later(start, step, n))?;
            } else if days == 0 && length != 0 {
                return exec_err!("the step of a sequence of dates must be a day or more");
            } else {
                let day = DAY_SECONDS * 1_000_000;
                let (start, end) = (start.saturating_mul(day), end.saturating_mul(day));
                extend(&mut items, start, end, length.signum(), |n| later(start, step, n))?;
                items[before..].iter_mut().for_each(|item| *item = item.div_euclid(day));
            }
        }
        sizes.push(items.len() - before);
    }
    let items = Int64Array::from(items);
    let items = match kind {
        DataType::Date32 => Arc::new(items.unary::<_, Date32Type>(|day| day as i32)),
        _ => cast(&items, kind)?,
    };
    let field = Field::new_list_field(kind.clone(), true).into();
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::from_lengths(sizes), items, nulls)?))
}

/// `item` takes a count of steps, and gives nothing past the type's range.
fn extend(
    items: &mut Vec<i64>,
    start: i64,
    end: i64,
    direction: i128,
    item: impl Fn(i32) -> Option<i64>,
) -> Result<()> {
    if start == end {
        items.push(start);
        return Ok(());
    }
    if direction != (i128::from(end) - i128::from(start)).signum() {
        return exec_err!("the step of a sequence must lead from its start to its end");
    }
    let is_within = |item: &i64| if start < end { *item <= end } else { *item >= end };
    let most = MOST_ITEMS.min(largest_result() / (2 * size_of::<i64>()));
    items.extend(
        (0..).map_while(item).take_while(is_within).take((most + 1).saturating_sub(items.len())),
    );
    (items.len() <= most)
        .then_some(())
        .ok_or_else(|| exec_datafusion_err!("these sequences have over {most} items"))
}
