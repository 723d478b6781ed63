//! What DataFusion's protobuf leaves out of an operator without a word.

use std::sync::Arc;

use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::Node;

pub(super) fn loss(node: &Node) -> Option<&'static str> {
    let skip = node.downcast_ref().map(GlobalLimitExec::skip);
    if node.fetch().max(skip) > Some(u32::MAX as usize) {
        return Some("its limit is too large to be sent to a worker");
    }
    if node.is::<LazyMemoryExec>() && node.schema().fields().is_empty() {
        return Some("a series whose values are not read cannot be sent to a worker");
    }
    let bounded = node.downcast_ref().map(BoundedWindowAggExec::window_expr);
    let windows = bounded.or(node.downcast_ref().map(WindowAggExec::window_expr))?;
    (!windows.iter().all(is_plain))
        .then_some("a window with FILTER or IGNORE NULLS cannot be sent to a worker")
}

/// Only `Debug` tells of these fields. Should its text change, no window counts as plain.
fn is_plain(window: &Arc<dyn WindowExpr>) -> bool {
    let any = window.as_any();
    if let Some(standard) = any.downcast_ref::<StandardWindowExpr>() {
        let function = format!("{:?}", standard.get_standard_func_expr());
        return function.ends_with("is_reversed: false, ignore_nulls: false }");
    }
    let sliding = any.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr);
    let aggregate =
        sliding.or(any.downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr));
    aggregate.is_some_and(|aggregate| !aggregate.is_reversed())
        && format!("{window:?}").ends_with("filter: None }")
}
