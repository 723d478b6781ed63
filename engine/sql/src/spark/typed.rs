//! The rewrites that depend on their arguments' types.
//!
//! A call becomes a chain of marks that collect its arguments, and one that has its name.

use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::{DataType, IntervalUnit};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::functions::core::get_field;
use datafusion::functions::datetime::expr_fn::date_part;
use datafusion::functions::datetime::to_timestamp_micros;
use datafusion::functions::{math, unicode};
use datafusion::functions_nested::expr_fn::{
    array_concat, array_element, array_length, array_reverse, cardinality, map_extract,
};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, GroupingSet, cast, lit, try_cast, when};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::ast::BinaryOperator;
use datafusion_spark::function::{bitwise, datetime, math as spark_math, string};
use pelton_base::options::is_spark_dialect;

use super::coercion::{coerce, narrow, type_of};
use super::lists::{ELEMENT_AT, SUBSCRIPT, TRY_ELEMENT_AT};
use super::operators::null;
use super::regexes::FROM_JAVA;
use super::strings::INITCAP;
use super::text::text;
use super::{arithmetic, lists, patterns, rounding, sequence};
use crate::calendar::types::instant;
use crate::marks::Mark;
use crate::time::JUSTIFY_HOURS;

const SPARK: Mark = Mark("spark");
const ARGUMENT: &str = "argument";

pub(super) fn call(name: &str, arguments: impl IntoIterator<Item = ast::Expr>) -> ast::Expr {
    let collect = |earlier, next| SPARK.join(earlier, ARGUMENT, next);
    SPARK.join(arguments.into_iter().fold(null(), collect), name, null())
}

#[derive(Debug)]
pub struct Typed(pub Arc<ConfigOptions>);

impl ExprPlanner for Typed {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let Some(name) = SPARK.read(&expr.op) else {
            return match is_spark_dialect(&self.0) {
                true => arithmetic::plan(expr, schema),
                false => Ok(PlannerResult::Original(expr)),
            };
        };
        // This is merely the one expression that is a plain list.
        let mut arguments = if let Expr::GroupingSet(GroupingSet::Rollup(list)) = expr.left {
            list
        } else {
            Vec::new()
        };
        if name == ARGUMENT {
            arguments.push(expr.right);
            return Ok(PlannerResult::Planned(Expr::GroupingSet(GroupingSet::Rollup(arguments))));
        }
        match (name, &mut arguments[..]) {
            ("coerce", [only]) => {
                return coerce(take(only), schema, &instant(&self.0)).map(PlannerResult::Planned);
            }
            ("divide", [left, right]) => {
                let (op, left, right) = (BinaryOperator::Divide, take(left), take(right));
                let quotient = RawBinaryExpr { op, left, right };
                return arithmetic::plan(quotient, schema);
            }
            ("round" | "sequence" | "shift_unsigned", all) => all.iter_mut().for_each(narrow),
            _ => {}
        }
        let types = Vec::from_iter(arguments.iter().map(|own| type_of(own, schema)));
        self.plan(name, arguments, &types).map(PlannerResult::Planned)
    }
}

impl Typed {
    fn plan(&self, name: &str, all: Vec<Expr>, types: &[DataType]) -> Result<Expr> {
        use DataType::{
            Date32, Duration, Float64, Int32, Int64, Interval, Map, Struct, Timestamp, Utf8,
        };
        let (Some(x), Some(kind)) = (all.first().cloned(), types.first()) else {
            return plan_err!("{name} needs an argument");
        };
        let (y, instant) = (all.last().cloned().unwrap_or_default(), instant(&self.0));
        Ok(match (name, kind) {
            ("long", _) => cast(x, Int64),
            ("quotient", _) if types.iter().all(DataType::is_integer) => cast(x, Int64) / y,
            // A quotient of decimals is rounded, and could reach the next whole number.
            ("quotient", _) => cast((x.clone() - x % y.clone()) / y, Int64),
            ("shift_unsigned", _) => bitwise::shiftrightunsigned().call(all),
            ("round", _) => rounding::round(x, kind, y),
            ("ceil" | "floor", _) => {
                let (function, of_decimal) = match name {
                    "ceil" => (math::ceil(), spark_math::ceil()),
                    _ => (math::floor(), spark_math::floor()),
                };
                match kind {
                    _ if kind.is_integer() => cast(x, Int64),
                    _ if kind.is_decimal() => of_decimal.call(all),
                    _ => cast(function.call(vec![cast(x, Float64)]), Int64),
                }
            }
            ("separator", _) if x.as_literal().is_some_and(ScalarValue::is_null) => lit(""),
            ("separator", _) => x,
            ("regex" | "test", _) => FROM_JAVA.call(vec![cast(x, Utf8), lit(name == "test")], Utf8),
            ("concat", _) if types.iter().any(DataType::is_list) => {
                unless_null(&all, array_concat(all.clone()))?
            }
            ("concat", _) => {
                let text = |(x, kind): (Expr, &DataType)| {
                    if kind.is_string() || kind.is_binary() { x } else { text(x, kind) }
                };
                string::concat().call(all.into_iter().zip(types).map(text).collect())
            }
            ("reverse", _) if kind.is_list() => array_reverse(x),
            ("reverse", _) => unicode::reverse().call(vec![text(x, kind)]),
            ("size", Map(..)) => cast(cardinality(x), Int32),
            ("size", _) => cast(array_length(x), Int32),
            ("element" | "try_element" | "subscript", Map(..)) => {
                array_element(map_extract(x, y), lit(1_i64))
            }
            ("subscript", Struct(_)) => get_field().call(all),
            ("subscript", _) => lists::item(&SUBSCRIPT, x, kind, y)?,
            ("element", _) => lists::item(&ELEMENT_AT, x, kind, y)?,
            ("try_element", _) => lists::item(&TRY_ELEMENT_AT, x, kind, y)?,
            ("get", _) => array_element(x, when(y.clone().gt_eq(lit(0)), y + lit(1_i64)).end()?),
            ("sequence", _) => sequence::plan(all, types, instant)?,
            ("zip", _) => unless_null(&all, lists::zip(all.clone(), types))?,
            ("text", _) => text(x, kind),
            ("initcap", _) => INITCAP.call(vec![cast(text(x, kind), Utf8)], Utf8),
            // `datafusion-spark` knows days too, for which Spark gives null.
            ("unit", _) if ["day", "dd"].contains(&text_of(&x).to_lowercase().as_str()) => {
                return plan_err!("trunc takes a week or a longer unit. For a day, use date_trunc");
            }
            ("weekday", _) if !text_of(&x).is_empty() && !is_weekday(text_of(&x)) => {
                return plan_err!("'{}' is no day of the week", text_of(&x));
            }
            ("unit" | "weekday", _) => x,
            ("part", _) if text_of(&x).is_empty() => {
                return plan_err!("the unit of date_part must be written as a string");
            }
            ("pattern", _) => patterns::for_writing(&x)?,
            ("instant" | "try_instant", _) if kind.is_numeric() => {
                cast(cast(x * lit(1_000_000_i64), Int64), instant)
            }
            ("instant", _) => cast(x, instant),
            ("try_instant", _) => try_cast(x, instant),
            ("moment", Timestamp(_, Some(_))) => cast(x, instant),
            ("moment", _) if kind.is_string() || kind.is_null() => cast(x, instant),
            ("moment", _) => x,
            ("day", Timestamp(_, Some(_))) => cast(cast(x, instant), Date32),
            ("day", _) if kind.is_numeric() => {
                return plan_err!("a number is no date. Give to_date a pattern");
            }
            ("day", _) => cast(x, Date32),
            ("parse", _) if !kind.is_temporal() => cast(
                to_timestamp_micros(&self.0).call(patterns::for_reading(text(x, kind), &y)?),
                instant,
            ),
            ("parse", _) => cast(x, instant),
            ("part", _) if is_seconds(&x) => {
                let micros = cast(date_part(lit("microsecond"), y), DataType::Decimal128(10, 0));
                cast(
                    micros * lit(ScalarValue::Decimal128(Some(1), 6, 6)),
                    DataType::Decimal128(8, 6),
                )
            }
            ("part", _) if matches!(types.last(), Some(Duration(_) | Interval(_))) => {
                date_part(x, JUSTIFY_HOURS.call(vec![y], Interval(IntervalUnit::MonthDayNano)))
            }
            ("part", _) => datetime::date_part().call(all),
            _ => return plan_err!("there is no function 'typed_{name}'"),
        })
    }
}

fn text_of(literal: &Expr) -> &str {
    literal.as_literal().and_then(ScalarValue::try_as_str).flatten().unwrap_or_default()
}

fn is_weekday(name: &str) -> bool {
    let days = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    days.iter()
        .flat_map(|day| [*day, &day[..2], &day[..3]])
        .any(|own| own.eq_ignore_ascii_case(name))
}

fn is_seconds(part: &Expr) -> bool {
    ["s", "sec", "secs", "second", "seconds"].contains(&text_of(part).to_lowercase().as_str())
}

fn unless_null(arguments: &[Expr], result: Expr) -> Result<Expr> {
    let known = arguments.iter().map(|own| own.clone().is_not_null()).reduce(Expr::and);
    when(known.unwrap_or(lit(true)), result).end()
}
