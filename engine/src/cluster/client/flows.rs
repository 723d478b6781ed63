//! What datasets and MapReduce jobs need of a cluster.

use std::sync::Arc;

use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::{SessionState, TaskContext};
use pelton_base::Result;
use pelton_base::error::Plain;
use pelton_base::machine::cores;
use pelton_base::options::ClusterOptions;
use pelton_cluster::protocol::Layout;
use pelton_cluster::shuffle::Fetcher;

use super::exec::ClusterExec;
use super::holdings::{Retained, RetryBudget};
use super::{Cluster, Statement};
use crate::cluster::plan::{Node, Stage};
use crate::flow::{Artifact, FlowSource};

impl Cluster {
    /// Those of all workers.
    pub async fn threads(&self, state: &SessionState) -> Result<usize> {
        let workers = self.at_least(ClusterOptions::of(state.config_options()).min_workers).await?;
        Ok(workers.iter().map(|worker| worker.threads).reduce(|a, b| a + b).unwrap_or_else(cores))
    }

    /// From now on, each worker gets the artifact before its next task for this client.
    pub async fn send(&self, artifact: &Arc<Artifact>) -> Result<()> {
        self.connection.send(artifact).await
    }

    /// Runs a job of one stage, whose rows stay on the workers.
    pub async fn keep(
        &self,
        state: &SessionState,
        name: &str,
        tasks: Vec<FlowSource>,
    ) -> Result<Vec<Retained>> {
        let plans = tasks.into_iter().map(|task| DataSourceExec::from_data_source(task) as Node);
        let stage = Stage { plans: plans.collect(), inputs: Vec::new(), layout: Layout::Blocks };
        let statement = Statement::new(name.into(), state);
        let submission = self.connection.submission(&[stage], true, &statement, &state.task_ctx());
        submission.plain()?.keep().await
    }

    /// The same for a query, if workers run all of its plan.
    pub async fn keep_result(plan: &Node, context: &TaskContext) -> Result<Option<Vec<Retained>>> {
        let Some(job) = plan.downcast_ref::<ClusterExec>() else { return Ok(None) };
        job.submission(context).plain()?.keep().await.map(Some)
    }

    pub fn fetcher(&self) -> Fetcher {
        self.connection.fetcher()
    }

    /// All the rows that this worker keeps for the client count as lost.
    pub fn note_loss(&self, worker: &str) {
        self.connection.holdings.note_loss(worker);
    }

    pub fn has_had_losses(&self) -> bool {
        self.connection.holdings.has_had_losses()
    }

    pub fn retries(&self) -> RetryBudget {
        self.connection.holdings.retries()
    }
}
