//! The rewrites that depend on their arguments' types.
//!
//! A call becomes a chain of marks that collect its arguments, and one that has its name.

use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::functions::core::expr_fn::nullif;
use datafusion::functions::core::get_field;
use datafusion::functions::{math, unicode};
use datafusion::functions_nested::expr_fn::{
    array_concat, array_element, array_length, array_reverse, cardinality, make_array, map_entries,
    map_extract, map_keys, map_values,
};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::{Expr, GroupingSet, cast, lit, try_cast, when};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::ast::BinaryOperator;
use datafusion_spark::function::{bitwise, math as spark_math, string};
use pelton_base::options::is_spark_dialect;

use super::coercion::{coerce, narrow, type_of};
use super::lists::{ELEMENT_AT, SUBSCRIPT, TRY_ELEMENT_AT};
use super::operators::null;
use super::options::Options;
use super::planned::Planned;
use super::regexes::FROM_JAVA;
use super::strings::INITCAP;
use super::text::{item_type, text};
use super::{arithmetic, bytes, intervals, json, lists, plain, rounding, sequence};
use crate::calendar::intervals::INTERVAL;
use crate::calendar::types::instant;
use crate::constants::constant;
use crate::marks::Mark;

const SPARK: Mark = Mark("spark");
const ARGUMENT: &str = "argument";

pub(super) fn call(name: &str, arguments: impl IntoIterator<Item = ast::Expr>) -> ast::Expr {
    let collect = |earlier, next| SPARK.join(earlier, ARGUMENT, next);
    SPARK.join(arguments.into_iter().fold(null(), collect), name, null())
}

/// The pattern of `LIKE` that means with a backslash what this does with its escape.
pub fn with_escape(pattern: ast::Expr, escape: ast::Expr) -> ast::Expr {
    call("like_escape", [pattern, escape])
}

/// `AT TIME ZONE` with a zone that is no literal.
pub fn at_zone(time: ast::Expr, zone: ast::Expr) -> ast::Expr {
    call("at_zone", [time, zone])
}

pub fn json_step(json: ast::Expr, key: ast::Expr, as_text: bool) -> ast::Expr {
    let is_position =
        matches!(&key, ast::Expr::Value(own) if matches!(own.value, ast::Value::Number(..)));
    let flags = [is_position, as_text].map(|own| ast::Expr::value(ast::Value::Boolean(own)));
    call("json_step", [json, key].into_iter().chain(flags))
}

pub fn json_member(json: Expr, name: Expr) -> Expr {
    json::MEMBER.call([json, name].map(|own| cast(own, DataType::Utf8)).into(), DataType::Utf8)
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
            (
                "bround" | "ceil_at" | "floor_at" | "hash" | "insert" | "operand" | "round"
                | "sequence" | "shift_unsigned" | "typeof",
                all,
            ) => all.iter_mut().for_each(narrow),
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
        if let Some(planned) = Planned(&self.0).call(name, &all, types)? {
            return Ok(planned);
        } else if let Some(call) =
            plain::call(name, &all, types, &instant, |own| Options::literal(own, &self.0))
        {
            return call;
        }
        let rounded_digits = |all: Vec<Expr>| {
            self.plan("round_digits", [all, vec![lit(name)]].concat(), &[types, &[Utf8]].concat())
        };
        Ok(match (name, kind) {
            ("long", _) => cast(x, Int64),
            ("operand", _) => x,
            ("number", Interval(_) | Duration(_)) => {
                return plan_err!("try_avg of intervals is not supported");
            }
            ("number", _) => x,
            // The second argument is there for its type alone.
            ("tried", Interval(_)) => intervals::UNLESS_TOO_LONG.call(vec![x], INTERVAL),
            ("tried", Timestamp(..)) if types[1] == Date32 => cast(x, Date32),
            ("tried", _) => x,
            ("at_zone", Timestamp(_, Some(_))) => self.plan("on_clock", all, types)?,
            ("at_zone", _) => self.plan("in_zone", all, types)?,
            ("insert", _) => {
                let item = item_type(kind).and_then(|own| comparison_coercion(own, &types[2]));
                let Some(list) = item.map(|own| DataType::new_list(own, true)) else {
                    return plan_err!(
                        "array_insert takes a list, a position, and an item for that list"
                    );
                };
                let [old, new] = [x, make_array(vec![y])].map(|own| cast(own, list.clone()));
                lists::INSERT.call(vec![old, cast(all[1].clone(), Int64), new], list)
            }
            ("nonzero", _) if kind.is_string() => nullif(cast(x, Float64), lit(0.0)),
            ("nonzero", _) if kind.is_numeric() => nullif(x, lit(ScalarValue::new_zero(kind)?)),
            ("nonzero", _) => x,
            ("point", Timestamp(_, None)) => x,
            ("point", _) => cast(x, instant),
            ("zone", _) => lit(pelton_base::options::session_zone(&self.0)),
            ("database", _) => lit(Some(self.0.catalog.default_schema.as_str())
                .filter(|own| *own != "public")
                .unwrap_or("default")),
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
            ("typeof", Interval(_)) => {
                return plan_err!("typeof does not know the units of an interval");
            }
            ("typeof", _) => lit(super::types::name_of(kind)),
            ("hash", _) => bytes::HASH.call(all, Int32),
            ("interval", _) => {
                let is_number = kind.is_numeric();
                match kind {
                    Interval(_) | Duration(_) => {
                        return plan_err!("a cast from one interval to another is not supported");
                    }
                    _ => intervals::CAST.call(vec![y, lit(is_number), cast(x, Utf8)], INTERVAL),
                }
            }
            ("bround" | "ceil_at" | "floor_at", DataType::Decimal128(digits, places)) => {
                let Some(ScalarValue::Int32(Some(wanted))) =
                    constant(&cast(y.clone(), Int32), &self.0)
                else {
                    return plan_err!("the places of a decimal must be a constant");
                };
                cast(rounded_digits(all)?, rounding::rounded_type(*digits, *places, wanted))
            }
            ("ceil_at" | "floor_at", _) => {
                let kind = as_decimal(kind);
                self.plan(name, vec![cast(x, kind.clone()), y], &[kind, types[1].clone()])?
            }
            ("finite", Float64) => {
                let is = |value: f64| x.clone().eq(lit(value));
                when(is(f64::INFINITY), lit(f64::MAX))
                    .when(is(f64::NEG_INFINITY), lit(f64::MIN))
                    .otherwise(x)?
            }
            ("finite", _) => x,
            ("bround", _) => {
                cast(rounded_digits(all)?, if kind.is_numeric() { kind.clone() } else { Float64 })
            }
            ("to_char", _) if kind.is_floating() => {
                let kind = as_decimal(kind);
                self.plan(name, vec![cast(x, kind.clone()), y], &[kind, types[1].clone()])?
            }
            ("to_char", _) if kind.is_numeric() => self.plan("number_text", all, types)?,
            ("to_char", _) if kind.is_binary() => {
                return plan_err!("to_char takes no bytes. Use hex, base64 or decode");
            }
            ("to_char", _) => {
                let time = self.plan("moment", vec![x], types)?;
                self.plan(
                    "format",
                    vec![time, y],
                    &[if kind.is_temporal() { kind.clone() } else { instant }, types[1].clone()],
                )?
            }
            ("grouped", _) if types[1].is_string() => {
                return plan_err!("format_number takes a number of places, and no pattern");
            }
            ("grouped", _) => self.plan("format_number", all, types)?,
            ("contains" | "startswith" | "endswith", _)
                if types.iter().all(DataType::is_binary) =>
            {
                bytes::FIND.call(
                    vec![cast(x, DataType::Binary), cast(y, DataType::Binary), lit(name)],
                    DataType::Boolean,
                )
            }
            ("contains" | "startswith" | "endswith", _) => {
                use datafusion::functions::string::{contains, ends_with, starts_with};
                let function = if name == "contains" {
                    contains()
                } else if name == "startswith" {
                    starts_with()
                } else {
                    ends_with()
                };
                function.call(vec![text(x, kind), text(y, &types[1])])
            }
            ("lpad" | "rpad", _) if !(2..=3).contains(&all.len()) => {
                return plan_err!("{name} takes a text, a length and perhaps a filling");
            }
            ("lpad" | "rpad", _)
                if kind.is_binary() && types.get(2).is_none_or(DataType::is_binary) =>
            {
                let filling =
                    if all.len() == 3 { cast(y, DataType::Binary) } else { lit(vec![0_u8]) };
                bytes::PAD.call(
                    vec![
                        cast(x, DataType::Binary),
                        cast(all[1].clone(), Int64),
                        filling,
                        lit(name == "lpad"),
                    ],
                    DataType::Binary,
                )
            }
            ("lpad" | "rpad", _) => {
                let filling = types.get(2).map(|own| text(y, own));
                let arguments =
                    [text(x, kind), cast(all[1].clone(), Int64)].into_iter().chain(filling);
                (if name == "lpad" { unicode::lpad() } else { unicode::rpad() })
                    .call(arguments.collect())
            }
            ("map_concat", _) => {
                let entries = Vec::from_iter(all.iter().cloned().map(map_entries));
                let part =
                    |part: fn(Expr) -> Expr| array_concat(all.iter().cloned().map(part).collect());
                unless_null(
                    &entries,
                    datafusion::functions_nested::map::map_udf()
                        .call(vec![part(map_keys), part(map_values)]),
                )?
            }
            _ => return plan_err!("there is no function 'typed_{name}'"),
        })
    }
}

/// What Spark casts a number to where it needs a decimal.
fn as_decimal(kind: &DataType) -> DataType {
    match kind {
        DataType::Int8 => DataType::Decimal128(3, 0),
        DataType::Int16 => DataType::Decimal128(5, 0),
        DataType::Int32 => DataType::Decimal128(10, 0),
        DataType::Int64 => DataType::Decimal128(20, 0),
        DataType::Float32 => DataType::Decimal128(14, 7),
        _ => DataType::Decimal128(30, 15),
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

fn unless_null(arguments: &[Expr], result: Expr) -> Result<Expr> {
    let known = arguments.iter().map(|own| own.clone().is_not_null()).reduce(Expr::and);
    when(known.unwrap_or(lit(true)), result).end()
}
