//! Keeps the rows of a table that one query reads several times: in memory, and past the budget on
//! disk.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, SharedResult};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SpillFile, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet, SpillMetrics};
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, SpillManager,
    execute_stream,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use pelton_operators::batch_of;

use super::Plan;
use super::feed::batches;

/// What the readings of one table share.
#[derive(Debug, Default)]
pub(crate) struct SharedTable(OnceLock<Shared<BoxFuture<'static, SharedResult<Arc<Rows>>>>>);

#[derive(Debug)]
struct Rows {
    first: Vec<RecordBatch>,
    rest: Option<Spilled>,
    _memory: MemoryReservation,
}

struct Spilled(SpillManager, Arc<dyn SpillFile>);

impl fmt::Debug for Spilled {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Spilled")
    }
}

impl Rows {
    async fn of(input: Plan, context: Arc<TaskContext>, metrics: SpillMetrics) -> Result<Self> {
        let consumer = MemoryConsumer::new("a WITH table").with_can_spill(true);
        let memory = consumer.register(context.memory_pool());
        let manager = SpillManager::new(context.runtime_env(), metrics, input.schema());
        let (mut first, mut file) = (Vec::new(), None);
        let mut rows = execute_stream(input, context)?;
        while let Some(batch) = rows.try_next().await? {
            if file.is_none() && memory.try_grow(get_record_batch_memory_size(&batch)).is_err() {
                file = Some(manager.create_in_progress_file("a WITH table")?);
            }
            match &mut file {
                Some(file) => drop(file.append_batch(&batch)?),
                None => first.push(batch),
            }
        }
        let file = file.map(|mut file| file.finish()).transpose()?.flatten();
        Ok(Self { first, rest: file.map(|file| Spilled(manager, file)), _memory: memory })
    }
}

/// One reading of a [`SharedTable`]. Its input runs only if no other reading's has.
#[derive(Debug)]
pub(crate) struct SharedTableExec {
    input: Plan,
    table: Arc<SharedTable>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SharedTableExec {
    pub fn new(input: Plan, table: Arc<SharedTable>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Self { input, table, properties: properties.into(), metrics: Default::default() }
    }
}

impl DisplayAs for SharedTableExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl ExecutionPlan for SharedTableExec {
    fn name(&self) -> &str {
        "SharedTableExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self::new(inputs.swap_remove(0), Arc::clone(&self.table))))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (input, metrics) = (Arc::clone(&self.input), SpillMetrics::new(&self.metrics, 0));
        let compute = async { Ok(Arc::new(Rows::of(input, context, metrics).await?)) };
        let rows = self.table.0.get_or_init(|| compute.boxed().shared()).clone();
        let all = stream::once(async {
            let rows = rows.await.map_err(DataFusionError::Shared)?;
            let read = |Spilled(manager, file): &Spilled| {
                manager.read_spill_as_stream_unbuffered(Arc::clone(file), None)
            };
            let rest = stream::iter(rows.rest.as_ref().map(read)).try_flatten();
            Ok::<_, DataFusionError>(stream::iter(rows.first.clone()).map(Ok).chain(rest))
        });
        // Each reading can give the columns other names.
        let schema = self.schema();
        let rename = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            Ok(batch_of(&schema, batch.columns().to_vec(), batch.num_rows())?)
        };
        Ok(batches(self.schema(), all.try_flatten().map(rename)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
