//! Ballista's scheduler, which owns each job's DAG: which tasks are ready, how often one is tried, and
//! what must run again when rows are lost.
//!
//! It is given only the stages' outline. Its own planner would choose joins anew, lose sort orders,
//! and part a subquery from its uses.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Schema;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::BallistaCodec;
use ballista_core::serde::protobuf::failed_task::FailedReason;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_core::serde::protobuf::{
    ExecutorRegistration, ExecutorStoppedParams, FailedTask, FetchPartitionError, IoError,
    PollWorkParams, ShuffleWritePartition, SuccessfulTask, TaskStatus, job_status, task_status,
};
use ballista_core::{BALLISTA_PROTOCOL_VERSION, JobId};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::metrics::NoopMetricsCollector;
use ballista_scheduler::scheduler_server::SchedulerServer;
use ballista_scheduler::state::execution_graph::{ExecutionGraphBox, create_task_info};
use ballista_scheduler::state::execution_stage::ExecutionStage;
use datafusion::common::internal_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use pelton_base::plans::PhysicalPlan;
use pelton_base::retry::{STAGE_ATTEMPTS, TASK_ATTEMPTS};
use pelton_base::{Error, Result};
use tokio::sync::{OwnedRwLockWriteGuard, mpsc};
use tonic::Request;

use crate::protocol::{AttemptId, StageSpec};

/// Where an attempt stands in its graph.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    stage_id: usize,
    stage_attempt: usize,
    task_id: usize,
}

/// A task whose inputs are there.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ready {
    pub stage: usize,
    pub task: usize,
    stage_id: usize,
}

pub(super) enum AttemptOutcome<'a> {
    Succeeded { task: usize, run: AttemptId },
    MayPass,
    InputLost { slot: Slot, worker: &'a str },
}

pub(super) struct Graphs {
    server: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>,
    context: Arc<SessionContext>,
}

fn failed(cause: impl fmt::Display) -> Error {
    Error::cluster(format!("the scheduler failed: {cause}"))
}

impl Graphs {
    /// `wake` is called when a stage becomes ready.
    pub async fn start(wake: impl Fn() + Send + Sync + 'static) -> Result<Self> {
        let config = SchedulerConfig {
            scheduling_policy: TaskSchedulingPolicy::PullStaged,
            on_work_available: Some(Arc::new(move |_| wake())),
            task_max_failures: TASK_ATTEMPTS,
            stage_max_failures: STAGE_ATTEMPTS,
            // A worker's stream tells of its loss, and carries all that it is told.
            executor_timeout_seconds: u32::MAX.into(),
            no_executors_grace_period_seconds: u32::MAX.into(),
            override_create_grpc_client_endpoint: Some(Arc::new(|_| Err("no call back".into()))),
            finished_job_data_clean_up_interval_seconds: 0,
            finished_job_state_clean_up_interval_seconds: 1,
            ..SchedulerConfig::default()
        };
        let state = |config| Ok(SessionStateBuilder::new().with_config(config).build());
        let cluster =
            BallistaCluster::new_memory("", Arc::new(state), Arc::new(SessionConfig::new));
        let (codec, metrics) =
            (BallistaCodec::default(), Arc::new(NoopMetricsCollector::default()));
        let mut server =
            SchedulerServer::new(String::new(), cluster, codec, config.into(), metrics);
        server.init().await.map_err(failed)?;
        let context = SessionContext::new_with_state(SessionStateBuilder::new().build()).into();
        Ok(Self { server, context })
    }

    /// Gives the job's id. After the stages comes one more, whose one task is to fetch the result.
    pub async fn submit(
        &self,
        stages: &[StageSpec],
        on_failure: impl FnOnce(String, String) + Send + 'static,
    ) -> Result<String> {
        let mut outlines: Vec<PhysicalPlan> = Vec::new();
        let last = [stages.len().saturating_sub(1)];
        let shapes = stages.iter().map(|stage| (stage.files.len(), stage.inputs.as_slice()));
        for (stage, (tasks, inputs)) in shapes.chain([(1, last.as_slice())]).enumerate() {
            // Ballista ends a stage below each of these.
            let cut = |&input: &usize| {
                Some(Arc::new(CoalescePartitionsExec::new(outlines.get(input)?.clone()))
                    as PhysicalPlan)
            };
            let inputs = inputs.iter().map(cut).collect::<Option<_>>();
            let inputs = inputs.ok_or_else(|| failed("a stage comes before its input"))?;
            outlines.push(Arc::new(Outline::new(stage, tasks, inputs)));
        }
        let (subscriber, mut changes) = mpsc::channel(stages.len() + 1024);
        let (context, root) = (Arc::clone(&self.context), outlines.swap_remove(stages.len()));
        let id = self.server.submit_physical_plan("", context, root, Some(subscriber)).await;
        tokio::spawn(async move {
            while let Some(job) = changes.recv().await {
                if let Some(job_status::Status::Failed(failure)) = job.status {
                    return on_failure(job.job_id, failure.error);
                }
            }
        });
        id.map(JobId::into_inner).map_err(failed)
    }

    pub fn running(&self) -> HashMap<String, SharedGraph> {
        let jobs = self.server.state.task_manager.get_running_job_cache();
        jobs.iter()
            .map(|(id, job)| (id.to_string(), SharedGraph(job.execution_graph.clone())))
            .collect()
    }

    pub async fn cancel(&self, job: &str) {
        self.server.cancel_job(job.into()).await.ok();
    }

    /// The graph changes a moment later.
    pub async fn report(&self, job: &str, worker: &str, slot: Slot, outcome: AttemptOutcome<'_>) {
        let failure = |retryable, reason| {
            let (error, failed_reason) = (String::new(), Some(reason));
            task_status::Status::Failed(FailedTask {
                error,
                retryable,
                count_to_failures: retryable,
                failed_reason,
            })
        };
        let status = match outcome {
            AttemptOutcome::Succeeded { task, run } => {
                task_status::Status::Successful(SuccessfulTask {
                    executor_id: worker.into(),
                    partitions: vec![ShuffleWritePartition {
                        partition_id: task as u64,
                        file_id: Some(run),
                        ..Default::default()
                    }],
                    ..Default::default()
                })
            }
            AttemptOutcome::MayPass => failure(true, FailedReason::IoError(IoError {})),
            AttemptOutcome::InputLost { slot, worker } => {
                let lost = FetchPartitionError {
                    executor_id: worker.into(),
                    map_stage_id: slot.stage_id as u32,
                    map_partition_id: slot.task_id as u32,
                };
                failure(false, FailedReason::FetchPartitionError(lost))
            }
        };
        let status = TaskStatus {
            job_id: job.into(),
            stage_id: slot.stage_id as u32,
            stage_attempt_num: slot.stage_attempt as u32,
            task_id: slot.task_id as u32,
            status: Some(status),
            ..Default::default()
        };
        let worker = ExecutorRegistration {
            id: worker.into(),
            host: Some(String::new()),
            specification: Some(Default::default()),
            os_info: Some(Default::default()),
            ballista_protocol_version: BALLISTA_PROTOCOL_VERSION,
            ..Default::default()
        };
        let poll = PollWorkParams {
            metadata: Some(worker),
            num_free_vcores: 0,
            task_status: vec![status],
        };
        self.server.poll_work(Request::new(poll)).await.ok();
    }

    pub async fn lose(&self, worker: &str) {
        let stopped = ExecutorStoppedParams { executor_id: worker.into(), reason: String::new() };
        self.server.executor_stopped(Request::new(stopped)).await.ok();
    }
}

pub(super) struct SharedGraph(Arc<tokio::sync::RwLock<ExecutionGraphBox>>);

impl SharedGraph {
    pub async fn lock(self) -> Graph {
        let mut graph = self.0.write_owned().await;
        graph.revive();
        Graph(graph)
    }
}

pub(super) struct Graph(OwnedRwLockWriteGuard<ExecutionGraphBox>);

impl Graph {
    pub fn ready(&self) -> Vec<Ready> {
        let mut ready = Vec::new();
        for (&stage_id, stage) in self.0.stages() {
            if let ExecutionStage::Running(running) = stage
                && let Some(stage) = Outline::stage_of(&running.plan)
            {
                let tasks = running.pending.clone().next_slice(usize::MAX);
                ready.extend(tasks.into_iter().map(|task| Ready { stage, task, stage_id }));
            }
        }
        ready.sort_by_key(|ready| (ready.stage, ready.task));
        ready
    }

    /// Marks a task as running. Also gives the attempts whose rows it is to read.
    pub fn start(&mut self, ready: Ready, worker: &str) -> Option<(Slot, Vec<AttemptId>)> {
        let others: Vec<_> =
            self.0.stages().keys().copied().filter(|id| *id != ready.stage_id).collect();
        let stage = self.0.fetch_running_stage(&others)?;
        let pending = stage.pending.next_slice(usize::MAX);
        stage.pending.reschedule(pending.into_iter().filter(|task| *task != ready.task));
        let task_id = stage.task_infos.len();
        let mut info = create_task_info(worker.into(), task_id);
        info.global_input_partition_ids = vec![ready.task];
        stage.task_infos.push(info);
        // A stage that was rolled back leaves the rows of its earlier attempts listed.
        let kept = stage.inputs.values().flat_map(|input| input.partition_locations.values());
        let inputs = kept.filter_map(|attempts| attempts.last()?.file_id).collect();
        Some((
            Slot { stage_id: ready.stage_id, stage_attempt: stage.stage_attempt_num, task_id },
            inputs,
        ))
    }

    pub fn awaits(&self, slot: Slot) -> bool {
        let Some(ExecutionStage::Running(stage)) = self.0.stages().get(&slot.stage_id) else {
            return false;
        };
        let status = stage.task_infos.get(slot.task_id).map(|task| &task.task_status);
        stage.stage_attempt_num == slot.stage_attempt
            && matches!(status, Some(task_status::Status::Running(_)))
    }
}

/// Stands for a stage, with a partition for each task.
#[derive(Debug)]
struct Outline {
    stage: usize,
    inputs: Vec<PhysicalPlan>,
    properties: Arc<PlanProperties>,
}

impl Outline {
    fn new(stage: usize, tasks: usize, inputs: Vec<PhysicalPlan>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(Schema::empty())),
            Partitioning::UnknownPartitioning(tasks),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Self { stage, inputs, properties: Arc::new(properties) }
    }

    fn stage_of(plan: &PhysicalPlan) -> Option<usize> {
        match plan.downcast_ref::<Self>() {
            Some(outline) => Some(outline.stage),
            None => Self::stage_of(plan.children().first()?),
        }
    }
}

impl DisplayAs for Outline {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Stage {}", self.stage)
    }
}

impl ExecutionPlan for Outline {
    fn name(&self) -> &str {
        "Outline"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&PhysicalPlan> {
        self.inputs.iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.inputs.len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> datafusion::common::Result<TreeNodeRecursion>,
    ) -> datafusion::common::Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        inputs: Vec<PhysicalPlan>,
    ) -> datafusion::common::Result<PhysicalPlan> {
        Ok(Arc::new(Self { stage: self.stage, inputs, properties: Arc::clone(&self.properties) }))
    }

    fn execute(
        &self,
        _: usize,
        _: Arc<TaskContext>,
    ) -> datafusion::common::Result<SendableRecordBatchStream> {
        internal_err!("an outline does not run")
    }
}
