//! Window frames that reach days or months from an instant.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, WindowFrameBound};

use crate::calendar::moment::Clock;
use crate::casts;

/// Measures such a frame on the zone's clock. DataFusion misplaces an end that summer time skips or
/// repeats.
pub(super) fn on_the_clock(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let uses_calendar = |bound: &WindowFrameBound| match bound {
        WindowFrameBound::Preceding(ScalarValue::IntervalMonthDayNano(Some(offset)))
        | WindowFrameBound::Following(ScalarValue::IntervalMonthDayNano(Some(offset))) => {
            offset.months != 0 || offset.days != 0
        }
        _ => false,
    };
    if let Expr::WindowFunction(call) = &mut expr
        && let (frame, [key]) = (&mut call.params.window_frame, call.params.order_by.as_mut_slice())
        && (uses_calendar(&frame.start_bound) || uses_calendar(&frame.end_bound))
        && let kind @ DataType::Timestamp(unit, _) = key.expr.get_type(schema)?
        && !Clock::of(&kind)?.zone.is_fixed()
    {
        let instant = std::mem::take(&mut key.expr);
        key.expr = casts::CHECKED.call(vec![instant], DataType::Timestamp(unit, None));
        return Ok(Transformed::yes(expr));
    }
    Ok(Transformed::no(expr))
}
