//! Keeps an aggregate with a `FILTER` from being given the answer of another one beneath it.
//!
//! DataFusion answers `count`, `min` and `max` from statistics. It looks down the plan for the first
//! aggregate that has no filter, and takes that for the first half of the one at which it began.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;

use super::top_groups::has_aggregate;

/// Whether the rule would go wrong at this step.
pub(in crate::corrections) fn misleads(step: &Arc<dyn ExecutionPlan>) -> Result<bool> {
    let Some(total) = step.downcast_ref::<AggregateExec>() else { return Ok(false) };
    let is_filtered = total.filter_expr().iter().any(Option::is_some);
    Ok(is_filtered && total.group_expr().is_empty() && has_aggregate(total.input())?)
}
