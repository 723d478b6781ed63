//! Lets an aggregate keep only its top groups where nothing but a sort and a limit reads them.
//!
//! DataFusion looks for the aggregate beneath windows and joins too, which need every group, and it
//! follows the sort key by its name alone.

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use pelton_base::plans::PhysicalPlan;

/// Whether the rule would go wrong at this step.
pub(in crate::corrections) fn misleads(step: &PhysicalPlan) -> Result<bool> {
    match step.downcast_ref::<SortExec>() {
        Some(sort) if sort.fetch().is_some() => match sort.expr()[0].expr.downcast_ref() {
            Some(key) => Ok(!is_safe(sort.input(), key)?),
            None => Ok(false),
        },
        _ => Ok(false),
    }
}

/// Whether the only aggregate beneath `plan`, if any, gives its rows and `key` unchanged.
fn is_safe(plan: &PhysicalPlan, key: &Column) -> Result<bool> {
    if let Some(step) = plan.downcast_ref::<ProjectionExec>()
        && let Some(source) = step.expr()[key.index()].expr.downcast_ref::<Column>()
    {
        let namesakes = step.expr().iter().map(|column| column.alias.as_str());
        if namesakes.filter(|name| [key.name(), source.name()].contains(name)).count() == 1 {
            return is_safe(step.input(), source);
        }
    } else if let Some(step) = plan.downcast_ref::<AggregateExec>() {
        return match step.mode().input_mode() {
            _ if step.group_expr().has_grouping_set() => Ok(false),
            AggregateInputMode::Raw => Ok(!has_aggregate(step.input())?),
            AggregateInputMode::Partial => is_safe(step.input(), key),
        };
    } else if plan.is::<RepartitionExec>() || plan.is::<CoalescePartitionsExec>() {
        return is_safe(plan.children()[0], key);
    }
    Ok(!has_aggregate(plan)?)
}

pub(in crate::corrections) fn has_aggregate(plan: &PhysicalPlan) -> Result<bool> {
    plan.exists(|step| Ok(step.is::<AggregateExec>()))
}
