//! The aggregates of numbers, for the types on which DataFusion's go wrong.
//!
//! | Function | Types | DataFusion's fault |
//! | --- | --- | --- |
//! | `sum` | integers, decimals, durations | wraps |
//! | `avg` | decimals, durations | wraps, and cuts where it should round |
//! | `sum`, `avg`, variances | floats, in a moving frame | a NaN or a large value taints later frames |
//! | `min`, `max` | floats, in groups | loses NaN and the infinities |
//! | `corr`, covariances, `regr_*` | floats | the same in frames, and a large mean swamps the spread |
//! | `median`, `percentile_cont` | floats | overflows, and interpolates by six places |
//! | `approx_distinct` | whole numbers, times, text | has a hash that the GPU cannot repeat |

mod basic;
mod float_extreme;
mod grouped_sum;
mod moments;
mod moving_frame;
mod percentile;
mod rows;
mod sketch;
mod statistic;
mod sum;
mod total;

use std::sync::Arc;

use arrow::datatypes::DataType;
use basic::{Corrected, Kind};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, not_impl_err};
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::functions_aggregate::approx_distinct;
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::median::Median;
use datafusion::functions_aggregate::percentile_cont::PercentileCont;
use datafusion::logical_expr::expr::WindowFunctionDefinition;
use datafusion::logical_expr::{AggregateUDF, Expr, ExprSchemable, when};
use moments::Formula;
use percentile::Percentile;
use sketch::ApproxDistinct;
use statistic::Statistic;

use super::decimal_types::KEPT_PLACES;
use crate::expressions::call_arguments;

/// The places that an average of decimals adds to those of its values.
const ADDED_PLACES: i32 = 4;

fn function_of(expr: &mut Expr) -> Option<&mut Arc<AggregateUDF>> {
    match expr {
        Expr::AggregateFunction(call) => Some(&mut call.func),
        Expr::WindowFunction(call) => match &mut call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => Some(function),
            WindowFunctionDefinition::WindowUDF(_) => None,
        },
        _ => None,
    }
}

/// Swaps one of DataFusion's own aggregates for the corrected one, where its argument needs that.
pub(super) fn replace(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let in_window = matches!(expr, Expr::WindowFunction(_));
    let Some(stock) = function_of(&mut expr).cloned() else { return Ok(Transformed::no(expr)) };
    let Some(argument) = call_arguments(&mut expr).first() else {
        return Ok(Transformed::no(expr));
    };
    let input = argument.get_type(schema)?;
    let variant = if let Some(kind) = Kind::of(&stock) {
        let extreme = matches!(kind, Kind::Min | Kind::Max);
        (kind.wraps(&input) || (input.is_floating() && extreme != in_window)).then_some(false)
    } else if let Some(formula) = Formula::of(&stock) {
        (input == DataType::Float64 && (in_window || formula.takes_pairs())).then_some(false)
    } else if stock.inner().is::<approx_distinct::ApproxDistinct>() {
        ApproxDistinct::takes(&input).then_some(false)
    } else {
        (is_percentile(&stock) && input == DataType::Float64).then(|| take_direction(&mut expr))
    };
    let skips_nulls =
        Kind::of(&stock).is_some() || Formula::of(&stock).is_some() || stock.inner().is::<Count>();
    let is_moved = skips_nulls && move_filter(&mut expr)?;
    let own = variant.and_then(|variant| corrected(stock, variant));
    let replaced = function_of(&mut expr).zip(own).map(|(function, own)| *function = own);
    Ok(Transformed::new_transformed(expr, is_moved || replaced.is_some()))
}

/// Moves the `FILTER` of a window's call into its argument, since the GPU cannot see it otherwise.
fn move_filter(call: &mut Expr) -> Result<bool> {
    let Expr::WindowFunction(call) = call else { return Ok(false) };
    let Some(filter) = call.params.filter.take() else { return Ok(false) };
    let argument = &mut call.params.args[0];
    *argument = when(*filter, std::mem::take(argument)).end()?;
    Ok(true)
}

fn is_percentile(function: &AggregateUDF) -> bool {
    function.inner().is::<Median>() || function.inner().is::<PercentileCont>()
}

/// Whether a percentile counts from the top. It needs no sorted input, so its order goes.
fn take_direction(call: &mut Expr) -> bool {
    let Expr::AggregateFunction(call) = call else { return false };
    std::mem::take(&mut call.params.order_by).first().is_some_and(|key| !key.asc)
}

/// Makes an average of decimals with many places add none that its values' digits leave no room for.
pub(super) fn keep_whole_digits(call: &mut Expr, input: &DataType) {
    if matches!(input, DataType::Decimal128(_, places) if i32::from(*places) + ADDED_PLACES > KEPT_PLACES)
        && let Some(function) = function_of(call)
        && let Some(own) = corrected(Arc::clone(function), true)
    {
        *function = own;
    }
}

/// The variant of a percentile counts from the top, and that of an average keeps its whole digits.
fn corrected(stock: Arc<AggregateUDF>, variant: bool) -> Option<Arc<AggregateUDF>> {
    Some(Arc::new(if let Some(kind) = Kind::of(&stock) {
        Corrected { kind, stock, keeps_whole_digits: variant }.into()
    } else if let Some(formula) = Formula::of(&stock) {
        Statistic { formula, stock }.into()
    } else if stock.inner().is::<approx_distinct::ApproxDistinct>() {
        ApproxDistinct(stock).into()
    } else {
        is_percentile(&stock).then_some(Percentile { stock, is_descending: variant })?.into()
    }))
}

/// No bytes stand for an aggregate that is not corrected.
pub fn encode_aggregate(function: &AggregateUDF) -> Vec<u8> {
    let own = function.inner();
    let variant = (own.downcast_ref::<Corrected>().map(|own| own.keeps_whole_digits))
        .or(own.downcast_ref::<Percentile>().map(|own| own.is_descending))
        .or((own.is::<Statistic>() || own.is::<ApproxDistinct>()).then_some(false));
    Vec::from_iter(variant.map(u8::from))
}

pub fn decode_aggregate(name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
    let stock = all_default_aggregate_functions().into_iter().find(|stock| stock.name() == name);
    (stock.and_then(|stock| corrected(stock, bytes == [1])))
        .map_or_else(|| not_impl_err!("the aggregate {name} on a worker"), Ok)
}
