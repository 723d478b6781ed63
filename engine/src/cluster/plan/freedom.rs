//! Which stages give the same rows however their inputs' buckets are dealt out among their tasks.

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use pelton_base::options::ClusterOptions;
use pelton_base::plans::{PhysicalPlan, inputs_taken_row_by_row};
use pelton_cluster::shuffle::{Freedom, Part, ShuffleReadExec};
use pelton_io::write::wire::writes_any_partitions;

use super::Stage;
use crate::monitor::steps::all_nodes;

/// A GPU takes far more in one task, but only of files that it has cached.
const MOST_MERGED_BYTES: u64 = 64 << 20;

pub(crate) fn freedom_of(stage: &Stage, options: &ClusterOptions) -> Option<Freedom> {
    let [first, second, ..] = &stage.plans[..] else { return None };
    let (own, other, mut divided) = (all_nodes(first), all_nodes(second), Vec::new());
    if !options.adaptive
        || own.len() != other.len()
        || own.iter().any(|node| node.is::<UnionExec>())
    {
        return None;
    }
    let mut by_range = false;
    // The tasks must differ in nothing but their shares.
    for (node, other) in own.into_iter().zip(other).filter(|(node, _)| node.children().is_empty()) {
        match node.downcast_ref::<ShuffleReadExec>().map(|reader| reader.part) {
            Some(Part::Buckets { stage }) if node.output_ordering().is_none() => {
                divided.push(stage)
            }
            Some(Part::Range { stage }) => (divided, by_range) = (vec![stage], true),
            Some(Part::Tasks { .. }) => {}
            None if Arc::ptr_eq(node, other) => {}
            _ => return None,
        }
    }
    let least_bytes = options.single_task_bytes?.0.min(MOST_MERGED_BYTES);
    (!divided.is_empty()).then(|| Freedom {
        divided,
        by_range,
        splittable: splittable(first),
        least_bytes,
    })
}

/// The stages whose rows reach the top one by one, or in groups that a later stage completes.
fn splittable(node: &PhysicalPlan) -> Vec<usize> {
    if let Some(&ShuffleReadExec { part: Part::Buckets { stage }, .. }) = node.downcast_ref() {
        return vec![stage];
    }
    let is_partial = |own: &AggregateExec| *own.mode() == AggregateMode::Partial;
    let is_finished_later = node.downcast_ref().is_some_and(is_partial)
        || node.is::<SortExec>()
        || node.is::<SortPreservingMergeExec>()
        || writes_any_partitions(node.as_ref());
    let inputs = if is_finished_later { &[0] } else { inputs_taken_row_by_row(node) };
    inputs.iter().flat_map(|&input| splittable(node.children()[input])).collect()
}
