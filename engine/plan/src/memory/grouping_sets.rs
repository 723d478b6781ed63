//! A partial aggregate of grouping sets. The rows are grouped once, by all keys, and those groups are
//! [rolled up](crate::rollup) as many at a time as fit.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use futures::{StreamExt, TryStreamExt, stream};
use pelton_base::plans::PhysicalPlan;

use super::Guard;
use super::budget::Budget;
use super::collecting::growing_state;
use super::compact::row_bytes;
use super::feed::{Batches, Feed, batches, keeping, replay};
use super::guarded::{Guarded, Remedy};
use crate::rollup::Rollup;

/// More groups at a time would leave the processor's cache, and gain little.
const MOST_GROUPS: usize = 1 << 20;

pub(super) struct GroupingSets {
    finest: PhysicalPlan,
    /// It reads from the feed, and runs only to give the totals of no rows.
    stock: PhysicalPlan,
    feed: Arc<Feed>,
    rollup: Rollup,
    sets: usize,
    budget: Budget,
    metrics: ExecutionPlanMetricsSet,
}

impl GroupingSets {
    pub fn of(operator: &PhysicalPlan, guard: &Guard) -> Result<Option<Self>> {
        let aggregate = operator.downcast_ref::<AggregateExec>().filter(|own| {
            let is_plain = *own.input_order_mode() == InputOrderMode::Linear
                && own.limit_options().is_none()
                && growing_state(own).is_none();
            guard.has_rewrites
                && *own.mode() == AggregateMode::Partial
                && own.group_expr().has_grouping_set()
                && is_plain
        });
        let Some((aggregate, rollup)) = aggregate.and_then(|own| Some((own, Rollup::of(own)?)))
        else {
            return Ok(None);
        };
        let (keys, input) = (aggregate.group_expr(), Arc::clone(aggregate.input()));
        let (calls, filters) = (aggregate.aggr_expr().to_vec(), aggregate.filter_expr().to_vec());
        let finest = AggregateExec::try_new(
            AggregateMode::Partial,
            PhysicalGroupBy::new_single(keys.expr().to_vec()),
            calls,
            filters,
            input,
            aggregate.input_schema(),
        )?;
        let (finest, (stock, feed)) =
            (Guarded::wrap(Arc::new(finest), guard, Default::default())?, Feed::beneath(operator)?);
        Ok(Some(Self {
            finest,
            stock,
            feed,
            rollup,
            sets: keys.groups().len(),
            budget: guard.budget.clone(),
            metrics: Default::default(),
        }))
    }

    /// The rows that the next groups make, unless there are none.
    async fn next(&self, finest: &mut Batches, batch_rows: usize) -> Result<Option<Batches>> {
        let (claim, mut held, mut groups) = (self.budget.claim(), Vec::new(), 0);
        while groups < MOST_GROUPS
            && (held.is_empty() || claim.has_room(0))
            && let Some(batch) = finest.try_next().await?
        {
            // Each set may have as many groups.
            claim.grow(
                self.sets * batch.num_rows() * row_bytes(&batch.slice(0, batch.num_rows().min(64))),
            );
            groups += batch.num_rows();
            held.extend((batch.num_rows() > 0).then_some(batch));
        }
        if held.is_empty() {
            return Ok(None);
        }
        Ok(Some(keeping(
            replay(self.stock.schema(), self.rollup.expand(held, batch_rows).await?),
            claim,
        )))
    }
}

impl Remedy for GroupingSets {
    fn execute(self: Arc<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let finest = self.finest.execute(partition, Arc::clone(&context))?;
        let finest = batches(finest.schema(), finest.fuse());
        let (schema, metrics) =
            (self.stock.schema(), BaselineMetrics::new(&self.metrics, partition));
        let next = move |(mut finest, is_first): (Batches, bool)| {
            let (this, context) = (Arc::clone(&self), Arc::clone(&context));
            async move {
                let mut rows =
                    this.next(&mut finest, context.session_config().batch_size()).await?;
                if rows.is_none() && is_first {
                    this.feed.put(partition, replay(this.feed.schema(), Vec::new()));
                    rows = Some(this.stock.execute(partition, context)?);
                }
                Result::<_>::Ok(rows.map(|rows| (rows, (finest, false))))
            }
        };
        let rows = stream::try_unfold((finest, true), next).try_flatten();
        Ok(batches(schema, rows.map_ok(move |own: RecordBatch| own.record_output(&metrics))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
