//! Divides a plan by the files of one table, so that no row moves between the shares.
//!
//! Each share reads all other tables whole. A GPU repeats that work faster than rows can reach it.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{
    ExecutionPlanProperties, Partitioning, replace_children_if_necessary,
};

use super::PhysicalPlan;
use super::lineage::{inputs_taken_row_by_row, is_arbitrary};
use super::scans::{scanned_bytes, some_files, source_of};

/// The shares together give the plan's rows, in other partitions. So its reader must take any.
pub struct Division {
    plan: PhysicalPlan,
    /// Which input to take at each operator, from the scan upwards.
    path: Vec<usize>,
    pub divided_bytes: u64,
    /// What every share reads.
    pub repeated_bytes: u64,
}

impl Division {
    /// By the largest table that allows so many shares.
    pub fn of(plan: &PhysicalPlan, shares: usize) -> Option<Self> {
        let is_partial = |own: &AggregateExec| *own.mode() == AggregateMode::Partial;
        let is_finished_above = plan.downcast_ref().is_some_and(is_partial)
            || plan.downcast_ref().is_some_and(SortExec::preserve_partitioning);
        let inputs = if is_finished_above { &[0] } else { inputs_taken_row_by_row(plan) };
        let (divided_bytes, path) = largest_scan(plan, inputs, shares)?;
        let repeated_bytes = scanned_bytes(plan) - divided_bytes;
        Some(Self { plan: Arc::clone(plan), path, divided_bytes, repeated_bytes })
    }

    /// The shares have all operators in common but those above the divided scan.
    pub fn share(&self, index: usize, shares: usize) -> Result<PhysicalPlan> {
        share_of(&self.plan, &self.path, (index, shares))
    }
}

fn largest_scan(node: &PhysicalPlan, inputs: &[usize], shares: usize) -> Option<(u64, Vec<usize>)> {
    if source_of::<FileScanConfig>(node).is_some() {
        let is_free = matches!(node.output_partitioning(), Partitioning::UnknownPartitioning(own) if *own >= shares);
        return (is_free && node.fetch().is_none()).then(|| (scanned_bytes(node), Vec::new()));
    }
    let children = node.children();
    let through = |&input: &usize| {
        let child = children[input];
        let (bytes, mut path) = largest_scan(child, inputs_taken_row_by_row(child), shares)?;
        // Every share must find the same rows on a join's other side.
        let could_differ =
            |other: &&PhysicalPlan| other.exists(|node| Ok(is_arbitrary(node))).unwrap_or(true);
        path.push(input);
        (!children.get(1 - input).is_some_and(could_differ)).then_some((bytes, path))
    };
    inputs.iter().filter_map(through).max_by_key(|(bytes, _)| *bytes)
}

fn share_of(node: &PhysicalPlan, path: &[usize], share: (usize, usize)) -> Result<PhysicalPlan> {
    let Some((&input, rest)) = path.split_last() else {
        let scan = source_of::<FileScanConfig>(node);
        let scan = scan.ok_or_else(|| internal_datafusion_err!("only files can be divided"))?;
        let ((index, shares), groups) = (share, scan.file_groups.len());
        return Ok(some_files(scan, index * groups / shares..(index + 1) * groups / shares));
    };
    let mut children = Vec::from_iter(node.children().into_iter().cloned());
    children[input] = share_of(&children[input], rest, share)?;
    replace_children_if_necessary(Arc::clone(node), children)
}

/// An aggregate of one step as a partial and a final one, with its partitions. Gives both.
pub fn in_two_steps(node: &PhysicalPlan) -> Option<(PhysicalPlan, PhysicalPlan)> {
    let whole = node.downcast_ref::<AggregateExec>()?;
    let needs_order = whole.aggr_expr().iter().any(|call| !call.order_bys().is_empty());
    if !matches!(whole.mode(), AggregateMode::Single | AggregateMode::SinglePartitioned)
        || needs_order
        || node.output_ordering().is_some()
        || whole.limit_options().is_some()
    {
        return None;
    }
    let step = |mode, keys, input| {
        let (calls, filters) = (whole.aggr_expr().to_vec(), whole.filter_expr().to_vec());
        let step = AggregateExec::try_new(mode, keys, calls, filters, input, whole.input_schema());
        step.ok().map(|step| Arc::new(step) as PhysicalPlan)
    };
    let keys = whole.group_expr();
    let partial = step(AggregateMode::Partial, keys.clone(), Arc::clone(whole.input()))?;
    let last = match node.output_partitioning() {
        one if one.partition_count() == 1 => {
            let together = CoalescePartitionsExec::new(Arc::clone(&partial));
            step(AggregateMode::Final, keys.as_final(), Arc::new(together))
        }
        by @ Partitioning::Hash(hashed, _) if hashed.iter().all(|key| key.is::<Column>()) => {
            let spread = RepartitionExec::try_new(Arc::clone(&partial), by.clone()).ok()?;
            step(AggregateMode::FinalPartitioned, keys.as_final(), Arc::new(spread))
        }
        _ => None,
    }?;
    (last.schema() == node.schema()).then_some((partial, last))
}
