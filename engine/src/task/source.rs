//! Tasks as the leaf of a plan.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, Statistics, internal_datafusion_err};
use datafusion::datasource::source::DataSource;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, Partitioning};
use futures::{StreamExt, stream};
use pelton_base::Error;
use pelton_cluster::protocol::Locality;
use pelton_cluster::shuffle::{BufferPool, Inputs, TaskOutput, decode_batch};
use serde::{Deserialize, Serialize};

use super::attempts::on_thread;
use super::{Environment, Part, Task};

/// Each of its partitions runs some tasks, one after the other.
#[derive(Clone, Debug)]
pub(crate) struct FlowSource {
    pub work: Work,
    /// That of the tasks' batches.
    pub schema: SchemaRef,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Work {
    steps: String,
    partitions: Vec<Vec<Task>>,
    columns: Vec<usize>,
}

impl FlowSource {
    /// Tasks that give Arrow batches, of which these columns are read.
    pub fn of_batches(
        steps: String,
        partitions: Vec<Vec<Task>>,
        schema: SchemaRef,
        columns: Vec<usize>,
    ) -> Self {
        Self { work: Work { steps, partitions, columns }, schema }
    }

    /// One task, for [`keep`](Self::keep).
    pub fn of_blocks(steps: &str, task: Task) -> Self {
        let work = Work { steps: steps.into(), partitions: vec![vec![task]], columns: Vec::new() };
        Self { work, schema: Arc::new(Schema::empty()) }
    }

    pub async fn keep(&self, pool: Arc<BufferPool>, context: &TaskContext) -> Result<TaskOutput> {
        let task = self.work.partitions.iter().flatten().next();
        let task = task.ok_or_else(|| internal_datafusion_err!("a stage has no task"))?;
        let inputs = context.session_config().get_extension::<Inputs>();
        let find = |stage, task: usize, bucket| {
            let (_, sources) = inputs.as_ref()?.stages.iter().find(|(own, _)| *own == stage)?;
            Some(Part::OnWorker(sources.get(task)?.clone(), bucket, 0..usize::MAX))
        };
        Ok(task.clone().with_inputs(find).keep(Environment::of(context), pool).await?)
    }

    pub fn some_partitions(&self, own: Range<usize>) -> Self {
        let Work { steps, partitions, columns } = &self.work;
        let (steps, columns) = (steps.clone(), columns.clone());
        let work = Work { steps, partitions: partitions[own].to_vec(), columns };
        Self { work, schema: Arc::clone(&self.schema) }
    }

    /// The worker that has a whole input of its first task.
    pub fn near(&self) -> Option<Locality> {
        let task = self.work.partitions.iter().flatten().next()?;
        task.inputs.iter().find_map(|parts| match &parts[..] {
            [Part::OnWorker(source, 0, _)] => Some(Locality::Worker(source.worker.clone())),
            &[Part::Pending { stage, task, bucket: 0 }] => Some(Locality::Task { stage, task }),
            _ => None,
        })
    }

    fn projected(&self) -> SchemaRef {
        let fields = self.work.columns.iter().map(|&at| Arc::clone(&self.schema.fields()[at]));
        Arc::new(Schema::new(Vec::from_iter(fields)))
    }
}

impl DataSource for FlowSource {
    fn open(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (tasks, environment) =
            (self.work.partitions[partition].clone(), Environment::of(&context));
        let (sender, mut blocks) = tokio::sync::mpsc::channel(2);
        let running = on_thread(move |cancel| {
            let give = move |block| sender.blocking_send(block).map_err(|_| Error::cancelled());
            tasks.iter().try_for_each(|task| task.give(&environment, &cancel, give.clone()))
        });
        let fault = stream::once(running).filter_map(|ended| std::future::ready(ended.err()));
        let (schema, columns) = (Arc::clone(&self.schema), self.work.columns.clone());
        let batches = stream::poll_fn(move |context| blocks.poll_recv(context))
            .map(move |block| Ok(decode_batch(block, &schema)?.project(&columns)?));
        let all = stream::select(batches, fault.map(|fault| Err(DataFusionError::from(fault))));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.projected(), all)))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "dataset=[{}]", self.work.steps)
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.work.partitions.len())
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(self.projected())
    }

    fn partition_statistics(&self, _: Option<usize>) -> Result<Arc<Statistics>> {
        Ok(Arc::new(Statistics::new_unknown(&self.projected())))
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(
        &self,
        _: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
