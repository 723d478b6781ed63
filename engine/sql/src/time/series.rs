//! `generate_series` and `range`, as tables and as lists, for timestamps of any year and zone.

use std::sync::Arc;

use arrow::array::{
    ArrayBuilder, ArrayRef, AsArray, Int64Array, Int64Builder, ListBuilder, RecordBatch,
};
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType};
use datafusion::catalog::{TableFunction, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::datasource::{MemTable, ViewTable, provider_as_source};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, cast, col, lit};
use pelton_base::machine::largest_result;

use super::shift::shifted;
use super::unify::common_type;
use crate::calendar::intervals::INTERVAL;
use crate::calendar::moment::{Clock, DAY_NANOS, SECOND_NANOS, of_ticks, ticks_of};
use crate::calendar::ticks::{Misfit, move_ticks};
use crate::calendar::types::CLOCK_READING;
use crate::intrinsic::Intrinsic;

const COLUMN: &str = "value";
/// The most values in the lists of one batch of rows.
const MOST_LISTED: usize = 1 << 28;

pub fn install(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    super::formats::replace(builder.scalar_functions().get_or_insert_default());
    let functions = builder.table_functions().get_or_insert_default();
    for (name, includes_end) in [("generate_series", true), ("range", false)] {
        if let Some(function) = functions.get_mut(name) {
            let series = Series { of_integers: Arc::clone(function), includes_end };
            *function = Arc::new(TableFunction::new(name.into(), Arc::new(series)));
        }
    }
    builder
}

#[derive(Debug)]
struct Series {
    of_integers: Arc<TableFunction>,
    includes_end: bool,
}

impl TableFunctionImpl for Series {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let values: Option<Vec<_>> = args.exprs().iter().map(Expr::as_literal).collect();
        let Some(&[start, end, ScalarValue::IntervalMonthDayNano(step)]) = values.as_deref() else {
            return self.of_integers.create_table_provider_with_args(args);
        };
        let ends = [start.data_type(), end.data_type(), CLOCK_READING];
        let Some(kind) = common_type(&ends).filter(|_| !ends.iter().any(DataType::is_string))
        else {
            return plan_err!("a series by an interval must run between dates or timestamps");
        };
        let ticks = |end: &ScalarValue| -> Result<Option<i64>> {
            match end.is_null() {
                true => Ok(None),
                false => Ok(Some(
                    ticks_of(&move_ticks(&end.to_array()?, &kind, Misfit::Fail)?)?.value(0),
                )),
            }
        };
        let (Some(start), Some(end), Some(step)) = (ticks(start)?, ticks(end)?, *step) else {
            return table_of(Vec::new(), &kind);
        };
        let clock = Clock::of(&kind)?;
        check_step(step, clock)?;
        let Some(stride) = stride_in_ticks(step, clock) else {
            return table_of(steps(clock, [start, end], step, self.includes_end).collect(), &kind);
        };
        let integers = [start, end, stride].map(lit);
        let integers = TableFunctionArgs::new(&integers, args.session());
        let integers = self.of_integers.create_table_provider_with_args(integers)?;
        let plan = LogicalPlanBuilder::scan("series", provider_as_source(integers), None)?
            .project([cast(col(COLUMN), kind).alias(COLUMN)])?;
        Ok(Arc::new(ViewTable::new(plan.build()?, None)))
    }
}

/// The signs of a step's parts.
fn directions(step: IntervalMonthDayNano) -> [i64; 3] {
    [step.months.into(), step.days.into(), step.nanoseconds].map(i64::signum)
}

fn check_step(step: IntervalMonthDayNano, clock: Clock) -> Result<()> {
    let [back, forth] = [-1, 1].map(|sign| directions(step).contains(&sign));
    match back != forth && clock.is_on_tick(step.nanoseconds) {
        true => Ok(()),
        false => plan_err!("the step of a series must go one way, by a microsecond or more"),
    }
}

/// Each value is a step after the one before it.
fn steps(
    clock: Clock,
    [start, end]: [i64; 2],
    step: IntervalMonthDayNano,
    includes_end: bool,
) -> impl Iterator<Item = i64> {
    let direction = directions(step).iter().sum::<i64>().cmp(&0);
    let next = move |ticks: &i64| {
        // A step back to a day that a zone skipped would end where it began.
        let mut further = (1..=2).filter_map(|times| {
            let by = IntervalMonthDayNano { days: step.days.checked_mul(times)?, ..step };
            clock.ticks(shifted(clock, clock.moment(*ticks), by)?)
        });
        further.find(|next| next.cmp(ticks) == direction)
    };
    let is_within =
        move |ticks: &i64| end.cmp(ticks) == direction || (includes_end && *ticks == end);
    std::iter::successors(Some(start), next).take_while(is_within)
}

/// Takes whether the end is included, and then the start, the end and the step.
pub(super) static AS_LIST: Intrinsic = Intrinsic::new("time_series", lists).with_constants(1);

/// The call that makes a list of timestamps. DataFusion's is right for integers and dates.
pub(super) fn as_list(arguments: &[Expr], types: &[DataType], includes_end: bool) -> Option<Expr> {
    let ([start, end, step], [first, last, _]) = (arguments, types) else { return None };
    let kind = common_type([first, last]).and_then(|own| common_type([&own, &CLOCK_READING]))?;
    let [start, end] = [start, end].map(|end| cast(end.clone(), kind.clone()));
    let arguments = vec![lit(includes_end), start, end, cast(step.clone(), INTERVAL)];
    Some(AS_LIST.call(arguments, DataType::new_list(kind, true)))
}

fn lists(arguments: &[ArrayRef], result: &DataType) -> Result<ArrayRef> {
    let includes_end = arguments[0].as_boolean().value(0);
    let (starts, ends) = (ticks_of(&arguments[1])?, ticks_of(&arguments[2])?);
    let clock = Clock::of(arguments[1].data_type())?;
    let most = MOST_LISTED.min(largest_result() / (2 * size_of::<i64>()));
    let mut lists = ListBuilder::new(Int64Builder::new());
    let all_steps = arguments[3].as_primitive::<IntervalMonthDayNanoType>();
    for ((start, end), step) in starts.iter().zip(&ends).zip(all_steps) {
        if let (Some(start), Some(end), Some(step)) = (start, end, step) {
            check_step(step, clock)?;
            let values = steps(clock, [start, end], step, includes_end);
            lists.values().extend(values.take(most + 1).map(Some));
        }
        if lists.values().len() > most {
            return plan_err!("a series is too long for a list. Use it as a table, after FROM");
        }
        lists.append(start.and(end).and(step).is_some());
    }
    Ok(arrow::compute::cast(&lists.finish(), result)?)
}

/// The length of each step, if all have the same.
fn stride_in_ticks(step: IntervalMonthDayNano, clock: Clock) -> Option<i64> {
    let nanos = i128::from(step.days) * i128::from(DAY_NANOS) + i128::from(step.nanoseconds);
    let ticks = i64::try_from(nanos / i128::from(SECOND_NANOS / clock.per_second)).ok();
    ticks.filter(|_| step.months == 0 && (step.days == 0 || clock.zone.is_fixed()))
}

fn table_of(ticks: Vec<i64>, kind: &DataType) -> Result<Arc<dyn TableProvider>> {
    let batch = RecordBatch::try_from_iter([(COLUMN, of_ticks(&Int64Array::from(ticks), kind)?)])?;
    Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))
}
