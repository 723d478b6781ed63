//! What the division of a plan needs to know of its operators.

use std::hash::{DefaultHasher, Hash, Hasher};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, ParquetSource};
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode, SortMergeJoinExec,
};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::union::InterleaveExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use pelton_base::plans::PhysicalPlan;
use pelton_cluster::protocol::Locality;
use pelton_plan::optimizer::gives_no_left_row_alone;

use crate::task::FlowSource;

/// The aggregates that the order of their rows does not change, apart from rounding.
const ORDERLESS: &[&str] = &["avg", "bool_and", "bool_or", "count", "max", "min", "sum"];

pub(crate) fn source_of<S: DataSource>(node: &PhysicalPlan) -> Option<&S> {
    node.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

pub(super) fn file_bytes(groups: &[FileGroup]) -> u64 {
    groups.iter().flat_map(FileGroup::iter).map(|file| file.effective_size()).sum()
}

/// About how many bytes its leaves read. One that does not say counts as endless.
pub(super) fn scanned_bytes(node: &PhysicalPlan) -> u64 {
    if let Some(scan) = source_of::<FileScanConfig>(node) {
        let all = scan.file_schema().fields().len().max(1);
        let read = match scan.file_source.is::<ParquetSource>() {
            true => node.schema().fields().len().clamp(1, all),
            false => all,
        };
        file_bytes(&scan.file_groups) * read as u64 / all as u64
    } else if let Some(table) = source_of::<MemorySourceConfig>(node) {
        table.partitions().iter().flatten().map(|batch| batch.get_array_memory_size() as u64).sum()
    } else if node.is::<EmptyExec>() || node.is::<PlaceholderRowExec>() {
        0
    } else {
        node.children()
            .into_iter()
            .map(scanned_bytes)
            .reduce(u64::saturating_add)
            .unwrap_or(u64::MAX)
    }
}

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

/// The worker that keeps the dataset which the plan starts from.
pub(crate) fn near_of(plan: &PhysicalPlan) -> Option<Locality> {
    match source_of::<FlowSource>(plan) {
        Some(flow) => flow.near(),
        None => plan.children().into_iter().find_map(near_of),
    }
}

/// Whether the same rows in another order could make this one operator give other rows.
pub(super) fn is_arbitrary(node: &PhysicalPlan) -> bool {
    let mut has_volatile = false;
    let visited = node.apply_expressions(&mut |expr| {
        has_volatile |= is_volatile(expr);
        Ok(TreeNodeRecursion::Continue)
    });
    let depends_on_order = node.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
        aggregate.aggr_expr().iter().any(|call| !ORDERLESS.contains(&call.fun().name()))
    });
    visited.is_err()
        || has_volatile
        || depends_on_order
        || node.fetch().is_some()
        || node.is::<GlobalLimitExec>()
        || node.is::<WindowAggExec>()
        || node.is::<BoundedWindowAggExec>()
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
