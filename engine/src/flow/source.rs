//! Tasks as the leaf of a plan, and a flow of Arrow batches as a table.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session as Planning, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, Statistics, internal_datafusion_err};
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan, Partitioning};
use futures::{StreamExt, stream};
use pelton_base::Error;
use pelton_base::options::OnlyExplains;
use pelton_cluster::shuffle::{BufferPool, TaskOutput, decode_batch};
use serde::{Deserialize, Serialize};

use super::task::{Site, Task, on_thread};
use super::{Flow, Part, driver};
use crate::Session;
use crate::session::Job;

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
    /// One task, for [`keep`](Self::keep).
    pub(super) fn of_blocks(steps: &str, task: Task) -> Self {
        let work = Work { steps: steps.into(), partitions: vec![vec![task]], columns: Vec::new() };
        Self { work, schema: Arc::new(Schema::empty()) }
    }

    pub async fn keep(&self, pool: Arc<BufferPool>, context: &TaskContext) -> Result<TaskOutput> {
        let task = self.work.partitions.iter().flatten().next();
        let task = task.ok_or_else(|| internal_datafusion_err!("a stage has no task"))?;
        Ok(task.clone().keep(Site::of(context), pool).await?)
    }

    pub fn some_partitions(&self, own: Range<usize>) -> Self {
        let Work { steps, partitions, columns } = &self.work;
        let (steps, columns) = (steps.clone(), columns.clone());
        let work = Work { steps, partitions: partitions[own].to_vec(), columns };
        Self { work, schema: Arc::clone(&self.schema) }
    }

    /// The worker that has a whole input of its first task.
    pub fn near(&self) -> Option<String> {
        let task = self.work.partitions.iter().flatten().next()?;
        task.inputs.iter().find_map(|parts| match &parts[..] {
            [Part::OnWorker(source, 0, _)] => Some(source.worker.clone()),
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
        let (tasks, site) = (self.work.partitions[partition].clone(), Site::of(&context));
        let (sender, mut blocks) = tokio::sync::mpsc::channel(2);
        let running = on_thread(move |cancel| {
            let give = move |block| sender.blocking_send(block).map_err(|_| Error::cancelled());
            tasks.iter().try_for_each(|task| task.give(&site, &cancel, give.clone()))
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

/// Its flow gives blocks that are IPC streams of one batch each.
pub(crate) struct FlowTable {
    pub flow: Flow,
    pub schema: SchemaRef,
}

impl fmt::Debug for FlowTable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("FlowTable").field("schema", &self.schema).finish_non_exhaustive()
    }
}

async fn last_stage(job: Job, flow: Flow) -> pelton_base::Result<Vec<Task>> {
    let tasks = driver::bind(&job, &flow, 0..flow.partitions()).await?;
    match job.session.cluster_if_any() {
        Some(cluster) => driver::for_workers(&job, cluster, tasks).await,
        None => Ok(tasks),
    }
}

#[async_trait]
impl TableProvider for FlowTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    /// Runs all stages but the last.
    async fn scan(
        &self,
        state: &dyn Planning,
        columns: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let config = state.config();
        let tasks = match config.get_extension::<Session>() {
            Some(session) if config.get_extension::<OnlyExplains>().is_none() => {
                let flow = self.flow.clone();
                session.run(|job| last_stage(job, flow)).await.map_err(Error::into_engine)?
            }
            _ => Vec::new(),
        };
        let count = self.flow.partitions().min(config.target_partitions());
        let share =
            |at: usize| tasks[at * tasks.len() / count..(at + 1) * tasks.len() / count].to_vec();
        let work = Work {
            steps: self.flow.node.describe(),
            partitions: (0..count).map(share).collect(),
            columns: columns.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect()),
        };
        Ok(DataSourceExec::from_data_source(FlowSource { work, schema: self.schema() }))
    }
}
