//! What a process has for running tasks.

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;
use parking_lot::Mutex;
use pelton_base::machine::budget_of;
use pelton_cluster::protocol::Tally;
use pelton_cluster::shuffle::{Fetcher, Inputs};

use crate::config;
use crate::steps::record;

const LEAST_ALLOWANCE: usize = 64 << 10;

/// Takes the tallies of a worker's task, for its report. The task's context carries this.
#[derive(Default)]
pub(crate) struct OnWorker(pub Mutex<Vec<Tally>>);

#[derive(Clone)]
pub(crate) struct Environment {
    pub runtime: Arc<RuntimeEnv>,
    pub fetcher: Option<Fetcher>,
    report: Option<Arc<OnWorker>>,
    pub allowance: usize,
    pub scratch: PathBuf,
}

impl Environment {
    pub fn report(&self, tallies: Vec<Tally>) {
        match &self.report {
            Some(report) => report.0.lock().extend(tallies),
            None => record(tallies),
        }
    }

    pub fn of(context: &TaskContext) -> Self {
        let config = context.session_config();
        // Half of the budget, for two steps in each thread: one that drains and one that fills.
        let allowance = budget_of(context.memory_pool()) / 4 / config.target_partitions();
        Self {
            runtime: context.runtime_env(),
            fetcher: config.get_extension::<Inputs>().map(|inputs| inputs.fetcher.clone()),
            report: config.get_extension(),
            allowance: allowance.max(LEAST_ALLOWANCE),
            scratch: config::scratch(config),
        }
    }
}
