//! A session's side of its cluster.

mod distribute;
mod exec;
mod flows;
mod handle;
mod holdings;
mod local;
mod master;
mod prepare;
mod submission;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use pelton_base::jobs::JobStatus;
use pelton_base::{Error, Result, Wait};
use pelton_cluster::net::{Network, cause};
use pelton_cluster::protocol::{Request, WorkerInfo};
use pelton_cluster::shuffle::Fetcher;
use pelton_operators::Placement;
use serde::de::DeserializeOwned;
use tonic::Status;

use self::distribute::Distribute;
pub use self::handle::JobHandle;
use self::holdings::Holdings;
pub(crate) use self::holdings::{Retained, RetryBudget};
use self::local::LocalCluster;
pub(crate) use self::master::Master;
pub(super) use self::master::scheduler_address;
use super::options::{changed_settings, travels};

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
            network: Network::start(tls, super::VERSION)?.into(),
            scheduler,
            holdings: Arc::default(),
        })
    }

    fn fetcher(&self) -> Fetcher {
        Fetcher { network: Arc::clone(&self.network), blocks: Arc::default() }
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

pub(crate) struct Cluster {
    connection: Connection,
    _processes: Option<LocalCluster>,
}

impl Cluster {
    /// Returns once the scheduler has answered. A local master has no cluster.
    pub fn connect(
        master: Master,
        tls: Option<&Path>,
        program: Option<&Path>,
        state: &SessionState,
    ) -> Result<Option<Self>> {
        Ok(Some(match master {
            Master::Local(_) => return Ok(None),
            Master::Scheduler(scheduler) => {
                let connection = Connection::new(tls, scheduler)?;
                connection.workers().wait()?;
                Self { connection, _processes: None }
            }
            Master::LocalCluster(workers) => {
                let mut processes = LocalCluster::start(workers, tls, program, state)?;
                let connection = Connection::new(tls, processes.address())?;
                processes.wait_until(|| Ok(connection.workers().wait()?.len() == workers))?;
                Self { connection, _processes: Some(processes) }
            }
        }))
    }

    /// The state whose plans go to the workers, which place them on their own devices.
    pub fn install(&self, state: SessionState) -> SessionState {
        let placement = Placement::default();
        let mut rules = state.physical_optimizers().to_vec();
        rules.retain(|rule| rule.name() != placement.name());
        rules.push(Arc::new(Distribute(self.connection.clone())));
        SessionStateBuilder::from(state).with_physical_optimizer_rules(rules).build()
    }

    pub async fn jobs(&self) -> Result<Vec<JobStatus>> {
        self.connection.ask(Request::Jobs).await
    }

    pub async fn workers(&self) -> Result<Vec<WorkerInfo>> {
        self.connection.workers().await
    }

    pub async fn kill(&self, job: &str) -> Result<()> {
        match self.connection.ask(Request::Kill(job.into())).await?[..] {
            [true] => Ok(()),
            _ => Err(Error::cluster(format!("no job '{job}' is running"))),
        }
    }
}
