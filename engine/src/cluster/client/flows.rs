//! What datasets and MapReduce jobs need of a cluster.

use std::sync::Arc;

use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::{SessionState, TaskContext};

use super::exec::ClusterExec;
use super::holdings::{Patience, Retained};
use super::{Cluster, Statement};
use crate::Result;
use crate::cluster::ClusterOptions;
use crate::cluster::plan::{Node, Stage};
use crate::cluster::protocol::Layout;
use crate::cluster::shuffle::Fetcher;
use crate::config::cores;
use crate::error::Plain;
use crate::flow::{FlowSource, Parcel};

impl Cluster {
    /// Those of all workers.
    pub async fn threads(&self, state: &SessionState) -> Result<usize> {
        let workers = self.at_least(ClusterOptions::of(state.config_options()).min_workers).await?;
        Ok(workers.iter().map(|worker| worker.threads).reduce(|a, b| a + b).unwrap_or_else(cores))
    }

    /// From now on, each worker gets the parcel before its next task for this client.
    pub async fn send(&self, parcel: &Arc<Parcel>) -> Result<()> {
        self.connection.send(parcel).await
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

    pub fn patience(&self) -> Patience {
        self.connection.holdings.patience()
    }
}
