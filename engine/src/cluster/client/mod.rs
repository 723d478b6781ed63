//! A session's side of its cluster.

mod distribute;
mod exec;
mod flows;
mod handle;
mod holdings;
mod local;
mod submission;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use pelton_operators::{GpuOptions, Placement};
use serde::de::DeserializeOwned;
use tonic::Status;

use self::distribute::Distribute;
pub use self::handle::JobHandle;
use self::holdings::Holdings;
pub(crate) use self::holdings::{Patience, Retained};
use self::local::LocalCluster;
use super::net::{Network, cause};
use super::options::{changed_settings, travels};
use super::protocol::{Request, WorkerInfo};
use super::shuffle::{Fetcher, Inputs};
use super::{ClusterOptions, JobStatus};
use crate::config::MAX_THREADS;
use crate::error::Plain;
use crate::io::stores::redact;
use crate::optimizer::PlannerOptions;
use crate::{Bytes, Error, ErrorKind, GpuMode, Result, Wait, flow, functions};

/// On the CPU, dividing less than this costs more than it gains.
const SINGLE_TASK_BYTES: u64 = 4 << 20;
/// A GPU goes through what it has cached faster than any shuffle. Columns take more room there than
/// in their files, and a query needs room to work in.
const FILE_BYTES_OF_DEVICE: u64 = 8;
/// A worker gets another task for so much of the largest table, so that a loss costs little.
const TASK_BYTES: usize = 8 << 30;
const TIME_TO_JOIN: Duration = Duration::from_secs(60);
const NAME_CHARACTERS: usize = 200;

/// Where a session's queries run.
pub(crate) enum Master {
    Local(usize),
    LocalCluster(usize),
    Scheduler(String),
}

impl Master {
    pub fn parse(text: &str) -> Result<Self> {
        let count = |start| {
            let count = text.strip_prefix(start)?.strip_suffix(']')?.parse().ok();
            count.filter(|count| (1..=MAX_THREADS).contains(count))
        };
        match text {
            "local" | "local[*]" => Ok(Self::Local(cores())),
            _ if text.starts_with("pelton://") => scheduler_address(text).map(Self::Scheduler),
            _ if let Some(threads) = count("local[") => Ok(Self::Local(threads)),
            _ if let Some(workers) = count("local-cluster[") => Ok(Self::LocalCluster(workers)),
            _ => Err(Error::setting(format!(
                "the master '{text}' is not supported: use local, local[N] with 1 to {MAX_THREADS} \
                 threads, local-cluster[N] or pelton://HOST:PORT"
            ))),
        }
    }

    /// Those of this process.
    pub fn threads(&self) -> usize {
        if let Self::Local(threads) = self { *threads } else { cores() }
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The `HOST:PORT` of a `pelton://` address.
pub(super) fn scheduler_address(master: &str) -> Result<String> {
    let address = master.strip_prefix("pelton://").map(|rest| rest.trim_end_matches('/'));
    let has_port = |address: &&str| {
        address
            .rsplit_once(':')
            .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
    };
    let address = address.filter(has_port).map(Into::into);
    address
        .ok_or_else(|| Error::setting(format!("write the master '{master}' as pelton://HOST:PORT")))
}

/// A scheduler, and the way to it and its workers.
#[derive(Clone)]
pub(super) struct Connection {
    network: Arc<Network>,
    scheduler: String,
    holdings: Arc<Holdings>,
}

impl Connection {
    fn new(tls: Option<&Path>, scheduler: String) -> Result<Self> {
        Ok(Self { network: Network::start(tls)?.into(), scheduler, holdings: Arc::default() })
    }

    fn fetcher(&self) -> Fetcher {
        Fetcher { network: Arc::clone(&self.network), shelf: Arc::default() }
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

    async fn at_least(&self, wanted: usize) -> Result<Vec<WorkerInfo>> {
        let start = Instant::now();
        loop {
            match self.connection.workers().await? {
                workers if workers.len() >= wanted => return Ok(workers),
                workers if start.elapsed() > TIME_TO_JOIN => {
                    let (joined, seconds) = (workers.len(), TIME_TO_JOIN.as_secs());
                    let message =
                        format!("after {seconds} s, only {joined} of {wanted} workers have joined");
                    return Err(Error::cluster(message));
                }
                _ => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    }

    /// The state in which to make a statement's physical plan, for the workers that there are now.
    pub async fn prepare(
        &self,
        state: &SessionState,
        plan: &LogicalPlan,
        title: &str,
    ) -> Result<SessionState> {
        let mode =
            state.config_options().extensions.get::<GpuOptions>().map(|options| options.mode);
        let mode = mode.unwrap_or_default();
        let mut workers =
            self.at_least(ClusterOptions::of(state.config_options()).min_workers).await?;
        let has_device = |worker: &WorkerInfo| worker.device.is_some();
        if matches!(mode, GpuMode::Force | GpuMode::Strict)
            && !workers.is_empty()
            && !workers.iter().any(has_device)
        {
            let message = format!("gpu.mode is {mode}, but no worker has an OpenCL device");
            return Err(Error::new(ErrorKind::Device, message));
        }
        let calls = functions::Calls::of(plan)?;
        if calls.kernel && !workers.is_empty() && !workers.iter().any(has_device) {
            let message = "an OpenCL function needs a device, and no worker has one";
            return Err(Error::new(ErrorKind::Device, message));
        } else if calls.rust {
            self.send(&flow::this_program()?).await?;
        }
        let needs_device = mode == GpuMode::Strict || calls.kernel;
        workers.retain(|worker| !needs_device || has_device(worker));

        let (name, largest_table) = tables_of(plan)?;
        let name = if title.is_empty() { name } else { title.into() };
        let is_analyzed = matches!(plan, LogicalPlan::Analyze(_));
        let statement = Statement { needs_device, is_analyzed, ..Statement::new(name, state) };
        let mut state = state.clone();
        state.config_mut().set_extension(Arc::new(statement));
        // For what stays on the client, and reads a dataset.
        state
            .config_mut()
            .set_extension(Arc::new(Inputs { fetcher: self.fetcher(), stages: Vec::new() }));
        let options = state.config_mut().options_mut();
        let mut shape = ClusterOptions::of(options);
        let count = workers.len().max(1);
        let tasks =
            *shape.tasks.get_or_insert(count * largest_table.div_ceil(count * TASK_BYTES).max(1));
        let most_threads = workers.iter().map(|worker| worker.threads).max();
        let threads = *shape.task_threads.get_or_insert(most_threads.unwrap_or_else(cores));
        let gpu_bytes = workers.iter().map(|worker| match &worker.device {
            Some(device) if device.is_gpu && mode != GpuMode::Off => device.bytes,
            _ => 0,
        });
        let on_one_gpu = gpu_bytes.min().unwrap_or(0) / FILE_BYTES_OF_DEVICE;
        shape.single_task_bytes.get_or_insert(Bytes(SINGLE_TASK_BYTES.max(on_one_gpu)));
        options.extensions.insert(shape);

        options.execution.target_partitions = tasks * threads;
        // These share state between operators, or take the files' folders for hash partitions.
        let mut planner = PlannerOptions::of(options);
        planner.reuse_subplans = false;
        options.extensions.insert(planner);
        let optimizer = &mut options.optimizer;
        optimizer.enable_aggregate_dynamic_filter_pushdown = false;
        optimizer.enable_dynamic_filter_pushdown = false;
        optimizer.enable_join_dynamic_filter_pushdown = false;
        optimizer.enable_topk_dynamic_filter_pushdown = false;
        optimizer.preserve_file_partitions = 0;
        Ok(state)
    }
}

/// The names of a plan's tables, and the bytes of the largest.
fn tables_of(plan: &LogicalPlan) -> Result<(String, usize)> {
    let (mut names, mut largest) = (BTreeSet::new(), 0);
    let visit = |node: &LogicalPlan| {
        if let LogicalPlan::TableScan(scan) = node {
            names.insert(redact(scan.table_name.table()).into_owned());
            let statistics =
                source_as_provider(&scan.source).ok().and_then(|table| table.statistics());
            let bytes = statistics.and_then(|known| known.total_byte_size.get_value().copied());
            largest = largest.max(bytes.unwrap_or(0));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(visit).plain()?;
    Ok((Vec::from_iter(names).join(", ").chars().take(NAME_CHARACTERS).collect(), largest))
}
