//! The client of a scheduler.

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
use pelton_base::error::Plain;
use pelton_base::jobs::JobStatus;
use pelton_base::machine::cores;
use pelton_base::options::ClusterOptions;
use pelton_base::plans::PhysicalPlan;
use pelton_base::{Error, Result, Wait};
use pelton_cluster::net::{Network, cause};
use pelton_cluster::protocol::{Layout, Request, WorkerInfo};
use pelton_cluster::shuffle::Fetcher;
use pelton_operators::Placement;
use serde::de::DeserializeOwned;
use tonic::Status;

use self::distribute::Distribute;
use self::exec::ClusterExec;
use self::holdings::Holdings;
use self::local::LocalCluster;
use super::options::{changed_settings, travels};
use super::plan::Stage;
use super::processes::VERSION;
use super::{Cluster, FlowJob, Losses, Retained};
use crate::steps::Artifact;

const TIME_TO_JOIN: Duration = Duration::from_secs(60);

/// A scheduler, and the way to it and its workers.
#[derive(Clone)]
pub(super) struct Connection {
    network: Arc<Network>,
    scheduler: String,
    holdings: Arc<Holdings>,
}

impl Connection {
    fn new(tls: Option<&Path>, scheduler: String) -> Result<Self> {
        Ok(Self {
            network: Network::start(tls, VERSION)?.into(),
            scheduler,
            holdings: Arc::default(),
        })
    }

    fn fetcher(&self) -> Fetcher {
        Fetcher { transport: Arc::clone(&self.network) as _, blocks: Arc::default() }
    }

    /// All the answers to a request.
    async fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<Vec<T>> {
        let opened = self.network.open(&self.scheduler, &request).await;
        let (_, mut incoming) = opened.map_err(|status| self.unreachable(&status))?;
        let mut answers = Vec::new();
        while let Some((answer, _)) = incoming.next().await.map_err(|status| self.lost(&status))? {
            answers.push(answer);
        }
        Ok(answers)
    }

    async fn workers(&self) -> Result<Vec<WorkerInfo>> {
        Ok(self.ask::<Vec<_>>(Request::Workers).await?.concat())
    }

    fn unreachable(&self, status: &Status) -> Error {
        let mut message =
            format!("cannot reach the scheduler at {}: {}", self.scheduler, cause(status));
        if !["refused", "runs Pelton", "answer", "lookup"].iter().any(|word| message.contains(word))
        {
            message += ". If the cluster uses TLS, give the same certificates with --tls";
        }
        Error::cluster(message)
    }

    fn lost(&self, status: &Status) -> Error {
        Error::cluster(format!("the scheduler at {} was lost: {}", self.scheduler, cause(status)))
    }
}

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
    pub fn connect(scheduler: String, tls: Option<&Path>) -> Result<Self> {
        let connection = Connection::new(tls, scheduler)?;
        connection.workers().wait()?;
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
        let connection = Connection::new(tls, processes.address())?;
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
        title: &str,
    ) -> Result<SessionState> {
        self.fit_to_workers(state, plan, title).await
    }

    async fn jobs(&self) -> Result<Vec<JobStatus>> {
        self.connection.ask(Request::Jobs).await
    }

    async fn kill(&self, job: &str) -> Result<()> {
        match self.connection.ask(Request::Kill(job.into())).await?[..] {
            [true] => Ok(()),
            _ => Err(Error::cluster(format!("no job '{job}' is running"))),
        }
    }

    async fn workers(&self) -> Result<Vec<WorkerInfo>> {
        self.connection.workers().await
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
            self.connection.submission(&stages, job.is_repeatable, &statement, &context);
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
