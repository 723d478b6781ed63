//! `local-cluster[N]`: a scheduler in this process, and workers as its children.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use datafusion::execution::SessionState;
use pelton_base::machine::{cores, default_budget};
use pelton_base::{Error, Result};
use pelton_cluster::net::Security;
use pelton_cluster::scheduler::Scheduler;
use pelton_operators::{GpuMode, GpuOptions};

use super::TIME_TO_JOIN;
use crate::cluster::options::{changed_settings, travels};
use crate::cluster::processes::start_scheduler;
use crate::cluster::processes::usable_gpus;

/// The share of a GPU that workers divide among them. Each one's context takes some of the rest.
const SHARED_PERCENT: u64 = 80;
const OF_WORKERS: [&str; 2] = ["cluster.allow_unencrypted", "cluster.transport"];

/// A worker ends when its standard input closes, so none outlives this process.
pub(super) struct LocalCluster {
    scheduler: Scheduler,
    workers: Vec<Child>,
}

impl LocalCluster {
    /// Each worker gets the session's device and the budgets that it has set. They divide the others.
    pub fn start(
        count: usize,
        tls: Option<&Path>,
        program: Option<&Path>,
        state: &SessionState,
    ) -> Result<Self> {
        let security = Security { tls: tls.map(Into::into), ..Security::default() };
        let mut cluster = Self {
            scheduler: start_scheduler("127.0.0.1:0", &security, None)?,
            workers: Vec::new(),
        };
        let program = program.unwrap_or(Path::new("pelton"));
        let mut command = Command::new(program);
        command.args(["worker", "--until-input-closes"]);
        command.arg(format!("--master=pelton://{}", cluster.address()));
        command.arg(format!("--threads={}", (cores() / count).max(1)));
        if let Some(folder) = tls {
            command.arg("--tls").arg(folder);
        }
        let is_for_workers = |key: &str| {
            !travels(key)
                && (!key.starts_with("cluster.") || OF_WORKERS.contains(&key))
                && !key.starts_with("datafusion.execution.")
        };
        command.arg(format!("--memory={}", default_budget() / count));
        for (key, value) in changed_settings(state).filter(|(key, _)| is_for_workers(key)) {
            command.arg(format!("--conf={key}={value}"));
        }
        let gpu =
            state.config_options().extensions.get::<GpuOptions>().cloned().unwrap_or_default();
        if gpu.mode == GpuMode::Off {
            command.arg("--gpu=off");
        } else if let Some(bytes) = gpu_share(&gpu, count) {
            command.arg(format!("--gpu-memory={bytes}"));
        }
        // In a group of their own, they outlive a Ctrl-C that only cancels a query.
        command.stdin(Stdio::piped()).stdout(Stdio::null()).process_group(0);
        for _ in 0..count {
            cluster.workers.push(command.spawn().map_err(|cause| {
                Error::cluster(format!("cannot start '{}' as a worker: {cause}", program.display()))
            })?);
        }
        Ok(cluster)
    }

    pub fn address(&self) -> String {
        self.scheduler.address().to_string()
    }

    pub fn wait_until(&mut self, all_have_joined: impl Fn() -> Result<bool>) -> Result<()> {
        let start = Instant::now();
        while !all_have_joined()? {
            let ended = self.workers.iter_mut().find_map(|worker| worker.try_wait().ok().flatten());
            if let Some(status) = ended {
                return Err(Error::cluster(format!("a worker ended as it started, with {status}")));
            } else if start.elapsed() > TIME_TO_JOIN {
                let seconds = TIME_TO_JOIN.as_secs();
                return Err(Error::cluster(format!(
                    "the workers did not start within {seconds} s"
                )));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }
}

/// The budget of each worker, if they must share GPUs and none was given.
fn gpu_share(options: &GpuOptions, workers: usize) -> Option<u64> {
    let gpus = usable_gpus();
    let least = gpus.iter().map(|gpu| gpu.memory).min()?;
    let sharing = if options.device.is_some() { workers } else { workers.div_ceil(gpus.len()) };
    (options.memory.is_none() && sharing > 1).then(|| least / 100 * SHARED_PERCENT / sharing as u64)
}

impl Drop for LocalCluster {
    fn drop(&mut self) {
        self.scheduler.stop();
        self.workers.iter_mut().for_each(|worker| _ = worker.kill());
        self.workers.iter_mut().for_each(|worker| _ = worker.wait());
    }
}
