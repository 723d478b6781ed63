//! Sorts by numbers and texts. The rows are read while they fit. If all do, they are sorted by packed keys.
//! Otherwise they go, with the rest, to the sort that spills.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use futures::{StreamExt, TryStreamExt, stream};
use pelton_base::plans::PhysicalPlan;

use super::Guard;
use super::budget::Budget;
use super::compact::compact_for;
use super::feed::{Batches, Feed, batches, keeping};
use super::guarded::Remedy;
use super::sorted_runs::SortedRuns;
use crate::sort::{BYTES_PER_ROW, FirstRows, can_pack, sort_packed};

pub(super) struct HeldSort {
    order: LexOrdering,
    first_rows: Option<FirstRows>,
    feed: Arc<Feed>,
    /// Reads from the feed.
    spilling: Arc<SortedRuns>,
    budget: Budget,
    metrics: ExecutionPlanMetricsSet,
}

/// Each column is copied once.
fn cost(batch: &RecordBatch) -> usize {
    let bytes = get_record_batch_memory_size(batch);
    bytes + bytes / batch.num_columns().max(1) + BYTES_PER_ROW * batch.num_rows()
}

impl HeldSort {
    pub fn of(
        operator: &PhysicalPlan,
        guard: &Guard,
        first_rows: Option<FirstRows>,
    ) -> Result<Option<Self>> {
        let sort = operator.downcast_ref::<SortExec>().filter(|sort| {
            let is_sorted =
                sort.input().equivalence_properties().ordering_satisfy(sort.expr().clone());
            sort.fetch().is_none()
                && matches!(is_sorted, Ok(false))
                && can_pack(sort.expr(), &operator.schema())
        });
        let Some(order) = sort.map(|sort| sort.expr().clone()) else { return Ok(None) };
        let ((operator, feed), budget) = (Feed::beneath(operator)?, guard.budget.clone());
        let (spilling, metrics) =
            (SortedRuns::of(&operator, guard)?.map(Arc::new), Default::default());
        Ok(spilling.map(|spilling| Self { order, first_rows, feed, spilling, budget, metrics }))
    }

    async fn sort(
        self: Arc<Self>,
        mut input: Batches,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<Batches> {
        let (schema, claim, mut held) = (input.schema(), self.budget.claim(), Vec::new());
        let mut fits = true;
        while fits && let Some(batch) = input.try_next().await? {
            let batch = compact_for(&self.budget, batch)?;
            fits = claim.has_room(cost(&batch));
            claim.grow(cost(&batch));
            held.push(batch);
        }
        if fits {
            let batch_rows = context.session_config().batch_size();
            match sort_packed(Arc::clone(&schema), held, (&self.order, self.first_rows), batch_rows)
                .await?
            {
                Ok(rows) => {
                    let metrics = BaselineMetrics::new(&self.metrics, partition);
                    let rows = rows.map_ok(move |batch| batch.record_output(&metrics));
                    return Ok(keeping(batches(schema, rows), claim));
                }
                Err(unsorted) => {
                    (held, input) = (unsorted, batches(Arc::clone(&schema), stream::empty()))
                }
            }
        }
        // The other sort claims each batch for itself.
        let held = stream::iter(held).inspect(move |batch| claim.shrink(cost(batch)));
        self.feed.put(partition, batches(schema, held.map(Ok).chain(input)));
        Arc::clone(&self.spilling).execute(partition, context)
    }
}

impl Remedy for HeldSort {
    fn execute(self: Arc<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let input = self.feed.input().execute(partition, Arc::clone(&context))?;
        Ok(batches(
            input.schema(),
            stream::once(self.sort(input, partition, context)).try_flatten(),
        ))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let mut all = self.spilling.metrics().unwrap_or_default();
        self.metrics.clone_inner().iter().for_each(|metric| all.push(Arc::clone(metric)));
        Some(all)
    }
}
