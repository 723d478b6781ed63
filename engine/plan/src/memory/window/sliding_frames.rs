//! Windows whose frames end before their `PARTITION BY` group does, over sorted rows.
//!
//! DataFusion's operator drops the rows that have left every frame, but keeps the bytes of their
//! strings until the group ends. This drives the same window functions, and frees and counts both.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, new_empty_array};
use arrow::compute::{concat, concat_batches};
use arrow::datatypes::SchemaRef;
use datafusion::common::utils::{evaluate_partition_ranges, get_row_at_idx};
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::window_state::PartitionBatchState;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::window::{
    PartitionBatches, PartitionWindowAggStates, WindowEvalContext, WindowExpr,
};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use futures::{TryStreamExt, stream};
use pelton_base::batch_of;
use pelton_base::plans::PhysicalPlan;

use crate::memory::compact::compact;
use crate::memory::feed::{Batches, batches};
use crate::memory::guarded::Remedy;

pub(in crate::memory) struct SlidingFrames {
    input: PhysicalPlan,
    schema: SchemaRef,
    pub(super) keys: Vec<PhysicalSortExpr>,
    functions: Vec<Arc<dyn WindowExpr>>,
    metrics: ExecutionPlanMetricsSet,
}

impl SlidingFrames {
    pub fn of(operator: &PhysicalPlan) -> Result<Option<Self>> {
        let window = operator.downcast_ref::<BoundedWindowAggExec>();
        let Some(window) = window.filter(|own| own.input_order_mode == InputOrderMode::Sorted)
        else {
            return Ok(None);
        };
        Ok(Some(Self {
            input: Arc::clone(window.input()),
            schema: window.schema(),
            keys: window.partition_by_sort_keys()?,
            functions: window.window_expr().into(),
            metrics: ExecutionPlanMetricsSet::new(),
        }))
    }

    /// The window of these rows, in place of its input's.
    pub(super) fn over(
        self: Arc<Self>,
        input: Batches,
        metrics: BaselineMetrics,
        context: &TaskContext,
    ) -> Batches {
        let frames = Frames {
            memory: MemoryConsumer::new("a window").register(context.memory_pool()),
            input: Some(input),
            groups: PartitionBatches::default(),
            columns: Vec::from_iter(self.functions.iter().map(|_| Column::default())),
            waiting: VecDeque::new(),
            metrics,
            window: Arc::clone(&self),
        };
        batches(Arc::clone(&self.schema), stream::try_unfold(frames, Frames::next))
    }
}

impl Remedy for SlidingFrames {
    fn execute(self: Arc<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (input, metrics) = (
            self.input.execute(partition, Arc::clone(&context))?,
            BaselineMetrics::new(&self.metrics, partition),
        );
        Ok(self.over(input, metrics, &context))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

/// One partition's progress.
struct Frames {
    window: Arc<SlidingFrames>,
    /// Absent once it has ended.
    input: Option<Batches>,
    /// The rows that a frame can still reach. Between batches, only the last group has any.
    groups: PartitionBatches,
    columns: Vec<Column>,
    /// The rows that have not been given out, since they lack a value.
    waiting: VecDeque<RecordBatch>,
    memory: MemoryReservation,
    metrics: BaselineMetrics,
}

/// One function's progress.
#[derive(Default)]
struct Column {
    states: PartitionWindowAggStates,
    /// For the first of the waiting rows.
    values: Vec<ArrayRef>,
}

impl Column {
    fn len(&self) -> usize {
        self.values.iter().map(|part| part.len()).sum()
    }

    fn take(&mut self, rows: usize) -> Result<ArrayRef> {
        let all = concat(&Vec::from_iter(self.values.iter().map(AsRef::as_ref)))?;
        let rest = RecordBatch::try_from_iter([("", all.slice(rows, all.len() - rows))])?;
        self.values = compact(rest)?.columns().into();
        self.values.retain(|part| !part.is_empty());
        Ok(all.slice(0, rows))
    }
}

impl Frames {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        while let Some(input) = &mut self.input {
            let batch = input.try_next().await?;
            let clock = self.metrics.elapsed_compute().clone();
            let _timer = clock.timer();
            match batch {
                Some(batch) if batch.num_rows() == 0 => continue,
                Some(batch) => self.add(batch)?,
                None => {
                    self.input = None;
                    self.groups.values_mut().for_each(|group| group.is_end = true);
                }
            }
            self.evaluate()?;
            self.forget_passed_rows()?;
            let finished = self.take_finished_rows()?;
            self.count_memory()?;
            if let Some(batch) = finished {
                return Ok(Some((batch.record_output(&self.metrics), self)));
            }
        }
        Ok(None)
    }

    fn add(&mut self, batch: RecordBatch) -> Result<()> {
        let keys = self.window.keys.iter().map(|key| key.evaluate_to_sort_column(&batch));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let ranges = evaluate_partition_ranges(batch.num_rows(), &keys)?;
        let keys = Vec::from_iter(keys.into_iter().map(|key| key.values));
        for range in ranges {
            let key: Vec<ScalarValue> = get_row_at_idx(&keys, range.start)?;
            let rows = batch.slice(range.start, range.len());
            match self.groups.get_mut(&key) {
                Some(group) => group.extend(&rows)?,
                None => {
                    self.groups.last_mut().into_iter().for_each(|(_, last)| last.is_end = true);
                    self.groups.insert(key, PartitionBatchState::new_with_batch(rows));
                }
            }
        }
        self.waiting.push_back(batch);
        Ok(())
    }

    fn evaluate(&mut self) -> Result<()> {
        for (function, column) in self.window.functions.iter().zip(&mut self.columns) {
            let context = WindowEvalContext::default();
            function.evaluate_stateful(&self.groups, &mut column.states, &context)?;
            let none = new_empty_array(function.field()?.data_type());
            for own in column.states.values_mut().filter(|own| !own.state.out_col.is_empty()) {
                column.values.push(std::mem::replace(&mut own.state.out_col, Arc::clone(&none)));
            }
        }
        Ok(())
    }

    fn forget_passed_rows(&mut self) -> Result<()> {
        self.groups.retain(|_, group| !group.is_end);
        for column in &mut self.columns {
            column.states.retain(|key, _| self.groups.contains_key(key));
        }
        let Some((_, group)) = self.groups.last_mut() else { return Ok(()) };
        let states = self.columns.iter().flat_map(|column| column.states.values());
        let first_needed = states
            .map(|own| &own.state)
            .map(|state| state.window_frame_range.start.min(state.last_calculated_index));
        let passed = first_needed.min().unwrap_or(0);
        if passed > 0 {
            let rows = &group.record_batch;
            group.record_batch = compact(rows.slice(passed, rows.num_rows() - passed))?;
            for own in self.columns.iter_mut().flat_map(|column| column.states.values_mut()) {
                own.state.prune_state(passed);
            }
        }
        Ok(())
    }

    fn take_finished_rows(&mut self) -> Result<Option<RecordBatch>> {
        let count = self.columns.iter().map(Column::len).min().unwrap_or(0);
        let (mut parts, mut missing) = (Vec::new(), count);
        while missing > 0
            && let Some(batch) = self.waiting.pop_front()
        {
            let rows = batch.num_rows().min(missing);
            if rows < batch.num_rows() {
                self.waiting.push_front(compact(batch.slice(rows, batch.num_rows() - rows))?);
            }
            parts.push(batch.slice(0, rows));
            missing -= rows;
        }
        let Some(first) = parts.first() else { return Ok(None) };
        let mut columns = concat_batches(first.schema_ref(), &parts)?.columns().to_vec();
        for column in &mut self.columns {
            columns.push(column.take(count)?);
        }
        Ok(Some(batch_of(&self.window.schema, columns, count)?))
    }

    fn count_memory(&self) -> Result<()> {
        // A group's rows are copied whenever more are added.
        let framed = self.groups.values().flat_map(|group| [&group.record_batch; 2]);
        self.memory.try_resize(framed.chain(&self.waiting).map(get_record_batch_memory_size).sum())
    }
}
