//! Runs one task.

use std::error::Error as StdError;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DataFusionError, internal_err};
use datafusion::execution::SessionState;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::metrics::MetricType;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use parking_lot::Mutex;
use pelton_base::plans::{PhysicalPlan, source_of};
use pelton_base::preemption::Preemption;
use pelton_base::{Error, Result};
use pelton_cluster::protocol::LostRows;
use pelton_cluster::protocol::{Analysis, Counts, Fault, Layout, Report, TaskSpec};
use pelton_cluster::shuffle::{BufferPool, Fetcher, Inputs, TaskOutput, run_and_keep};
use pelton_operators::{GpuExec, GpuMode, GpuOptions, Placement};
use pelton_plan::memory::{BatchSizes, Guard};
use tokio_util::sync::CancellationToken;

use super::device::DeviceLease;
use super::keys::TaskKeys;
use super::subqueries;
use crate::cluster::options::travels;
use crate::cluster::plan::decode;
use crate::config;
use crate::monitor::steps;
use crate::session::Session;
use crate::task::{FlowSource, OnWorker};

type Settings = Vec<(String, String)>;

/// When a worker runs users' code.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trust {
    Never,
    /// Its scheduler is on loopback, but may listen on other addresses too.
    UnlessFromAnyone,
    Always,
}

/// All that a worker is given for a task.
pub(super) struct Assignment {
    pub task: TaskSpec,
    pub plan: Bytes,
    pub inputs: Bytes,
    pub progress: Progress,
}

/// A task's plan, once that runs.
#[derive(Clone, Default)]
pub(super) struct Progress(Arc<Mutex<Option<PhysicalPlan>>>);

impl Progress {
    pub fn counts(&self) -> Option<Counts> {
        self.0.lock().as_ref().map(steps::counts)
    }
}

pub(super) struct TaskRunner {
    session: Session,
    pub fetcher: Fetcher,
    pub threads: usize,
    lease: DeviceLease,
    trust: Trust,
    pool: Arc<BufferPool>,
    /// The latest job's settings, applied.
    latest: Mutex<Option<(Settings, SessionState)>>,
}

impl TaskRunner {
    pub fn new(
        session: Session,
        fetcher: Fetcher,
        lease: DeviceLease,
        trust: Trust,
    ) -> Result<Self> {
        let state = session.state();
        Ok(Self {
            pool: BufferPool::new(state.runtime_env(), config::scratch(state.config())),
            threads: state.config().target_partitions(),
            lease,
            latest: Mutex::default(),
            trust,
            session,
            fetcher,
        })
    }

    /// Starts it at once, on the session's threads.
    pub fn start(
        self: &Arc<Self>,
        assignment: Assignment,
        stop: CancellationToken,
    ) -> impl Future<Output = Result<(TaskOutput, Report), Fault>> + use<> {
        let this = Arc::clone(self);
        let running = self.session.run_until(stop.clone(), move |job| async move {
            let task = &assignment.task;
            let state = this.with_settings(job.state, &task.settings)?;
            let mut sizes = BatchSizes::default();
            loop {
                let (cancel, task_id) = (stop.child_token(), Some(task.run));
                let preemption = Preemption { cancel, task: task_id, ..Preemption::default() };
                let _stop = preemption.cancel.clone().drop_guard();
                let guard = Guard::new(&state.task_ctx(), sizes, preemption);
                let outcome = this.run(state.clone(), &assignment, &guard).await;
                match guard.forbid_restart() {
                    Some(smaller) if outcome.is_err() => sizes = smaller,
                    _ => break Ok(outcome.map_err(fault)),
                }
            }
        });
        async { running.await.unwrap_or_else(|error| Err(Fault::Final(error.into()))) }
    }

    /// A job's `gpu.mode` counts unless it is `auto`, or the worker has no device.
    fn with_settings(&self, mut state: SessionState, settings: &Settings) -> Result<SessionState> {
        if let Some((_, state)) = self.latest.lock().as_ref().filter(|(known, _)| known == settings)
        {
            return Ok(state.clone());
        }
        for (key, value) in settings.iter().filter(|(key, _)| travels(key)) {
            state = config::set(state, key, value)?;
        }
        let extensions = &mut state.config_mut().options_mut().extensions;
        if let Some(options) =
            extensions.get_mut::<GpuOptions>().filter(|_| self.lease.share.is_none())
        {
            options.mode = GpuMode::Off;
        }
        *self.latest.lock() = Some((settings.clone(), state.clone()));
        Ok(state)
    }

    async fn run(
        &self,
        mut state: SessionState,
        Assignment { task, plan, inputs, progress }: &Assignment,
        guard: &Guard,
    ) -> Result<(TaskOutput, Report), DataFusionError> {
        let stages = match inputs.is_empty() {
            true => Vec::new(),
            false => serde_json::from_slice(inputs)
                .map_err(|cause| DataFusionError::External(cause.into()))?,
        };
        let inputs = Arc::new(Inputs {
            fetcher: self.fetcher.clone(),
            stages,
            task: task.index,
            reading: task.reading.clone(),
        });
        state.config_mut().set_extension(Arc::clone(&inputs));
        let extensions = &mut state.config_mut().options_mut().extensions;
        if let Some(options) =
            extensions.get_mut::<GpuOptions>().filter(|_| self.lease.may_use_all())
        {
            options.device = None;
        }
        let tallies = Arc::<OnWorker>::default();
        state.config_mut().set_extension(Arc::clone(&tallies));
        let context = state.task_ctx();
        let allows_user_code = match self.trust {
            Trust::UnlessFromAnyone => !task.is_from_anyone,
            trust => trust == Trust::Always,
        };
        let values = subqueries::values(&task.subqueries, &inputs).await?;
        let root = decode(plan, values, &context, allows_user_code)?;
        let report = |kept: &TaskOutput| Report {
            counts: Counts {
                rows: kept.rows,
                bytes: kept.bytes(),
                ..progress.counts().unwrap_or_default()
            },
            sizes: if task.layout == Layout::Blocks { Vec::new() } else { kept.sizes() },
            chunks: kept.chunk_count(),
            tallies: std::mem::take(&mut tallies.0.lock()),
            cached: self.session.cached_tables(),
            ..Report::default()
        };
        let (mut plan, division) = match (task.layout, root.children().as_slice()) {
            (Layout::Blocks, _) if let Some(flow) = source_of::<FlowSource>(&root) => {
                let kept = flow.keep(Arc::clone(&self.pool), &context).await?;
                let report = report(&kept);
                return Ok((kept, report));
            }
            (Layout::Single, _) => (Arc::clone(&root), (None, None)),
            (Layout::Hashed, &[input]) => {
                (Arc::clone(input), (Some(root.output_partitioning().clone()), None))
            }
            (Layout::Sampled, _)
                if let Some(merge) = root.downcast_ref::<SortPreservingMergeExec>() =>
            {
                (Arc::clone(&root), (None, Some(merge.expr().clone())))
            }
            _ => return internal_err!("a task's plan ends in {}", root.name()),
        };
        if let Some(placement) = state.config().get_extension::<Placement>() {
            plan = placement.optimize(plan, state.config_options())?;
        }
        let keys = Arc::new(TaskKeys::fetch(&task.keys, &plan.schema(), &inputs, &context).await?);
        let plan = guard.protect_sifted(plan, &keys.taken)?;
        *progress.0.lock() = Some(Arc::clone(&plan));
        let sift = {
            let keys = Arc::clone(&keys);
            move |batch| keys.pass(batch)
        };
        let mut kept = run_and_keep(&plan, division, sift, Arc::clone(&self.pool), context).await?;
        kept.samples.extend(keys.samples());
        let analyzed = || {
            let shown = vec![MetricType::Summary];
            let all = DisplayableExecutionPlan::with_metrics(plan.as_ref()).set_metric_types(shown);
            Analysis { steps: steps::steps(&plan), with_all_metrics: all.indent(false).to_string() }
        };
        let report = Report {
            on_gpu: plan
                .exists(|node| Ok(node.is::<GpuExec>() && !steps::has_fallen_back(node)))?,
            notes: steps::notes(&steps::all_nodes(&plan)),
            spilled_bytes: steps::spilled_bytes(&plan),
            plan: task.is_analyzed.then(analyzed),
            ..report(&kept)
        };
        Ok((kept, report))
    }
}

/// Whether another attempt is worth making.
fn fault(error: DataFusionError) -> Fault {
    let first: &(dyn StdError + 'static) = &error;
    let mut may_pass = false;
    for cause in std::iter::successors(Some(first), |cause| (*cause).source()) {
        if let Some(lost) = cause.downcast_ref::<LostRows>() {
            return Fault::Lost(lost.clone());
        }
        may_pass |= match (cause.downcast_ref(), cause.downcast_ref::<io::Error>()) {
            (Some(object_store::Error::Generic { store, .. }), _) => *store != "LocalFileSystem",
            (_, Some(cause)) => is_passing(cause.kind()),
            _ => false,
        };
    }
    let failure = Error::from_engine(error).into();
    if may_pass { Fault::Passing(failure) } else { Fault::Final(failure) }
}

fn is_passing(kind: io::ErrorKind) -> bool {
    use io::ErrorKind as Kind;
    matches!(
        kind,
        Kind::ConnectionAborted
            | Kind::ConnectionRefused
            | Kind::ConnectionReset
            | Kind::StaleNetworkFileHandle
            | Kind::TimedOut
    )
}
