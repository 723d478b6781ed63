//! Merges sorted streams on every core. One thread only cuts them into slabs, in which every row comes
//! before all later rows. Others merge the slabs, which are then given out in their order.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::row::{OwnedRow, RowConverter, SortField};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryPool, MemoryReservation, UnboundedMemoryPool,
};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use pelton_base::plans::PhysicalPlan;

use super::packed::{can_pack, sort_packed};
use crate::memory::{Batches, Budget, Remedy, batches, replay, row_bytes};

/// With less for each input, the slabs under way would matter.
const LEAST_BUDGET_EACH: usize = 256 << 20;
/// The slabs under way take at most this part of the budget.
const PARTS_OF_BUDGET: usize = 16;

pub(crate) struct ParallelMerge {
    input: PhysicalPlan,
    order: LexOrdering,
    room: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl ParallelMerge {
    /// Takes the merge of a whole sort. Any other may be read only in part, or have slow inputs.
    pub fn of(operator: &PhysicalPlan, budget: &Budget) -> Option<Self> {
        let merge = operator.downcast_ref::<SortPreservingMergeExec>()?;
        let (input, order) = (Arc::clone(merge.input()), merge.expr().clone());
        let inputs = input.output_partitioning().partition_count();
        let is_whole = input.is::<SortExec>() && input.fetch().or(operator.fetch()).is_none();
        let (room, metrics) = (budget.limit() / PARTS_OF_BUDGET, ExecutionPlanMetricsSet::new());
        (is_whole && inputs > 1 && budget.limit() / inputs >= LEAST_BUDGET_EACH).then_some(Self {
            input,
            order,
            room,
            metrics,
        })
    }

    async fn merge(
        self: Arc<Self>,
        slab: Vec<Vec<RecordBatch>>,
        batch_rows: usize,
    ) -> Result<Vec<RecordBatch>> {
        let schema = self.input.schema();
        if slab.len() == 1 {
            return Ok(slab.concat());
        } else if can_pack(&self.order, &schema)
            // Ranking texts would cost more than comparing each with a few others.
            && !self.order.iter().any(|key| key.expr.data_type(&schema).is_ok_and(|own| own.is_string()))
            && let Ok(rows) =
                sort_packed(Arc::clone(&schema), slab.concat(), (&self.order, None), batch_rows).await?
        {
            return rows.try_collect().await;
        }
        let pool: Arc<dyn MemoryPool> = Arc::new(UnboundedMemoryPool::default());
        let merged = StreamingMergeBuilder::new()
            .with_streams(slab.into_iter().map(|own| replay(Arc::clone(&schema), own)).collect())
            .with_schema(schema)
            .with_expressions(&self.order)
            .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
            .with_batch_size(batch_rows)
            .with_reservation(MemoryConsumer::new("a slab").register(&pool));
        merged.build()?.try_collect().await
    }
}

impl Remedy for ParallelMerge {
    fn execute(self: Arc<Self>, _: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (schema, batch_rows) = (self.input.schema(), context.session_config().batch_size());
        let inputs = (0..self.input.output_partitioning().partition_count()).map(|partition| {
            let mut builder = RecordBatchReceiverStreamBuilder::new(Arc::clone(&schema), 2);
            let (sender, mut rows) =
                (builder.tx(), self.input.execute(partition, Arc::clone(&context))?);
            builder.spawn(async move {
                while let Some(batch) = rows.next().await
                    && sender.send(batch).await.is_ok()
                {}
                Ok(())
            });
            Ok(Input { rest: Some(builder.build()), held: Vec::new() })
        });
        let slabs = Slabs {
            inputs: inputs.collect::<Result<_>>()?,
            keys: Keys::new(&self.order, &schema)?,
            running: Default::default(),
            memory: MemoryConsumer::new("a merge")
                .with_can_spill(true)
                .register(context.memory_pool()),
            merge: Arc::clone(&self),
            batch_rows,
        };
        let metrics = BaselineMetrics::new(&self.metrics, 0);
        let rows = stream::try_unfold(slabs, Slabs::next).map_ok(|own| stream::iter(own).map(Ok));
        Ok(batches(
            schema,
            rows.try_flatten().map_ok(move |own: RecordBatch| own.record_output(&metrics)),
        ))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

struct Keys(LexOrdering, RowConverter);

impl Keys {
    fn new(order: &LexOrdering, schema: &SchemaRef) -> Result<Self> {
        let fields = order
            .iter()
            .map(|key| Ok(SortField::new_with_options(key.expr.data_type(schema)?, key.options)));
        Ok(Self(order.clone(), RowConverter::new(fields.collect::<Result<_>>()?)?))
    }

    fn of(&self, batch: &RecordBatch, row: usize) -> Result<OwnedRow> {
        let row = batch.slice(row, 1);
        let keys = self.0.iter().map(|key| key.expr.evaluate(&row)?.into_array(1));
        Ok(self.1.convert_columns(&keys.collect::<Result<Vec<_>>>()?)?.row(0).owned())
    }

    fn of_last(&self, batch: &RecordBatch) -> Result<OwnedRow> {
        self.of(batch, batch.num_rows() - 1)
    }
}

struct Input {
    /// Absent once it has ended.
    rest: Option<Batches>,
    /// None is empty.
    held: Vec<RecordBatch>,
}

impl Input {
    async fn fill(&mut self, rows: usize) -> Result<()> {
        while self.held.iter().map(RecordBatch::num_rows).sum::<usize>() < rows
            && let Some(rest) = &mut self.rest
        {
            match rest.try_next().await? {
                Some(batch) => self.held.extend((batch.num_rows() > 0).then_some(batch)),
                None => self.rest = None,
            }
        }
        Ok(())
    }

    /// Gives up the rows whose keys are at most `last`.
    fn take_up_to(&mut self, last: &OwnedRow, keys: &Keys) -> Result<Vec<RecordBatch>> {
        let mut taken = Vec::new();
        while !self.held.is_empty() && keys.of_last(&self.held[0])? <= *last {
            taken.push(self.held.remove(0));
        }
        let Some(batch) = self.held.first_mut() else { return Ok(taken) };
        let (mut low, mut high) = (0, batch.num_rows() - 1);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) =
                if keys.of(batch, middle)? <= *last { (middle + 1, high) } else { (low, middle) };
        }
        taken.extend((low > 0).then(|| batch.slice(0, low)));
        *batch = batch.slice(low, batch.num_rows() - low);
        Ok(taken)
    }
}

struct Slabs {
    merge: Arc<ParallelMerge>,
    inputs: Vec<Input>,
    keys: Keys,
    /// Oldest first, each with its bytes.
    running: std::collections::VecDeque<(SpawnedTask<Result<Vec<RecordBatch>>>, usize)>,
    memory: MemoryReservation,
    batch_rows: usize,
}

impl Slabs {
    async fn next(mut self) -> Result<Option<(Vec<RecordBatch>, Self)>> {
        while self.running.len() < self.inputs.len() && self.memory.size() <= self.merge.room {
            let slab = self.cut().await?;
            if slab.is_empty() {
                break;
            }
            // It is held once as it came, and once merged.
            let bytes_of = |own: &RecordBatch| {
                own.num_rows() * row_bytes(&own.slice(0, own.num_rows().min(64)))
            };
            let bytes = 2 * slab.iter().flatten().map(bytes_of).sum::<usize>();
            self.memory.grow(bytes);
            self.running.push_back((
                SpawnedTask::spawn(Arc::clone(&self.merge).merge(slab, self.batch_rows)),
                bytes,
            ));
        }
        let Some((oldest, bytes)) = self.running.pop_front() else { return Ok(None) };
        let rows = oldest
            .join_unwind()
            .await
            .map_err(|cause| DataFusionError::ExecutionJoin(cause.into()))??;
        self.memory.shrink(bytes);
        Ok(Some((rows, self)))
    }

    /// The rows that are held of each input, as far as none that is yet to come could precede them.
    async fn cut(&mut self) -> Result<Vec<Vec<RecordBatch>>> {
        try_join_all(self.inputs.iter_mut().map(|input| input.fill(self.batch_rows))).await?;
        let open = self
            .inputs
            .iter()
            .filter(|input| input.rest.is_some())
            .filter_map(|own| own.held.last());
        let last = open
            .map(|batch| self.keys.of_last(batch))
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .min();
        let parts = self.inputs.iter_mut().map(|input| match &last {
            Some(last) => input.take_up_to(last, &self.keys),
            None => Ok(std::mem::take(&mut input.held)),
        });
        parts.filter(|part| !part.as_ref().is_ok_and(Vec::is_empty)).collect()
    }
}
