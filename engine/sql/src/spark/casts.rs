//! Spark's `CAST` and `TRY_CAST`, where Arrow's give another value.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, Result, ScalarValue, not_impl_err};
use datafusion::functions::math::floor;
use datafusion::functions::regex::regexp_replace;
use datafusion::functions::string::{concat, lower};
use datafusion::logical_expr::{Cast, Expr, TryCast, cast, lit, when};

use super::coercion::{narrow, trimmed, type_of};
use super::dates;
use super::reshaping::{by_position, children};
use super::text::{is_plain, item_texts, item_type, text};

pub(super) fn convert(mut expr: Expr, schema: &DFSchema, instant: &DataType) -> Result<Expr> {
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) =
        &mut expr
    else {
        return Ok(expr);
    };
    let (from, to) = (type_of(value, schema), field.data_type());
    let mut given = std::mem::take(value.as_mut());
    narrow(&mut given);
    **value = match (&from, to) {
        _ if to.is_string() && !is_plain(&from) => text(given, &from),
        _ if to.is_numeric() => number(given, &from, to, instant),
        (_, DataType::Boolean) if from.is_string() => {
            let word = lower().call(vec![trimmed(given)]);
            let known = ["t", "true", "y", "yes", "1", "f", "false", "n", "no", "0"].map(lit);
            // Arrow knows more words, such as `on`, but none in quotes.
            let unknown = concat().call(vec![lit("\""), word.clone(), lit("\"")]);
            when(word.clone().in_list(known.into(), true), unknown).otherwise(word)?
        }
        _ if item_type(to).is_some_and(DataType::is_string)
            && item_type(&from).is_some_and(|item| !is_plain(item)) =>
        {
            item_texts(given)
        }
        _ if from.is_nested() => {
            if let Some((from, to)) = unlike_sparks(&from, to) {
                return not_impl_err!(
                    "a cast of {from} to {to} inside a list, a map or a struct. Cast the parts one by one"
                );
            }
            by_position(&mut given, &from, to);
            given
        }
        _ => given,
    };
    Ok(expr)
}

/// The first parts of two nested types between which Arrow's cast gives another value than Spark's.
fn unlike_sparks<'a>(from: &'a DataType, to: &'a DataType) -> Option<(&'a DataType, &'a DataType)> {
    let is_instant = |own: &DataType| matches!(own, DataType::Timestamp(..));
    if from.is_nested() && to.is_nested() {
        let mut pairs = children(from).iter().zip(children(to));
        return pairs.find_map(|(from, to)| unlike_sparks(from.data_type(), to.data_type()));
    }
    let counts_time =
        (is_instant(from) && to.is_numeric()) || (from.is_numeric() && is_instant(to));
    (counts_time || (to.is_string() && !is_plain(from))).then_some((from, to))
}

/// What to cast in place of `value`, to get Spark's number.
fn number(value: Expr, from: &DataType, to: &DataType, instant: &DataType) -> Expr {
    let seconds = |micros| {
        let micros = cast(cast(micros, DataType::Int64), DataType::Decimal128(19, 0));
        micros * lit(ScalarValue::Decimal128(Some(1), 6, 6))
    };
    match from {
        DataType::Timestamp(..) => match seconds(cast(value, instant.clone())) {
            exact if to.is_integer() => floor().call(vec![exact]),
            exact => exact,
        },
        DataType::Duration(TimeUnit::Second) => dates::days(value),
        DataType::Duration(_) => seconds(cast(value, DataType::Duration(TimeUnit::Microsecond))),
        DataType::Time64(_) | DataType::Time32(_) => {
            match seconds(cast(value, DataType::Time64(TimeUnit::Microsecond))) {
                exact if to.is_integer() => floor().call(vec![exact]),
                exact => exact,
            }
        }
        DataType::Float32 if to.is_decimal() => cast(value, DataType::Float64),
        // Java reads `1.5d` and `1.5f` as numbers.
        _ if from.is_string() && to.is_floating() => {
            regexp_replace().call(vec![trimmed(value), lit("([0-9.])[dDfF]$"), lit("$1")])
        }
        _ if from.is_string() => trimmed(value),
        _ => value,
    }
}
