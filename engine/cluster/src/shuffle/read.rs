//! The leaf of a task's plan that reads an earlier stage.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering, PhysicalExpr};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::future::try_join_all;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::ranges::{KeyRange, Keys};
use super::{Fetcher, Inputs, decode_batch};
use crate::protocol::Source;

/// How many tasks' rows a partition asks for ahead of reading them.
const FETCHES_AHEAD: usize = 4;
const ALL_CHUNKS: Range<usize> = 0..usize::MAX;

/// Which rows each partition reads. It is the same for all tasks of a stage, so they can share a plan.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Part {
    /// None. It stands in for rows that another task has.
    Nothing,
    /// One bucket of all tasks. Those of this task's partitions follow those of the task before.
    Buckets { stage: usize },
    /// All rows of one task.
    Tasks { stage: usize },
    /// The rows of one task whose keys are in this task's range.
    Range { stage: usize },
    /// The rows of the task in the same position, in a stage that others read too.
    Shared { stage: usize },
}

#[derive(Clone, Debug)]
pub struct ShuffleReadExec {
    pub part: Part,
    /// The keys of a range.
    pub keys: Option<LexOrdering>,
    properties: Arc<PlanProperties>,
    /// The range, and each task's samples.
    division: Arc<OnceCell<(KeyRange, Vec<Vec<Bytes>>)>>,
    metrics: ExecutionPlanMetricsSet,
}

type Batches = BoxStream<'static, Result<RecordBatch>>;

impl ShuffleReadExec {
    pub fn new(
        part: Part,
        keys: Option<LexOrdering>,
        known: EquivalenceProperties,
        partitioning: Partitioning,
    ) -> Self {
        let properties = PlanProperties::new(
            known,
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        Self { part, keys, properties, division: Arc::default(), metrics: Default::default() }
    }

    async fn batches(self, partition: usize, inputs: Arc<Inputs>) -> Result<Batches> {
        let fetcher = inputs.fetcher.clone();
        let all_of = |stage, task: usize| match inputs.sources(stage)?.get(task) {
            Some(source) => Ok(vec![(source.clone(), vec![0])]),
            None => internal_err!("stage {stage} has no task {task}"),
        };
        Ok(match self.part {
            Part::Nothing => stream::empty().boxed(),
            Part::Buckets { stage } => {
                let width = self.properties.partitioning.partition_count();
                let (sources, bucket) = (inputs.sources(stage)?, inputs.task * width + partition);
                let mut fetches = match &inputs.reading {
                    Some(reading) => reading.fetches(stage, sources, partition, width),
                    None => sources.iter().map(|source| (source.clone(), vec![bucket])).collect(),
                };
                // Each reader starts at another worker.
                let turn = bucket.checked_rem(fetches.len()).unwrap_or(0);
                fetches.rotate_left(turn);
                self.fetch(fetcher, fetches, ALL_CHUNKS)
            }
            Part::Tasks { stage } => self.fetch(fetcher, all_of(stage, partition)?, ALL_CHUNKS),
            Part::Shared { stage } => {
                // Every task of a stage may read a stage of one task.
                let task = if inputs.sources(stage)?.len() == 1 { 0 } else { inputs.task };
                self.fetch(fetcher, all_of(stage, task)?, ALL_CHUNKS)
            }
            Part::Range { stage } => {
                let own = inputs.task..inputs.task + 1;
                let ranges = inputs.reading.as_ref().map_or(own, |merged| merged.owned.clone());
                self.range(fetcher, inputs.sources(stage)?, ranges, partition).await?
            }
        })
    }

    async fn range(
        &self,
        fetcher: Fetcher,
        runs: &[Source],
        ranges: Range<usize>,
        run: usize,
    ) -> Result<Batches> {
        let divide = || async {
            let samples = try_join_all(runs.iter().map(|run| fetcher.samples(run))).await?;
            Ok::<_, DataFusionError>((KeyRange::of(&samples, ranges), samples))
        };
        let (range, samples) = self.division.get_or_try_init(divide).await?;
        let order =
            self.keys.as_ref().ok_or_else(|| internal_datafusion_err!("a range has no keys"));
        let (range, keys) = (range.clone(), Keys::new(order?, &self.schema())?);
        let chunks = range.chunks(&samples[run]);
        let count = chunks.len();
        let trim = move |(at, chunk): (usize, Result<RecordBatch>)| match at == 0 || at + 1 == count
        {
            true => range.trim(&chunk?, &keys),
            false => chunk,
        };
        Ok(self
            .fetch(fetcher, vec![(runs[run].clone(), vec![0])], chunks)
            .enumerate()
            .map(trim)
            .boxed())
    }

    fn fetch(
        &self,
        fetcher: Fetcher,
        buckets: Vec<(Source, Vec<usize>)>,
        chunks: Range<usize>,
    ) -> Batches {
        let schema = self.schema();
        stream::iter(buckets)
            .map(move |(source, own)| fetcher.clone().chunks_of_each(source, own, chunks.clone()))
            .buffered(FETCHES_AHEAD)
            .try_flatten()
            .map(move |chunk| decode_batch(chunk?, &schema))
            .boxed()
    }
}

impl DisplayAs for ShuffleReadExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ShuffleReadExec: ")?;
        match self.part {
            Part::Nothing => write!(f, "no rows in this task"),
            Part::Buckets { stage } => write!(f, "a share of stage {stage}, by hash"),
            Part::Tasks { stage } => write!(f, "all of stage {stage}"),
            Part::Range { stage } => write!(f, "a share of stage {stage}, by range"),
            Part::Shared { stage } => {
                write!(f, "the rows of stage {stage}, which is computed once")
            }
        }
    }
}

impl ExecutionPlan for ShuffleReadExec {
    fn name(&self) -> &str {
        "ShuffleReadExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let inputs = context.session_config().get_extension();
        let inputs =
            inputs.ok_or_else(|| internal_datafusion_err!("only a task reads a shuffle"))?;
        let output_rows = MetricBuilder::new(&self.metrics).output_rows(partition);
        let output_bytes = MetricBuilder::new(&self.metrics).output_bytes(partition);
        let batches = stream::once(self.clone().batches(partition, inputs))
            .try_flatten()
            .inspect_ok(move |batch| {
                output_rows.add(batch.num_rows());
                output_bytes.add(
                    batch.columns().iter().map(|own| pelton_base::columns::used_bytes(own)).sum(),
                );
            });
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
