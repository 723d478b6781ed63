//! A session's side of a cluster.
//!
//! The client plans, and `plan` cuts the result into stages of tasks. A worker places its tasks on its
//! own GPU, and keeps their rows for the next stage to fetch. The client fetches the last stage's in
//! the same way. The scheduler and the shuffle know no SQL, and are in `pelton_cluster`.

#[cfg(feature = "cluster")]
mod client;
mod losses;
mod master;
#[cfg(feature = "cluster")]
pub(crate) mod options;
#[cfg(feature = "cluster")]
pub(crate) mod plan;
#[cfg(feature = "cluster")]
pub(crate) mod processes;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use futures::future::BoxFuture;
use pelton_base::Result;
use pelton_base::jobs::JobStatus;
use pelton_base::options::Bytes;
use pelton_base::plans::PhysicalPlan;
use pelton_cluster::protocol::{DeviceShare, LostWorker, WorkerInfo};
use pelton_cluster::shuffle::Fetcher;
use pelton_gpu::{DeviceInfo, DeviceKind};

#[cfg(feature = "cluster")]
pub(crate) use self::client::steps_on_workers;
pub(crate) use self::losses::{Losses, Retained, RetryBudget};
pub(crate) use self::master::Master;
use crate::monitor::Entry;
use crate::steps::Artifact;
use crate::task::FlowSource;

/// The stages of a dataset's job: the tasks of each, and the earlier stages that it reads.
pub(crate) struct FlowJob {
    pub name: String,
    pub stages: Vec<(Vec<FlowSource>, Vec<usize>)>,
    /// Whether a task that runs again is sure to agree with those that have read its rows.
    pub is_repeatable: bool,
}

/// What a session needs of a cluster. Only a build with the feature `cluster` has one.
#[async_trait]
pub(crate) trait Cluster: Send + Sync {
    /// The state whose plans go to the workers, which place them on their own devices.
    fn install(&self, state: SessionState) -> SessionState;

    /// The state in which to make a statement's physical plan, for the workers that there are now.
    async fn prepare(
        &self,
        state: &SessionState,
        plan: &LogicalPlan,
        name: String,
    ) -> Result<SessionState>;

    /// Has the scheduler list a job, unless it does already.
    async fn announce(&self, job: &Entry) -> Result<()>;

    /// Tells how a job has ended. What it gives waits a moment for the scheduler to have heard.
    fn conclude(&self, job: JobStatus) -> BoxFuture<'static, ()>;

    async fn jobs(&self) -> Result<Vec<JobStatus>>;

    async fn kill(&self, job: &str) -> Result<()>;

    async fn workers(&self) -> Result<Vec<WorkerInfo>>;

    async fn lost_workers(&self) -> Result<Vec<LostWorker>>;

    /// The threads of all workers.
    async fn threads(&self, state: &SessionState) -> Result<usize>;

    /// From now on, each worker gets the artifact before its next task for this client.
    async fn send(&self, artifact: &Arc<Artifact>) -> Result<()>;

    /// Runs a job, and leaves the rows of each stage on the workers.
    async fn keep(&self, state: &SessionState, job: FlowJob) -> Result<Vec<Vec<Retained>>>;

    /// The same for a query's result, if workers run all of its plan.
    async fn keep_result(
        &self,
        plan: &PhysicalPlan,
        context: &TaskContext,
    ) -> Result<Option<Vec<Retained>>>;

    fn fetcher(&self) -> Fetcher;

    fn losses(&self) -> &Losses;
}

/// Returns once the scheduler has answered. A local master has no cluster.
#[cfg_attr(not(feature = "cluster"), expect(unused_variables))]
pub(crate) fn connect(
    master: Master,
    tls: Option<&Path>,
    program: Option<&Path>,
    state: &SessionState,
) -> Result<Option<Box<dyn Cluster>>> {
    match master {
        Master::Local(_) => Ok(None),
        #[cfg(feature = "cluster")]
        Master::Schedulers(addresses) => {
            Ok(Some(Box::new(client::Client::connect(addresses, tls, state)?)))
        }
        #[cfg(feature = "cluster")]
        Master::LocalCluster(workers) => {
            Ok(Some(Box::new(client::Client::start(workers, tls, program, state)?)))
        }
        #[cfg(not(feature = "cluster"))]
        _ => Err(pelton_base::Error::setting(
            "this program was built without Pelton's feature `cluster`",
        )),
    }
}

/// What a process may use of a device.
pub(crate) fn device_share(device: DeviceInfo, budget: Option<Bytes>) -> DeviceShare {
    let bytes = budget.map_or(device.memory, |Bytes(bytes)| bytes.min(device.memory));
    DeviceShare { bytes, is_gpu: device.kind == DeviceKind::Gpu, name: device.name }
}
