//! The difference of two dates, which in Spark is an `INTERVAL DAY`.
//!
//! It is kept as a duration in seconds. That of two timestamps, an `INTERVAL DAY TO SECOND`, is in
//! microseconds.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::{Date32, Duration, Int32, Int64, Timestamp};
use arrow::datatypes::TimeUnit::Second;
use datafusion::logical_expr::{Expr, cast, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use datafusion::sql::sqlparser::ast::BinaryOperator::{Minus, Plus};

use crate::expressions::call_name;

pub(super) const DAY_SECONDS: i64 = 86_400;

/// Plans the sums and differences for which the rules of time give another result than Spark.
pub(super) fn plan(
    [left, right]: [&Expr; 2],
    op: &BinaryOperator,
    types: &[DataType; 2],
) -> Option<Expr> {
    let number = |date: &Expr| cast(cast(date.clone(), Int32), Int64);
    let date = |number| cast(cast(number, Int32), Date32);
    Some(match (op, types) {
        (Minus, [Date32, Date32]) => {
            cast((number(left) - number(right)) * lit(DAY_SECONDS), Duration(Second))
        }
        (Minus, [Date32, Duration(Second)]) => date(number(left) - days(right.clone())),
        (Plus, [Date32, Duration(Second)]) => date(number(left) + days(right.clone())),
        (Plus, [Duration(Second), Date32]) => date(days(left.clone()) + number(right)),
        // This is Spark's older type of interval, whose 24 hours are no day of the calendar.
        (Plus | Minus, [Timestamp(..), _]) if call_name(right) == "make_interval" => match op {
            Plus => left.clone() + right.clone(),
            _ => left.clone() - right.clone(),
        },
        _ => return None,
    })
}

pub(super) fn days(difference: Expr) -> Expr {
    cast(difference, Int64) / lit(DAY_SECONDS)
}
