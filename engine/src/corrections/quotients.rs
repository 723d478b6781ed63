//! Gives a quotient of decimals enough places.
//!
//! Arrow gives it four more than the dividend has, so `1 / 30000.0` would be zero.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, cast};

/// The places that a quotient should have, and those of them that Arrow adds.
const PLACES: i16 = 10;
const ADDED_BY_ARROW: i16 = 4;

/// Adds places to the dividend, as far as the largest quotient still fits. Types are not coerced yet.
pub(super) fn widen(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    if let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Divide, right }) = &mut expr
        && let (Ok(dividend), Ok(divisor)) = (left.get_type(schema), right.get_type(schema))
        && (dividend.is_decimal() || divisor.is_decimal())
        && let (Some((digits, places)), Some((_, shift))) = (shape(&dividend), shape(&divisor))
    {
        let room = i16::from(DECIMAL128_MAX_PRECISION) - digits - shift.max(0) - ADDED_BY_ARROW;
        let more = (PLACES - ADDED_BY_ARROW - places).min(room);
        if more > 0 {
            let wider = DataType::Decimal128((digits + more) as u8, (places + more) as i8);
            **left = cast(std::mem::take(left.as_mut()), wider);
            return Ok(Transformed::yes(expr));
        }
    }
    Ok(Transformed::no(expr))
}

/// The digits of an exact type, and how many of them follow the point.
fn shape(data_type: &DataType) -> Option<(i16, i16)> {
    match *data_type {
        DataType::Decimal32(digits, places)
        | DataType::Decimal64(digits, places)
        | DataType::Decimal128(digits, places) => Some((digits.into(), places.into())),
        _ => data_type.is_integer().then_some((20, 0)),
    }
}
