//! The operator that stands for a job.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, displayable,
};
use futures::{TryStreamExt, stream};
use parking_lot::Mutex;
use pelton_base::Error;
use pelton_base::jobs::{JobStatus, Step};
use pelton_base::plans::PhysicalPlan;
use pelton_cluster::protocol::Analysis;
use pelton_cluster::shuffle::decode_batch;

use super::submission::Submission;
use super::{Connection, Statement};
use crate::cluster::plan::Stages;

/// A job as it ended, with a plan that ran for each stage.
pub(super) type Outcome = Arc<Mutex<Option<(JobStatus, Vec<Option<Analysis>>)>>>;

/// Runs its stages on the cluster. Its one partition has the rows of the last one's tasks, in turn.
pub(super) struct ClusterExec {
    stages: Stages,
    connection: Connection,
    properties: Arc<PlanProperties>,
    analysis: Outcome,
}

impl ClusterExec {
    pub fn new(plan: &PhysicalPlan, stages: Stages, connection: Connection) -> Self {
        let mut known = plan.equivalence_properties().clone();
        if plan.output_partitioning().partition_count() > 1 {
            known.clear_orderings();
            known.clear_per_partition_constants();
        }
        let one = Partitioning::UnknownPartitioning(1);
        let properties = PlanProperties::new(known, one, EmissionType::Final, Boundedness::Bounded);
        Self { stages, connection, properties: Arc::new(properties), analysis: Outcome::default() }
    }

    pub fn submission(&self, context: &TaskContext) -> Result<Submission> {
        let statement = context.session_config().get_extension::<Statement>();
        let statement =
            statement.ok_or_else(|| internal_datafusion_err!("a job has no statement"))?;
        let Stages { stages, subqueries, is_repeatable, .. } = &self.stages;
        let mut job =
            self.connection.submission(stages, subqueries, *is_repeatable, &statement, context)?;
        job.analysis = Arc::clone(&self.analysis);
        Ok(job)
    }
}

/// Each stage of a job that has run, with the steps of its slowest task, if the operator stands for one.
pub(crate) fn steps_on_workers(node: &PhysicalPlan) -> Option<Vec<Step>> {
    let outcome = node.downcast_ref::<ClusterExec>()?.analysis.lock();
    let (status, plans) = outcome.as_ref()?;
    let mut steps =
        vec![Step { text: "Cluster: each stage shows its slowest task".into(), ..Step::default() }];
    for (number, (stage, plan)) in status.stages.iter().zip(plans).enumerate().rev() {
        let slowest = stage.counted().map(|attempt| attempt.elapsed).max().unwrap_or_default();
        steps.push(Step {
            depth: 1,
            text: format!(
                "Stage {number}: tasks={}, attempts={}, in {slowest:.1?}",
                stage.tasks,
                stage.attempts.len()
            ),
            rows: Some(stage.counted().map(|attempt| attempt.rows).sum()),
            time: None,
            on_gpu: stage.counted().any(|attempt| attempt.on_gpu),
        });
        let own = plan.iter().flat_map(|plan| plan.steps.clone());
        steps.extend(own.map(|step| Step { depth: step.depth + 2, ..step }));
    }
    Some(steps)
}

impl fmt::Debug for ClusterExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("ClusterExec").field("stages", &self.stages).finish_non_exhaustive()
    }
}

impl DisplayAs for ClusterExec {
    /// Shows one task of each stage.
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ClusterExec: workers run these stages")?;
        let analysis = self.analysis.lock();
        for (number, stage) in self.stages.stages.iter().enumerate().rev() {
            write!(f, "\n  Stage {number}: tasks={}", stage.plans.len())?;
            let mut plan = None;
            if let Some((status, plans)) = analysis.as_ref() {
                let attempts = &status.stages[number].attempts;
                let rows: u64 = status.stages[number].counted().map(|attempt| attempt.rows).sum();
                let bytes: u64 = status.stages[number].counted().map(|attempt| attempt.bytes).sum();
                write!(f, ", attempts={}, rows={rows}, shuffle_bytes={bytes}", attempts.len())?;
                plan = plans[number].as_ref().map(|own| own.with_all_metrics.clone());
            }
            let plan = plan
                .unwrap_or_else(|| displayable(stage.plans[0].as_ref()).indent(false).to_string());
            plan.lines().try_for_each(|line| write!(f, "\n    {line}"))?;
        }
        Ok(())
    }
}

impl ExecutionPlan for ClusterExec {
    fn name(&self) -> &str {
        "ClusterExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&PhysicalPlan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<PhysicalPlan>) -> Result<PhysicalPlan> {
        Ok(self)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let tasks = stream::try_unfold(self.submission(&context)?, |mut job| async move {
            let rows = job.next_task().await.map_err(Error::into_engine)?;
            let chunks = rows.and_then(|rows| Arc::new(rows).chunks(0, 0..usize::MAX));
            Ok::<_, DataFusionError>(
                chunks.map(|chunks| (chunks.err_into::<DataFusionError>(), job)),
            )
        });
        let schema = self.schema();
        let batches = tasks
            .try_flatten()
            .and_then(move |chunk| std::future::ready(decode_batch(chunk, &schema)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
