//! Describes a session, and puts one together.

use std::path::PathBuf;

use datafusion::execution::SessionState;
use pelton_base::threads::ThreadPool;
use pelton_base::{Error, Result};
use pelton_operators::GpuMode;
use serde::{Deserialize, Serialize};

use super::settings::Settings;
use super::{Session, Shared};
use crate::cluster::Master;
use crate::state::initial_state;
use crate::steps::serve_if_child;
use crate::{cluster, config};

/// The settings of a [`Session`] to be. [`build`](Self::build) checks them, and the last value of
/// each counts.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SessionBuilder {
    master: Option<String>,
    tls: Option<PathBuf>,
    worker_program: Option<PathBuf>,
    settings: Vec<(String, String)>,
}

/// How `pelton submit` hands over a builder's fields. A program may be of another release.
const SUBMITTED: &str = "PELTON_SUBMIT";

/// By name, so that a later release can add fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Submitted {
    master: Option<String>,
    tls: Option<PathBuf>,
    worker_program: Option<PathBuf>,
    settings: Vec<(String, String)>,
}

/// Starts a program that has closures for Pelton, and gives the session that `pelton submit`
/// describes, or else a local one.
///
/// Call it first in `main`. A worker runs the program too, without arguments, and there this serves
/// tasks and never returns. So what comes before it also happens on the workers.
pub fn init() -> Result<Session> {
    serve_if_child();
    let Ok(submitted) = std::env::var(SUBMITTED) else { return Session::new() };
    let Submitted { master, tls, worker_program, settings } = serde_json::from_str(&submitted)
        .map_err(|cause| {
            Error::setting(format!("{SUBMITTED} is not from `pelton submit`: {cause}"))
        })?;
    SessionBuilder { master, tls, worker_program, settings }.build()
}

impl SessionBuilder {
    /// Where to run: `local` on every core, which is the default, `local[N]` on N threads,
    /// `local-cluster[N]` on N worker processes, or `pelton://HOST:PORT` on a cluster.
    pub fn master(mut self, master: &str) -> Self {
        self.master = Some(master.into());
        self
    }

    /// The cluster's certificates: a folder from `pelton certificates`.
    pub fn tls(mut self, folder: impl Into<PathBuf>) -> Self {
        self.tls = Some(folder.into());
        self
    }

    /// The `pelton` command that `local-cluster[N]` starts its workers with, if not that on `PATH`.
    pub fn worker_program(mut self, program: impl Into<PathBuf>) -> Self {
        self.worker_program = Some(program.into());
        self
    }

    /// When work goes to the GPU.
    pub fn gpu(self, mode: GpuMode) -> Self {
        self.set("gpu.mode", &mode.to_string())
    }

    /// The device to use: an index or part of a name from [`devices`](pelton_gpu::devices).
    pub fn device(self, device: &str) -> Self {
        self.set("gpu.device", device)
    }

    /// The bytes of host memory that running queries share. Past it, they spill or fail.
    pub fn memory(self, bytes: u64) -> Self {
        self.set("memory", &bytes.to_string())
    }

    /// The bytes of device memory that cached columns and running queries share.
    pub fn gpu_memory(self, bytes: u64) -> Self {
        self.set("gpu.memory", &bytes.to_string())
    }

    /// Any setting that `SHOW ALL` lists.
    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.settings.push((key.into(), value.into()));
        self
    }

    /// Checks the settings, and starts nothing.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        let threads = Master::parse(self.master.as_deref().unwrap_or("local"))?.threads();
        self.state(threads).map(drop)
    }

    fn state(&self, threads: usize) -> Result<SessionState> {
        let set =
            |state, (key, value): &(String, String)| match pelton_sql::spark::is_foreign_setting(
                key,
            ) {
                false => config::set(state, key, value),
                true => match pelton_sql::spark::own_setting(key, Some(value))? {
                    Some((key, Some(value))) => config::set(state, key, &value),
                    _ => Ok(state),
                },
            };
        self.settings.iter().try_fold(initial_state(threads)?, set)
    }

    /// The environment variable with which [`init`] gives this session.
    #[doc(hidden)]
    pub fn for_submit(self) -> Result<(&'static str, String)> {
        self.check()?;
        let Self { master, tls, worker_program, settings } = self;
        let fields = serde_json::to_string(&Submitted { master, tls, worker_program, settings });
        Ok((SUBMITTED, fields.map_err(|cause| Error::setting(cause.to_string()))?))
    }

    /// Starts the session, and waits for its cluster to answer.
    pub fn build(self) -> Result<Session> {
        let master = Master::parse(self.master.as_deref().unwrap_or("local"))?;
        let threads = master.threads();
        let mut state = self.state(threads)?;
        let (tls, program) = (self.tls.as_deref(), self.worker_program.as_deref());
        let cluster = cluster::connect(master, tls, program, &state)?;
        if let Some(cluster) = &cluster {
            state = cluster.install(state);
        }
        Ok(Shared {
            settings: Settings::new(state, cluster.is_none())?.into(),
            cluster,
            workers: ThreadPool::start(threads)?,
            resolver: Default::default(),
            plans: Default::default(),
            prepared: Default::default(),
            pool: Default::default(),
            monitor: Default::default(),
            naming: Default::default(),
            running: Default::default(),
        }
        .into_session())
    }
}
