//! What the division of a plan needs to know of its operators.

use std::hash::{DefaultHasher, Hash, Hasher};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode, SortMergeJoinExec,
};
use datafusion::physical_plan::union::InterleaveExec;
use pelton_base::plans::{PhysicalPlan, file_bytes, source_of};
use pelton_cluster::protocol::Locality;
use pelton_cluster::shuffle::{Part, ShuffleReadExec};
use pelton_plan::optimizer::gives_no_left_row_alone;

use crate::task::FlowSource;

/// A number that is the same for plans whose largest scan is of the same bytes.
pub(crate) fn files_of(plan: &PhysicalPlan) -> Option<u64> {
    let mut largest = None;
    let visit = |node: &PhysicalPlan| {
        if let Some(scan) = source_of::<FileScanConfig>(node) {
            let files = scan.file_groups.iter().flat_map(FileGroup::iter);
            let mut hasher = DefaultHasher::new();
            let first = files.map(|file| (file.path(), file.range().0)).min();
            let bytes = file_bytes(&scan.file_groups);
            (scan.object_store_url.as_str(), first, bytes).hash(&mut hasher);
            largest = largest.max(Some((bytes, hasher.finish())));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply(visit).ok()?;
    largest.map(|(_, hash)| hash)
}

/// The worker that keeps the dataset or the shared rows which a task's plan starts from.
pub(crate) fn near_of(plan: &PhysicalPlan, task: usize) -> Option<Locality> {
    match (source_of::<FlowSource>(plan), plan.downcast_ref()) {
        (Some(flow), _) => flow.near(),
        (_, Some(&ShuffleReadExec { part: Part::Shared { stage }, .. })) => {
            Some(Locality::Task { stage, task })
        }
        _ => plan.children().into_iter().find_map(|input| near_of(input, task)),
    }
}

/// Whether it joins each row of its right side to all of its left, and gives no left row alone.
pub(super) fn can_broadcast_left(node: &PhysicalPlan) -> bool {
    let join_type = match (node.downcast_ref::<HashJoinExec>(), node.downcast_ref()) {
        (Some(join), _) if join.mode == PartitionMode::CollectLeft && !join.null_aware => {
            join.join_type
        }
        (_, Some(join)) => *NestedLoopJoinExec::join_type(join),
        _ => return node.is::<CrossJoinExec>(),
    };
    gives_no_left_row_alone(join_type)
}

/// Whether each of its partitions reads only the same partition of each input.
pub(super) fn pairs_partitions(node: &PhysicalPlan) -> bool {
    let hash_join = node.downcast_ref::<HashJoinExec>();
    hash_join.is_some_and(|join| join.mode == PartitionMode::Partitioned && !join.null_aware)
        || node.is::<SortMergeJoinExec>()
        || node.is::<InterleaveExec>()
}
