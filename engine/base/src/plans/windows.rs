//! Looks into DataFusion's two window operators alike.

use std::sync::Arc;

use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::PhysicalPlan;

/// The calls of a window operator. Any other operator has none.
pub fn windows_of(plan: &PhysicalPlan) -> &[Arc<dyn WindowExpr>] {
    let bounded = plan.downcast_ref().map(BoundedWindowAggExec::window_expr);
    bounded.or(plan.downcast_ref().map(WindowAggExec::window_expr)).unwrap_or_default()
}
