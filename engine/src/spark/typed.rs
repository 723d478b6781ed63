//! The rewrites that depend on their arguments' types.
//!
//! A call becomes a chain of marks that collect its arguments, and one that has its name.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::functions::core::get_field;
use datafusion::functions::datetime::expr_fn::{date_part, to_char};
use datafusion::functions::datetime::to_timestamp_micros;
use datafusion::functions::{math, unicode};
use datafusion::functions_nested::expr_fn::{
    array_concat, array_element, array_length, array_reverse, arrays_zip, cardinality, map_extract,
};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, GroupingSet, cast, lit, try_cast, when};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};
use datafusion_spark::function::{datetime, string};

use super::operators::null;
use super::patterns;
use crate::sql::marks::Mark;
use crate::time::instant;

const SPARK: Mark = Mark("spark");
const ARGUMENT: &str = "argument";

pub(super) fn call(name: &str, arguments: impl IntoIterator<Item = ast::Expr>) -> ast::Expr {
    let collect = |earlier, next| SPARK.join(earlier, ARGUMENT, next);
    SPARK.join(arguments.into_iter().fold(null(), collect), name, null())
}

#[derive(Debug)]
pub(crate) struct Typed(pub Arc<ConfigOptions>);

impl ExprPlanner for Typed {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let Some(name) = SPARK.read(&expr.op) else { return Ok(PlannerResult::Original(expr)) };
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
        // A lambda's parameter has no type yet.
        let types = Vec::from_iter(
            arguments.iter().map(|own| own.get_type(schema).unwrap_or(DataType::Null)),
        );
        if let ("divide", [left, right]) = (name, &arguments[..]) {
            let [left, right] = [left.clone(), right.clone()];
            return Ok(match types.iter().all(|own| own.is_integer() || own.is_null()) {
                true => PlannerResult::Planned(divide_integers(left, right)?),
                false => PlannerResult::Original(RawBinaryExpr {
                    op: BinaryOperator::Divide,
                    left,
                    right,
                }),
            });
        }
        self.plan(name, arguments, &types).map(PlannerResult::Planned)
    }
}

impl Typed {
    fn plan(&self, name: &str, all: Vec<Expr>, types: &[DataType]) -> Result<Expr> {
        use DataType::{Date32, Float64, Int32, Int64, Map, Struct, Timestamp, Utf8};
        let (Some(x), Some(kind)) = (all.first().cloned(), types.first()) else {
            return plan_err!("{name} needs an argument");
        };
        let (y, instant) = (all.last().cloned().unwrap_or_default(), instant(&self.0));
        Ok(match (name, kind) {
            ("quotient", _) if types.iter().all(DataType::is_integer) => cast(x / y, Int64),
            ("quotient", _) => cast(math::trunc().call(vec![x / y]), Int64),
            ("concat", _) if types.iter().any(DataType::is_list) => {
                unless_null(&all, array_concat(all.clone()))?
            }
            ("concat", _) => {
                let text = |(x, kind): (Expr, &DataType)| {
                    if kind.is_string() || kind.is_binary() {
                        Ok(x)
                    } else {
                        self.plan("text", vec![x], std::slice::from_ref(kind))
                    }
                };
                string::concat().call(all.into_iter().zip(types).map(text).collect::<Result<_>>()?)
            }
            ("reverse", _) if kind.is_list() => array_reverse(x),
            ("reverse", _) => unicode::reverse().call(vec![x]),
            ("size", Map(..)) => cast(cardinality(x), Int32),
            ("size", _) => cast(array_length(x), Int32),
            ("element" | "subscript", Map(..)) => array_element(map_extract(x, y), lit(1_i64)),
            ("subscript", Struct(_)) => get_field().call(all),
            ("subscript", _) => {
                array_element(x, when(y.clone().gt_eq(lit(0)), y + lit(1_i64)).end()?)
            }
            ("element", _) => array_element(x, y),
            ("zip", _) => unless_null(&all, arrays_zip(all.clone()))?,
            ("text", Timestamp(..)) => {
                let text = to_char(self.plan("moment", all, types)?, lit("%Y-%m-%d %H:%M:%S%.6f"));
                let trim =
                    |text, sign| datafusion::functions::string::rtrim().call(vec![text, lit(sign)]);
                trim(trim(text, "0"), ".")
            }
            ("text", _) => cast(x, Utf8),
            ("instant" | "try_instant", _) if kind.is_numeric() => {
                cast(cast(x * lit(1_000_000_i64), Int64), instant)
            }
            ("instant", _) => cast(x, instant),
            ("try_instant", _) => try_cast(x, instant),
            ("number", Timestamp(..)) => cast(cast(cast(x, instant), Int64), Float64) / lit(1e6),
            ("number", _) => x,
            ("moment", Timestamp(_, Some(_))) => cast(x, instant),
            ("moment", _) if kind.is_string() || kind.is_null() => cast(x, instant),
            ("moment", _) => x,
            ("day", Timestamp(_, Some(_))) => cast(cast(x, instant), Date32),
            ("day", _) => cast(x, Date32),
            ("parse", _) if kind.is_string() => {
                let (defaults, pattern) = patterns::completed(text_of(&y));
                let text = string::concat().call(vec![x, lit(defaults)]);
                cast(to_timestamp_micros(&self.0).call(vec![text, lit(pattern)]), instant)
            }
            ("parse", _) => cast(x, instant),
            ("part", _) if is_seconds(&x) => {
                let micros = cast(date_part(lit("microsecond"), y), DataType::Decimal128(10, 0));
                cast(
                    micros * lit(ScalarValue::Decimal128(Some(1), 6, 6)),
                    DataType::Decimal128(8, 6),
                )
            }
            ("part", _) => datetime::date_part().call(all),
            _ => return plan_err!("there is no function 'typed_{name}'"),
        })
    }
}

fn text_of(literal: &Expr) -> &str {
    literal.as_literal().and_then(ScalarValue::try_as_str).flatten().unwrap_or_default()
}

fn is_seconds(part: &Expr) -> bool {
    ["s", "sec", "secs", "second", "seconds"].contains(&text_of(part).to_lowercase().as_str())
}

/// A zero divisor is an error, as it is for the integers themselves.
fn divide_integers(left: Expr, right: Expr) -> Result<Expr> {
    let [dividend, divisor] = [&left, &right].map(|side| cast(side.clone(), DataType::Float64));
    if right.as_literal().is_some_and(|value| {
        ScalarValue::new_zero(&value.data_type()).is_ok_and(|zero| zero != *value)
    }) {
        return Ok(dividend / divisor);
    }
    let failing = cast(left / right.clone(), DataType::Float64);
    when(right.eq(lit(0)), failing).otherwise(dividend / divisor)
}

fn unless_null(arguments: &[Expr], result: Expr) -> Result<Expr> {
    let known = arguments.iter().map(|own| own.clone().is_not_null()).reduce(Expr::and);
    when(known.unwrap_or(lit(true)), result).end()
}
