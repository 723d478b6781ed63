//! Sorts with a large `LIMIT`. A heap of the top rows cannot spill, but a whole sort can. The width
//! of the first rows decides between the two.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::sorts::sort::SortExec;
use futures::{StreamExt, TryStreamExt, stream};
use pelton_base::plans::PhysicalPlan;

use super::Guard;
use super::compact::row_bytes;
use super::feed::{Batches, Feed, batches};
use super::guarded::{Guarded, Remedy};

/// A heap of no more rows is smaller than a batch.
const FEW_ROWS: usize = 100;
/// The heap holds a row in its batch, as a key, and again as it is given out.
const COPIES: usize = 3;
const ENTRY_BYTES: usize = 100;

pub(super) struct TopK {
    /// Both read from the feed, and they share their metrics.
    heap: PhysicalPlan,
    whole_sort: PhysicalPlan,
    feed: Arc<Feed>,
    bytes_per_row: usize,
}

impl TopK {
    pub fn of(operator: &PhysicalPlan, guard: &Guard) -> Result<Option<Self>> {
        let is_large = |rows: &usize| operator.is::<SortExec>() && *rows > FEW_ROWS;
        let Some(rows) = operator.fetch().filter(is_large) else { return Ok(None) };
        let (heap, feed) = Feed::beneath(operator)?;
        let Some(sort) = heap.with_fetch(None) else { return Ok(None) };
        let whole_sort =
            Arc::new(LocalLimitExec::new(Guarded::wrap(sort, guard, Default::default())?, rows));
        let share = guard.budget.working_memory() / heap.output_partitioning().partition_count();
        Ok(Some(Self { heap, whole_sort, feed, bytes_per_row: share / rows }))
    }
}

impl Remedy for TopK {
    fn execute(self: Arc<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let schema = self.heap.schema();
        let mut input = self.feed.input().execute(partition, Arc::clone(&context))?;
        let output = async move {
            let first = input.try_next().await?;
            let cost = first.as_ref().map_or(0, |first| COPIES * row_bytes(first) + ENTRY_BYTES);
            let schema = input.schema();
            let rest = stream::iter(first.is_some().then_some(input)).flatten();
            self.feed.put(partition, batches(schema, stream::iter(first).map(Ok).chain(rest)));
            let operator = if cost <= self.bytes_per_row { &self.heap } else { &self.whole_sort };
            operator.execute(partition, context)
        };
        Ok(batches(schema, stream::once(output).try_flatten()))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.heap.metrics()
    }
}
