//! `to_timestamp` and its kin in a session that has a time zone. DataFusion takes whole seconds for
//! a local time, and leaves the zone off a column that it has parsed.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, cast};

pub(super) fn convert(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    if let Some(ticks) = rewrapped(&expr) {
        return Ok(Transformed::yes(ticks.clone()));
    }
    let argument = match &expr {
        Expr::ScalarFunction(call) if call.name().starts_with("to_timestamp") => call.args.first(),
        _ => None,
    };
    let Some(argument) = argument else { return Ok(Transformed::no(expr)) };
    let (given, result) = (argument.get_type(schema)?, expr.get_type(schema)?);
    let zoned =
        |ticks, unit, zone| cast(cast(ticks, DataType::Int64), DataType::Timestamp(unit, zone));
    let takes_seconds =
        matches!(&expr, Expr::ScalarFunction(call) if call.name() == "to_timestamp");
    Ok(match result.clone() {
        DataType::Timestamp(unit, zone @ Some(_)) if given.is_string() => {
            Transformed::yes(zoned(expr, unit, zone))
        }
        DataType::Timestamp(_, zone @ Some(_)) if given.is_integer() && takes_seconds => {
            Transformed::yes(cast(zoned(argument.clone(), TimeUnit::Second, zone), result))
        }
        _ => Transformed::no(expr),
    })
}

/// The integer that a second pass has made a timestamp and an integer again.
fn rewrapped(expr: &Expr) -> Option<&Expr> {
    fn cast_to(expr: &Expr, is_target: fn(&DataType) -> bool) -> Option<&Expr> {
        let Expr::Cast(cast) = expr else { return None };
        is_target(cast.field.data_type()).then_some(&cast.expr)
    }
    let is_ticks = |to: &DataType| *to == DataType::Int64;
    let ticks = cast_to(cast_to(expr, is_ticks)?, |to| matches!(to, DataType::Timestamp(..)))?;
    cast_to(ticks, is_ticks).map(|_| ticks)
}
