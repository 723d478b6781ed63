//! Windows whose frames reach to the end of their `PARTITION BY` group. DataFusion's operator holds
//! its whole input, and counts none of it. Here it is run on a few whole groups at a time.

use std::mem;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::Result;
use datafusion::common::utils::evaluate_partition_ranges;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::physical_plan::windows::WindowAggExec;
use futures::{TryStreamExt, stream};
use pelton_base::plans::PhysicalPlan;
use pelton_base::preemption::without_holding_up;

use crate::memory::feed::{Batches, Feed, batches, replay};
use crate::memory::guarded::Remedy;

/// The operator takes a noticeable time for so many rows, and cannot pause.
const MANY_ROWS: usize = 100_000;

pub(in crate::memory) struct WholeGroups {
    /// Reads from the feed.
    operator: PhysicalPlan,
    feed: Arc<Feed>,
    keys: Vec<PhysicalSortExpr>,
}

impl WholeGroups {
    pub fn of(operator: &PhysicalPlan) -> Result<Option<Self>> {
        let Some(window) = operator.downcast_ref::<WindowAggExec>() else { return Ok(None) };
        let ((operator, feed), keys) = (Feed::beneath(operator)?, window.partition_by_sort_keys()?);
        Ok(Some(Self { operator, feed, keys }))
    }
}

impl Remedy for WholeGroups {
    fn execute(self: Arc<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let groups = Groups {
            input: Some(self.feed.input().execute(partition, Arc::clone(&context))?),
            keys: self.keys.clone(),
            held: Vec::new(),
            memory: MemoryConsumer::new("a window").register(context.memory_pool()),
        };
        let schema = self.operator.schema();
        let groups = stream::try_unfold(groups, Groups::next);
        let output = groups.and_then(move |rows| {
            let is_long = rows.iter().map(RecordBatch::num_rows).sum::<usize>() > MANY_ROWS;
            self.feed.put(partition, replay(self.feed.input().schema(), rows));
            let output = self.operator.execute(partition, Arc::clone(&context));
            std::future::ready(if is_long { output.map(without_holding_up) } else { output })
        });
        Ok(batches(schema, output.try_flatten()))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.operator.metrics()
    }
}

/// Cuts sorted rows where their keys change.
struct Groups {
    /// Absent once it has ended.
    input: Option<Batches>,
    keys: Vec<PhysicalSortExpr>,
    /// The start of a group. No batch is empty.
    held: Vec<RecordBatch>,
    memory: MemoryReservation,
}

impl Groups {
    async fn next(mut self) -> Result<Option<(Vec<RecordBatch>, Self)>> {
        let Some(mut input) = self.input.take() else { return Ok(None) };
        // The operator copies its input into one batch.
        let cost = |batch: &RecordBatch| 2 * get_record_batch_memory_size(batch);
        self.memory.try_resize(self.held.iter().map(cost).sum())?;
        while let Some(batch) = input.try_next().await? {
            if batch.num_rows() == 0 {
                continue;
            }
            self.memory.try_grow(cost(&batch))?;
            let Some(cut) = self.last_new_group(&batch)? else {
                self.held.push(batch);
                continue;
            };
            let rest = batch.slice(cut, batch.num_rows() - cut);
            let mut whole = mem::replace(&mut self.held, vec![rest]);
            whole.push(batch.slice(0, cut));
            self.input = Some(input);
            return Ok(Some((whole, self)));
        }
        Ok(Some((mem::take(&mut self.held), self)))
    }

    /// The last row of `batch` whose keys are not those of the row before it.
    fn last_new_group(&self, batch: &RecordBatch) -> Result<Option<usize>> {
        let last_start = |rows: &RecordBatch| -> Result<usize> {
            let keys = self.keys.iter().map(|key| key.evaluate_to_sort_column(rows));
            let keys = keys.collect::<Result<Vec<_>>>()?;
            let groups = evaluate_partition_ranges(rows.num_rows(), &keys)?;
            Ok(groups.last().map_or(0, |group| group.start))
        };
        Ok(match (last_start(batch)?, self.held.last()) {
            (0, None) => None,
            (0, Some(before)) => {
                let seam = [before.slice(before.num_rows() - 1, 1), batch.slice(0, 1)];
                (last_start(&concat_batches(batch.schema_ref(), &seam)?)? == 1).then_some(0)
            }
            (start, _) => Some(start),
        })
    }
}
