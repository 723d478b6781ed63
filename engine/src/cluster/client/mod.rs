//! The client of a scheduler.

mod announcements;
mod connection;
mod distribute;
mod exec;
mod holdings;
mod local;
mod prepare;
mod submission;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use futures::future::BoxFuture;
use pelton_base::error::Plain;
use pelton_base::jobs::JobStatus;
use pelton_base::machine::cores;
use pelton_base::options::ClusterOptions;
use pelton_base::plans::PhysicalPlan;
use pelton_base::{Error, Result, Wait};
use pelton_cluster::protocol::{Layout, LostWorker, Request, WorkerInfo};
use pelton_cluster::shuffle::Fetcher;
use pelton_operators::Placement;

use self::connection::Connection;
use self::distribute::Distribute;
use self::exec::ClusterExec;
pub(crate) use self::exec::steps_on_workers;
use self::local::LocalCluster;
use super::options::{changed_settings, travels};
use super::plan::Stage;
use super::{Cluster, FlowJob, Losses, Retained};
use crate::monitor::Entry;
use crate::steps::Artifact;

const TIME_TO_JOIN: Duration = Duration::from_secs(60);

/// What a statement's jobs have in common. Its context carries this.
struct Statement {
    name: String,
    settings: Vec<(String, String)>,
    needs_device: bool,
    is_analyzed: bool,
}

impl Statement {
    fn new(name: String, state: &SessionState) -> Self {
        let settings = changed_settings(state).filter(|(key, _)| travels(key)).collect();
        Self { name, settings, needs_device: false, is_analyzed: false }
    }
}

pub(super) struct Client {
    connection: Connection,
    _processes: Option<LocalCluster>,
}

impl Client {
    pub fn connect(
        schedulers: Vec<String>,
        tls: Option<&Path>,
        state: &SessionState,
    ) -> Result<Self> {
        let mut connection = Connection::new(tls, schedulers)?;
        connection.workers().wait()?;
        connection.patience =
            Duration::from_secs(ClusterOptions::of(state.config_options()).scheduler_wait);
        Ok(Self { connection, _processes: None })
    }

    /// Starts a cluster of its own, and returns once all workers have joined.
    pub fn start(
        workers: usize,
        tls: Option<&Path>,
        program: Option<&Path>,
        state: &SessionState,
    ) -> Result<Self> {
        let mut processes = LocalCluster::start(workers, tls, program, state)?;
        let connection = Connection::new(tls, vec![processes.address()])?;
        processes.wait_until(|| Ok(connection.workers().wait()?.len() == workers))?;
        Ok(Self { connection, _processes: Some(processes) })
    }
}

#[async_trait]
impl Cluster for Client {
    fn install(&self, state: SessionState) -> SessionState {
        let placement = Placement::default();
        let mut rules = state.physical_optimizers().to_vec();
        rules.retain(|rule| rule.name() != placement.name());
        rules.push(Arc::new(Distribute(self.connection.clone())));
        SessionStateBuilder::from(state).with_physical_optimizer_rules(rules).build()
    }

    async fn prepare(
        &self,
        state: &SessionState,
        plan: &LogicalPlan,
        name: String,
    ) -> Result<SessionState> {
        self.fit_to_workers(state, plan, name).await
    }

    async fn announce(&self, job: &Entry) -> Result<()> {
        self.connection.with_any(|scheduler| self.connection.announce(scheduler, job)).await
    }

    fn conclude(&self, job: JobStatus) -> BoxFuture<'static, ()> {
        self.connection.conclude(job)
    }

    async fn jobs(&self) -> Result<Vec<JobStatus>> {
        let mut jobs: Vec<JobStatus> = self.connection.ask_all(Request::Jobs).await?;
        // Of a job that has moved, the scheduler that has had it last knows the end.
        jobs.sort_by_key(|job| std::cmp::Reverse(job.elapsed));
        let mut seen = std::collections::HashSet::new();
        jobs.retain(|job| seen.insert(job.id.clone()));
        jobs.sort_by_key(|job| job.started);
        Ok(jobs)
    }

    async fn kill(&self, job: &str) -> Result<()> {
        match self.connection.ask_all(Request::Kill(job.into())).await?.contains(&true) {
            true => Ok(()),
            false => Err(Error::cluster(format!("no job '{job}' is running"))),
        }
    }

    async fn workers(&self) -> Result<Vec<WorkerInfo>> {
        self.connection.impatient().workers().await
    }

    async fn lost_workers(&self) -> Result<Vec<LostWorker>> {
        Ok(self.connection.impatient().ask::<Vec<_>>(Request::LostWorkers).await?.concat())
    }

    async fn threads(&self, state: &SessionState) -> Result<usize> {
        let workers = self.at_least(ClusterOptions::of(state.config_options()).min_workers).await?;
        Ok(workers.iter().map(|worker| worker.threads).reduce(|a, b| a + b).unwrap_or_else(cores))
    }

    async fn send(&self, artifact: &Arc<Artifact>) -> Result<()> {
        self.connection.send(artifact).await
    }

    async fn keep(&self, state: &SessionState, job: FlowJob) -> Result<Vec<Vec<Retained>>> {
        let stage = |(tasks, inputs): (Vec<_>, _)| {
            let plans = tasks.into_iter().map(|task| DataSourceExec::from_data_source(task) as _);
            Stage { plans: plans.collect(), inputs, layout: Layout::Blocks }
        };
        let stages = Vec::from_iter(job.stages.into_iter().map(stage));
        let (statement, context) = (Statement::new(job.name, state), state.task_ctx());
        let submission =
            self.connection.submission(&stages, &[], job.is_repeatable, &statement, &context);
        submission.plain()?.keep().await
    }

    async fn keep_result(
        &self,
        plan: &PhysicalPlan,
        context: &TaskContext,
    ) -> Result<Option<Vec<Retained>>> {
        let Some(job) = plan.downcast_ref::<ClusterExec>() else { return Ok(None) };
        Ok(job.submission(context).plain()?.keep().await?.pop())
    }

    fn fetcher(&self) -> Fetcher {
        self.connection.fetcher()
    }

    fn losses(&self) -> &Losses {
        &self.connection.holdings.losses
    }
}
