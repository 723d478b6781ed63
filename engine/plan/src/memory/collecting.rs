//! Aggregates whose state grows with their input, such as `array_agg`, `median` and distinct counts.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::metrics::MetricsSet;
use futures::StreamExt;
use pelton_base::columns::{holds, used_bytes};
use pelton_base::plans::PhysicalPlan;

use super::budget::Budget;
use super::compact::compact_for;
use super::feed::{Batches, Feed, batches, private_context};
use super::guarded::Remedy;

/// Such a state is copied as it is given out or outgrows its table, and DataFusion counts one copy.
pub(super) const COPIES: usize = 2;

pub(super) fn state_types(aggregate: &AggregateExec) -> impl Iterator<Item = DataType> {
    let fields = aggregate.aggr_expr().iter().flat_map(|call| call.state_fields()).flatten();
    fields.map(|field| field.data_type().clone())
}

/// The type of a state that grows, if there is one. `string_agg` keeps the only large text.
pub(super) fn growing_state(aggregate: &AggregateExec) -> Option<DataType> {
    use DataType::{LargeList, LargeUtf8, List};
    state_types(aggregate).find(|state| matches!(state, List(_) | LargeList(_) | LargeUtf8))
}

/// Whether it keeps string views. DataFusion counts those, but not the bytes that they point to.
pub(super) fn keeps_views(aggregate: &AggregateExec) -> bool {
    let calls = aggregate.aggr_expr().iter().filter(|call| !call.is_distinct());
    let mut states = calls.flat_map(|call| call.state_fields()).flatten();
    states.any(|state| state.data_type().is_list() && holds_views(state.data_type()))
}

/// What such an aggregate may keep of a batch.
pub(super) fn viewed_bytes(batch: &RecordBatch) -> usize {
    let columns = batch.columns().iter().filter(|column| holds_views(column.data_type()));
    columns.map(|column| used_bytes(column)).sum()
}

fn holds_views(data_type: &DataType) -> bool {
    holds(data_type, |own| matches!(own, DataType::Utf8View | DataType::BinaryView))
}

/// One with no `GROUP BY`. It cannot spill, and is only counted.
pub(super) struct Collecting {
    /// Reads from the feed.
    operator: PhysicalPlan,
    feed: Arc<Feed>,
    budget: Budget,
}

impl Collecting {
    pub fn of(operator: &PhysicalPlan, budget: &Budget) -> Result<Option<Self>> {
        let collects = operator.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
            aggregate.group_expr().is_true_no_grouping() && growing_state(aggregate).is_some()
        });
        if !collects {
            return Ok(None);
        }
        let (operator, feed) = Feed::beneath(operator)?;
        Ok(Some(Self { operator, feed, budget: budget.clone() }))
    }
}

impl Remedy for Collecting {
    fn execute(self: Arc<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let pool: Arc<dyn MemoryPool> = Arc::new(WithCopies(self.budget.clone()));
        let mut input = self.feed.input().execute(partition, Arc::clone(&context))?;
        if self.operator.downcast_ref().is_some_and(keeps_views) {
            let (memory, budget) =
                (MemoryConsumer::new("an aggregate").register(&pool), self.budget.clone());
            let count = move |batch: Result<RecordBatch>| {
                let batch = compact_for(&budget, batch?)?;
                memory.try_grow(viewed_bytes(&batch)).map(|()| batch)
            };
            input = batches(input.schema(), input.map(count));
        }
        self.feed.put(partition, input);
        self.operator.execute(partition, private_context(&context, &context.runtime_env(), pool))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.operator.metrics()
    }
}

#[derive(Debug)]
struct WithCopies(Budget);

impl fmt::Display for WithCopies {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl MemoryPool for WithCopies {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn grow(&self, holder: &MemoryReservation, bytes: usize) {
        self.0.grow(holder, COPIES * bytes);
    }

    fn shrink(&self, holder: &MemoryReservation, bytes: usize) {
        self.0.shrink(holder, COPIES * bytes);
    }

    fn try_grow(&self, holder: &MemoryReservation, bytes: usize) -> Result<()> {
        self.0.try_grow(holder, COPIES * bytes)
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.0.memory_limit()
    }
}
