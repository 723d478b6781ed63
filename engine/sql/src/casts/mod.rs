//! What a cast means.
//!
//! DataFusion drops a cast from a comparison with a constant, and applies it to a column's order and
//! to a file's least and greatest values. That is right only for a cast that keeps order and tells
//! its values apart. Any other becomes an intrinsic, as does one whose values Arrow gets wrong.

mod convert;
mod decimal_text;
mod nearest_float;

pub use self::convert::Conversion;
use arrow::array::{ArrayRef, AsArray};
use arrow::compute::can_cast_types;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::functions::core::arrow_cast::ArrowCastFunc;
use datafusion::functions::core::arrow_try_cast::ArrowTryCastFunc;
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use pelton_base::options::{UTC, is_spark_dialect, session_zone};

use crate::calendar::ticks::{Misfit, ticks_that_give};
use crate::intrinsic::Intrinsic;

/// Fails for a value that the type cannot hold.
pub static CHECKED: Intrinsic =
    Intrinsic::new("checked_cast", |values, to| compute(values, to, Misfit::Fail))
        .with_preimage(ticks_that_give);
/// Gives null for such a value.
static LENIENT: Intrinsic =
    Intrinsic::new("lenient_cast", |values, to| compute(values, to, Misfit::Null)).making_nulls();
/// Gives a far timestamp as the first or last that the type holds, which compares the same.
pub static SATURATING: Intrinsic =
    Intrinsic::new("saturating_cast", |values, to| compute(values, to, Misfit::Saturate))
        .with_preimage(ticks_that_give);
/// Also fails for a timestamp that would lose digits.
pub static LOSSLESS: Intrinsic =
    Intrinsic::new("lossless_cast", |values, to| compute(values, to, Misfit::FailIfCut));
/// Reads dates or timestamps in text. It first takes whether the dialect is Spark's, and the zone.
static PARSE: Intrinsic =
    Intrinsic::new("parse_time", |values, to| compute(values, to, Misfit::Fail)).with_constants(2);
static TRY_PARSE: Intrinsic =
    Intrinsic::new("try_parse_time", |values, to| compute(values, to, Misfit::Null))
        .with_constants(2)
        .making_nulls();

pub static INTRINSICS: &[&Intrinsic] =
    &[&CHECKED, &LENIENT, &SATURATING, &LOSSLESS, &PARSE, &TRY_PARSE];

fn compute(arguments: &[ArrayRef], to: &DataType, misfit: Misfit) -> Result<ArrayRef> {
    let (is_spark, zone) = match arguments {
        [is_spark, zone, _] => (is_spark.as_boolean().value(0), zone.as_string::<i32>().value(0)),
        _ => (false, UTC),
    };
    Conversion { misfit, is_spark, zone }.apply(&arguments[arguments.len() - 1], to)
}

/// Replaces a cast with an intrinsic, unless DataFusion can be trusted with it.
pub fn guard(expr: Expr, schema: &DFSchema, options: &ConfigOptions) -> Result<Transformed<Expr>> {
    let (operand, to, is_lenient) = match &expr {
        Expr::Cast(cast) => (cast.expr.as_ref(), cast.field.data_type().clone(), false),
        Expr::TryCast(cast) => (cast.expr.as_ref(), cast.field.data_type().clone(), true),
        Expr::ScalarFunction(call) if call.func.inner().is::<ArrowCastFunc>() => {
            (&call.args[0], expr.get_type(schema)?, false)
        }
        Expr::ScalarFunction(call) if call.func.inner().is::<ArrowTryCastFunc>() => {
            (&call.args[0], expr.get_type(schema)?, true)
        }
        _ => return Ok(Transformed::no(expr)),
    };
    let Ok(from) = operand.get_type(schema) else { return Ok(Transformed::no(expr)) };
    if from.is_floating() && to.is_decimal() && shows_binary_digits(&to, options) {
        let text = CHECKED.call(vec![operand.clone()], DataType::Utf8View);
        let intrinsic = if is_lenient { &LENIENT } else { &CHECKED };
        return Ok(Transformed::yes(intrinsic.call(vec![text], to)));
    }
    let can_fail_quietly = is_lenient && from != to && !from.is_null() && !to.is_nested();
    let is_possible = to.is_nested() || can_cast_types(&from, &to);
    if !is_possible || (is_transparent(&from, &to) && !can_fail_quietly) {
        return Ok(Transformed::no(expr));
    }
    let mut arguments = vec![operand.clone()];
    let intrinsic = match (any_pair(&from, &to, &parses_time), is_lenient) {
        (false, false) => &CHECKED,
        (false, true) => &LENIENT,
        (true, _) => {
            arguments.splice(..0, [lit(is_spark_dialect(options)), lit(session_zone(options))]);
            if is_lenient { &TRY_PARSE } else { &PARSE }
        }
    };
    Ok(match intrinsic.fold(&arguments, &to) {
        Some(Ok(value)) => Transformed::yes(lit(value)),
        // As a plain cast, it fails before the query starts.
        Some(Err(_)) if operand.as_literal().is_some_and(|own| own.cast_to(&to).is_err()) => {
            Transformed::no(expr)
        }
        _ => Transformed::yes(intrinsic.call(arguments, to)),
    })
}

/// Whether a float must become this decimal by way of its shortest text, as it always does in Spark.
/// Scaled by many places, it would gain digits that it never had.
fn shows_binary_digits(decimal: &DataType, options: &ConfigOptions) -> bool {
    const SAFE_PLACES: i8 = 9;
    places(decimal).is_some_and(|own| own > SAFE_PLACES || (own >= 0 && is_spark_dialect(options)))
}

fn parses_time(from: &DataType, to: &DataType) -> bool {
    from.is_string() && matches!(to, DataType::Timestamp(..) | DataType::Date32)
}

/// Whether the test holds for the two types, or for any of their items or fields.
fn any_pair(from: &DataType, to: &DataType, test: &dyn Fn(&DataType, &DataType) -> bool) -> bool {
    use DataType::{Dictionary, LargeList, List, Struct};
    match (from, to) {
        (Dictionary(_, from), to) => any_pair(from, to, test),
        (from, Dictionary(_, to)) => any_pair(from, to, test),
        (List(from) | LargeList(from), List(to) | LargeList(to)) => {
            any_pair(from.data_type(), to.data_type(), test)
        }
        (Struct(from), Struct(to)) => from.iter().any(|from| {
            to.find(from.name())
                .is_some_and(|(_, to)| any_pair(from.data_type(), to.data_type(), test))
        }),
        _ => test(from, to),
    }
}

/// Whether Arrow's cast is right, and the optimizer may look through it.
fn is_transparent(from: &DataType, to: &DataType) -> bool {
    match from.is_nested() && to.is_nested() {
        true => !any_pair(from, to, &convert::is_peltons),
        false => !any_pair(from, to, &|from, to| convert::is_peltons(from, to) || blurs(from, to)),
    }
}

/// Whether a cast changes the order of values, or makes one of several in a way that DataFusion
/// overlooks.
fn blurs(from: &DataType, to: &DataType) -> bool {
    use DataType::{Boolean, Date32, Date64, Duration, Interval, Null, Time32, Time64, Timestamp};
    let is_bytes = |own: &DataType| own.is_string() || own.is_binary();
    let counts = |own: &DataType| own.is_integer() || own.is_temporal();
    let is_kept = match (from, to) {
        _ if from == to => true,
        _ if let (Some(from), Some(to)) = (places(from), places(to)) => 0 <= from && from <= to,
        _ if from.is_numeric() && to.is_numeric() => true,
        _ if is_bytes(from) && is_bytes(to) => true,
        (Interval(_), _) | (_, Interval(_)) => from.is_temporal() && to.is_temporal(),
        _ if from.is_integer() || to.is_integer() => counts(from) && counts(to),
        (Null, _)
        | (Timestamp(..) | Date32 | Date64, Timestamp(..) | Date32 | Date64)
        | (Time32(_) | Time64(_), Time32(_) | Time64(_))
        | (Duration(_), Duration(_)) => true,
        _ => false,
    };
    !(is_kept || from.is_null() || (*from == Boolean && to.is_numeric()))
}

/// The places after the point, of an exact number.
fn places(data_type: &DataType) -> Option<i8> {
    crate::numbers::Digits::of(data_type).map(|digits| digits.places as i8)
}
