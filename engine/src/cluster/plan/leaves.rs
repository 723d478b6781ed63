//! Gives each task its share of a table.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use pelton_base::batch_of;
use pelton_base::plans::{PhysicalPlan, some_files, source_of};
use pelton_cluster::shuffle::{Part, ShuffleReadExec};

use crate::task::FlowSource;

/// A leaf for each task, or `None` if this one cannot be divided.
pub(super) fn divide(leaf: &PhysicalPlan, tasks: usize) -> Result<Option<Vec<PhysicalPlan>>> {
    let partitions = leaf.output_partitioning().partition_count();
    let (files, table) = (source_of::<FileScanConfig>(leaf), source_of(leaf));
    let flow = source_of::<FlowSource>(leaf);
    if partitions < 2 || (files.is_none() && table.is_none() && flow.is_none()) {
        return Ok(None);
    }
    let share = |task: usize| {
        let own = task * partitions / tasks..(task + 1) * partitions / tasks;
        match (files, table, flow) {
            (Some(scan), ..) if !own.is_empty() => Ok(some_files(scan, own)),
            (_, Some(table), _) if !own.is_empty() => some_batches(table, own),
            (.., Some(flow)) if !own.is_empty() => {
                Ok(DataSourceExec::from_data_source(flow.some_partitions(own)) as PhysicalPlan)
            }
            _ => Ok(no_rows_like(leaf)),
        }
    };
    (0..tasks).map(share).collect::<Result<_>>().map(Some)
}

/// Unlike an `EmptyExec`, it promises the same order.
pub(super) fn no_rows_like(node: &PhysicalPlan) -> PhysicalPlan {
    let known = node.equivalence_properties().clone();
    Arc::new(ShuffleReadExec::new(Part::Nothing, None, known, Partitioning::UnknownPartitioning(1)))
}

/// These partitions, with only the columns that are read.
pub(super) fn some_batches(
    table: &MemorySourceConfig,
    partitions: Range<usize>,
) -> Result<PhysicalPlan> {
    let mut partitions = table.partitions()[partitions].to_vec();
    let mut schema = table.original_schema();
    if let Some(columns) = table.projection() {
        schema = Arc::new(schema.project(columns)?);
        for batch in partitions.iter_mut().flatten() {
            *batch = batch.project(columns)?;
        }
    }
    // Each `INSERT` adds batches with a schema of their own, and only one is sent with them all.
    for batch in partitions.iter_mut().flatten() {
        *batch = batch_of(&schema, batch.columns().to_vec(), batch.num_rows())?;
    }
    let projected = MemorySourceConfig::try_new(&partitions, schema, None)?
        .with_limit(table.fetch())
        .try_with_sort_information(table.sort_information().to_vec())?;
    Ok(DataSourceExec::from_data_source(projected))
}
