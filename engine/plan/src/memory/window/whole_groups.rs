//! Computes a window over sorted rows, a few whole `PARTITION BY` groups at a time.
//!
//! A long group is held only if a frame reaches to its end. Otherwise it goes, with all later rows, to
//! the operator that keeps only the frames.

use std::mem;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::utils::evaluate_partition_ranges;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::physical_plan::windows::WindowAggExec;
use futures::{StreamExt, TryStreamExt, future, stream};
use pelton_base::batch_of;
use pelton_base::plans::{PhysicalPlan, windows_of};
use pelton_base::preemption::without_holding_up;

use super::SlidingFrames;
use crate::memory::Guard;
use crate::memory::feed::{Batches, batches};
use crate::memory::guarded::Remedy;
use crate::window::{Call, Layout};

/// So many rows take a noticeable time, in which the work cannot pause.
const MANY_ROWS: usize = 100_000;
/// A group that need not be held takes at most this part of the budget.
const PARTS_OF_BUDGET: usize = 128;

pub(in crate::memory) struct WholeGroups {
    input: PhysicalPlan,
    schema: SchemaRef,
    keys: Vec<PhysicalSortExpr>,
    calls: Vec<Call>,
    /// What takes over at a group of more than so many bytes.
    sliding: Option<(Arc<SlidingFrames>, usize)>,
    metrics: ExecutionPlanMetricsSet,
}

impl WholeGroups {
    pub fn of(operator: &PhysicalPlan, guard: &Guard) -> Result<Option<Self>> {
        let calls = || Vec::from_iter(windows_of(operator).iter().map(Call::of));
        let (keys, sliding) = if let Some(window) = operator.downcast_ref::<WindowAggExec>() {
            (window.partition_by_sort_keys()?, None)
        } else if let Some(sliding) = SlidingFrames::of(operator)?
            && guard.has_rewrites
            && !sliding.keys.is_empty()
            && calls().iter().all(Call::is_own)
        {
            (
                sliding.keys.clone(),
                Some((Arc::new(sliding), guard.budget.limit() / PARTS_OF_BUDGET)),
            )
        } else {
            return Ok(None);
        };
        let (input, schema) = (Arc::clone(operator.children()[0]), operator.schema());
        Ok(Some(Self { input, schema, keys, calls: calls(), sliding, metrics: Default::default() }))
    }

    fn evaluate(&self, parts: &[RecordBatch]) -> Result<RecordBatch> {
        let rows = concat_batches(&self.input.schema(), parts)?;
        let mut columns = rows.columns().to_vec();
        let have_same_window = |a: &Call, b: &Call| {
            (a.stock.partition_by(), a.stock.order_by())
                == (b.stock.partition_by(), b.stock.order_by())
        };
        for calls in self.calls.chunk_by(have_same_window) {
            let layout = Layout::of(&rows, calls[0].stock.as_ref())?;
            for call in calls {
                columns.push(call.evaluate(&layout)?);
            }
        }
        Ok(batch_of(&self.schema, columns, rows.num_rows())?)
    }
}

impl Remedy for WholeGroups {
    fn execute(self: Arc<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let groups = Groups {
            input: Some(self.input.execute(partition, Arc::clone(&context))?),
            keys: self.keys.clone(),
            held: Vec::new(),
            most_bytes: self.sliding.as_ref().map(|(_, bytes)| *bytes),
            memory: MemoryConsumer::new("a window").register(context.memory_pool()),
        };
        let (schema, metrics) =
            (Arc::clone(&self.schema), BaselineMetrics::new(&self.metrics, partition));
        let output = stream::try_unfold(groups, Groups::next).map_ok(move |cut| match cut {
            Cut::Whole(parts) => {
                let rows: usize = parts.iter().map(RecordBatch::num_rows).sum();
                let (window, metrics) = (Arc::clone(&self), metrics.clone());
                let output = future::lazy(move |_| {
                    let _timer = metrics.elapsed_compute().timer();
                    window.evaluate(&parts).map(|batch| batch.record_output(&metrics))
                });
                let output =
                    batches(Arc::clone(&self.schema), stream::once(output).take(rows.min(1)));
                if rows > MANY_ROWS { without_holding_up(output) } else { output }
            }
            Cut::Rest(rows) => {
                let (sliding, _) = self.sliding.clone().expect("only then is there a limit");
                sliding.over(rows, metrics.clone(), &context)
            }
        });
        Ok(batches(schema, output.try_flatten()))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

enum Cut {
    Whole(Vec<RecordBatch>),
    /// All rows from the start of a long group on.
    Rest(Batches),
}

/// Cuts sorted rows where their keys change.
struct Groups {
    /// Absent once it has ended.
    input: Option<Batches>,
    keys: Vec<PhysicalSortExpr>,
    /// The start of a group. No batch is empty.
    held: Vec<RecordBatch>,
    most_bytes: Option<usize>,
    memory: MemoryReservation,
}

impl Groups {
    async fn next(mut self) -> Result<Option<(Cut, Self)>> {
        let Some(mut input) = self.input.take() else { return Ok(None) };
        // The rows are copied into one batch.
        let cost = |batch: &RecordBatch| 2 * get_record_batch_memory_size(batch);
        self.memory.try_resize(self.held.iter().map(cost).sum())?;
        while let Some(batch) = input.try_next().await? {
            if batch.num_rows() == 0 {
                continue;
            }
            let rows = || self.held.iter().map(RecordBatch::num_rows).sum::<usize>();
            if self
                .most_bytes
                .is_some_and(|most| self.memory.size() + cost(&batch) > most || rows() > MANY_ROWS)
            {
                self.memory.free();
                let held =
                    stream::iter(mem::take(&mut self.held).into_iter().chain([batch])).map(Ok);
                return Ok(Some((Cut::Rest(batches(input.schema(), held.chain(input))), self)));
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
            return Ok(Some((Cut::Whole(whole), self)));
        }
        Ok(Some((Cut::Whole(mem::take(&mut self.held)), self)))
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
