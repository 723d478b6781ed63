//! Fits a statement's settings to the workers that there are.

use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use pelton_base::error::Plain;
use pelton_base::machine::cores;
use pelton_base::options::{Bytes, ClusterOptions};
use pelton_base::{Error, ErrorKind, Result};
use pelton_cluster::protocol::WorkerInfo;
use pelton_cluster::shuffle::Inputs;
use pelton_operators::{GpuMode, GpuOptions};

use super::{Client, Statement, TIME_TO_JOIN};
use crate::cluster::plan::PlainWindows;
use crate::functions;
use crate::steps::this_program;

/// On the CPU, dividing less than this costs more than it gains.
const SINGLE_TASK_BYTES: u64 = 4 << 20;
/// A GPU goes through what it has cached faster than any shuffle. Columns take more room there than
/// in their files, and a query needs room to work in.
const FILE_BYTES_OF_DEVICE: u64 = 8;
/// A worker gets another task for so much of the largest table, so that a loss costs little.
const TASK_BYTES: usize = 8 << 30;

impl Client {
    pub(super) async fn at_least(&self, wanted: usize) -> Result<Vec<WorkerInfo>> {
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

    pub(super) async fn fit_to_workers(
        &self,
        state: &SessionState,
        plan: &LogicalPlan,
        name: String,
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
            self.connection.send(&this_program()?).await?;
        }
        let needs_device = mode == GpuMode::Strict || calls.kernel;
        workers.retain(|worker| !needs_device || has_device(worker));

        let largest_table = largest_table(plan)?;
        let is_analyzed = matches!(plan, LogicalPlan::Analyze(_));
        let statement = Statement { needs_device, is_analyzed, ..Statement::new(name, state) };
        let mut state = state.clone();
        state.config_mut().set_extension(Arc::new(statement));
        // For what stays on the client, and reads a dataset.
        state.config_mut().set_extension(Arc::new(Inputs {
            fetcher: self.connection.fetcher(),
            stages: Vec::new(),
            task: 0,
            reading: None,
        }));
        let options = state.config_mut().options_mut();
        let mut shape = ClusterOptions::of(options);
        // A function may have effects.
        shape.speculation &= !calls.python;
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
        shape.repeated_bytes.get_or_insert(Bytes(on_one_gpu));
        options.extensions.insert(shape);
        options.extensions.insert(PlainWindows::of(plan).plain()?);

        options.execution.target_partitions = tasks * threads;
        // These share state between operators, or take the files' folders for hash partitions.
        let optimizer = &mut options.optimizer;
        optimizer.enable_aggregate_dynamic_filter_pushdown = false;
        optimizer.enable_dynamic_filter_pushdown = false;
        optimizer.enable_join_dynamic_filter_pushdown = false;
        optimizer.enable_topk_dynamic_filter_pushdown = false;
        optimizer.preserve_file_partitions = 0;
        Ok(state)
    }
}

/// In bytes.
fn largest_table(plan: &LogicalPlan) -> Result<usize> {
    let mut largest = 0;
    let visit = |node: &LogicalPlan| {
        if let LogicalPlan::TableScan(scan) = node {
            let statistics =
                source_as_provider(&scan.source).ok().and_then(|table| table.statistics());
            let bytes = statistics.and_then(|known| known.total_byte_size.get_value().copied());
            largest = largest.max(bytes.unwrap_or(0));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(visit).plain()?;
    Ok(largest)
}
