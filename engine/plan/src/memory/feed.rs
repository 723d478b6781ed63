//! Lets one of DataFusion's operators run on streams that are already open.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use pelton_base::plans::PhysicalPlan;

pub(crate) type Batches = SendableRecordBatchStream;

pub(crate) fn batches(
    schema: SchemaRef,
    stream: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
) -> Batches {
    Box::pin(RecordBatchStreamAdapter::new(schema, stream))
}

pub(crate) fn replay(schema: SchemaRef, held: Vec<RecordBatch>) -> Batches {
    batches(schema, stream::iter(held.into_iter().map(Ok)))
}

/// The same rows. `held` is dropped after the last.
pub(super) fn keeping(rows: Batches, held: impl Send + 'static) -> Batches {
    let schema = rows.schema();
    let next = |(mut rows, held): (Batches, _)| async { Some((rows.next().await?, (rows, held))) };
    batches(schema, stream::unfold((rows, held), next).fuse())
}

/// A context for an operator whose inputs are feeds, so that its pool serves it alone.
pub(super) fn private_context(
    context: &TaskContext,
    runtime: &RuntimeEnv,
    memory_pool: Arc<dyn MemoryPool>,
) -> Arc<TaskContext> {
    // A physical plan holds its functions, and looks none up.
    Arc::new(TaskContext::new(
        context.task_id(),
        context.session_id(),
        context.session_config().clone(),
        HashMap::new(),
        HashMap::new(),
        HashMap::new(),
        HashMap::new(),
        Arc::new(RuntimeEnv { memory_pool, ..runtime.clone() }),
    ))
}

/// Looks like its input, but gives the streams that were put into it.
pub(super) struct Feed {
    input: PhysicalPlan,
    streams: Mutex<HashMap<usize, Batches>>,
}

impl Feed {
    pub fn in_place_of(input: &PhysicalPlan) -> Arc<Self> {
        Arc::new(Self { input: Arc::clone(input), streams: Mutex::default() })
    }

    /// A copy of an operator with one input, that reads from a feed.
    pub fn beneath(operator: &PhysicalPlan) -> Result<(PhysicalPlan, Arc<Self>)> {
        let feed = Self::in_place_of(operator.children()[0]);
        Ok((replace_children_if_necessary(Arc::clone(operator), vec![feed.clone()])?, feed))
    }

    /// A plan with this one stream.
    pub fn of(stream: Batches) -> PhysicalPlan {
        let feed = Self::in_place_of(&(Arc::new(EmptyExec::new(stream.schema())) as PhysicalPlan));
        feed.put(0, stream);
        feed
    }

    pub fn input(&self) -> &PhysicalPlan {
        &self.input
    }

    pub fn put(&self, partition: usize, stream: Batches) {
        self.streams.lock().insert(partition, stream);
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Feed").finish_non_exhaustive()
    }
}

impl DisplayAs for Feed {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Feed {
    fn name(&self) -> &str {
        "Feed"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    /// A hash join looks here for the scans that use its filter.
    fn children(&self) -> Vec<&PhysicalPlan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<PhysicalPlan>) -> Result<PhysicalPlan> {
        internal_err!("a feed cannot be rewritten")
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<Batches> {
        let stream = self.streams.lock().remove(&partition);
        stream.ok_or_else(|| internal_datafusion_err!("partition {partition} was not fed"))
    }
}
