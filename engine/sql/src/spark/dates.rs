//! The difference of two dates, which in Spark is an `INTERVAL DAY`.
//!
//! It is kept as a duration in seconds. That of two timestamps, an `INTERVAL DAY TO SECOND`, is in
//! microseconds.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::{Date32, Duration, Int32, Int64, Timestamp};
use arrow::datatypes::TimeUnit::Second;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, cast, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use datafusion::sql::sqlparser::ast::BinaryOperator::{Minus, Plus};

use super::coercion::type_of;
use super::intervals::SCALE;
use crate::calendar::intervals::INTERVAL;
use crate::expressions::call_name;

pub(super) const DAY_SECONDS: i64 = 86_400;

/// Gives the operands' types, once text or a null beside a time has become what Spark reads it as.
pub(super) fn cast_text(
    sides: [&mut Expr; 2],
    op: &BinaryOperator,
    schema: &DFSchema,
) -> [DataType; 2] {
    let mut types = [type_of(sides[0], schema), type_of(sides[1], schema)];
    for at in [0, 1] {
        let is_loose = types[at].is_string() || types[at].is_null();
        let wanted = match (op, &types[1 - at]) {
            (Minus, own @ (Date32 | Timestamp(..))) if is_loose => own.clone(),
            (Plus, Date32) if types[at].is_null() => Int32,
            (Plus, Timestamp(..)) | (Plus | Minus, DataType::Interval(_))
                if types[at].is_null() =>
            {
                INTERVAL
            }
            (BinaryOperator::Multiply | BinaryOperator::Divide, DataType::Interval(_))
                if is_loose =>
            {
                DataType::Float64
            }
            _ => continue,
        };
        *sides[at] = cast(std::mem::take(sides[at]), wanted.clone());
        types[at] = wanted;
    }
    types
}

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
        (BinaryOperator::Multiply, [number, DataType::Interval(_)])
            if number.is_numeric() && !number.is_integer() =>
        {
            SCALE.call(vec![lit(false), right.clone(), left.clone()], INTERVAL)
        }
        (BinaryOperator::Multiply, [DataType::Interval(_), number])
            if number.is_numeric() && !number.is_integer() =>
        {
            SCALE.call(vec![lit(false), left.clone(), right.clone()], INTERVAL)
        }
        (BinaryOperator::Divide, [DataType::Interval(_), number]) if number.is_numeric() => {
            SCALE.call(vec![lit(true), left.clone(), right.clone()], INTERVAL)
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
