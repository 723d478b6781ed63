//! Gives a quotient of decimals enough places.
//!
//! Arrow gives it four more than the dividend has, so `1 / 30000.0` would be zero.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{ExprSchemable, cast};
use datafusion::sql::sqlparser::ast::BinaryOperator;

/// The places that a quotient should have, and those of them that Arrow adds.
const PLACES: i16 = 10;
const ADDED_BY_ARROW: i16 = 4;

/// Adds places to the dividend, as far as the largest quotient still fits. An analyzer rule would
/// be too late: by then subqueries, `VALUES` and recursive queries have noted the type.
#[derive(Debug)]
pub(crate) struct Quotients;

impl ExprPlanner for Quotients {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        if expr.op == BinaryOperator::Divide
            && let (Ok(dividend), Ok(divisor)) =
                (expr.left.get_type(schema), expr.right.get_type(schema))
            && (dividend.is_decimal() || divisor.is_decimal())
            && let (Some((digits, places)), Some((_, shift))) = (shape(&dividend), shape(&divisor))
        {
            let room = i16::from(DECIMAL128_MAX_PRECISION) - digits - shift.max(0) - ADDED_BY_ARROW;
            let more = (PLACES - ADDED_BY_ARROW - places).min(room);
            if more > 0 {
                let wider = DataType::Decimal128((digits + more) as u8, (places + more) as i8);
                expr.left = cast(expr.left, wider);
            }
        }
        Ok(PlannerResult::Original(expr))
    }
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
