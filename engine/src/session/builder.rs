//! Describes a session, and puts one together.

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};

use super::settings::Settings;
use super::{Session, Shared};
use crate::config::{self, MAX_THREADS};
use crate::corrections::Quotients;
use crate::extend::add_gpu;
use crate::workers::Workers;
use crate::{Error, GpuMode, Result, optimizer};

/// The settings of a [`Session`] to be. [`build`](Self::build) checks them, and the last value of
/// each counts.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SessionBuilder {
    master: Option<String>,
    settings: Vec<(String, String)>,
}

impl SessionBuilder {
    /// Where to run: `local` on every core, which is the default, or `local[N]` on N threads.
    pub fn master(mut self, master: &str) -> Self {
        self.master = Some(master.into());
        self
    }

    /// When work goes to the GPU.
    pub fn gpu(self, mode: GpuMode) -> Self {
        self.set("gpu.mode", &mode.to_string())
    }

    /// The device to use: an index or part of a name from [`devices`](crate::devices).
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

    /// Starts the session.
    pub fn build(self) -> Result<Session> {
        let threads = threads(self.master.as_deref().unwrap_or("local"))?;
        let mut state = initial_state(threads)?;
        for (key, value) in &self.settings {
            state = config::set(state, key, value)?;
        }
        Ok(Session(Arc::new(Shared {
            settings: Settings::new(state)?.into(),
            workers: Workers::start(threads)?,
            paths: Default::default(),
            prepared: Default::default(),
            naming: Default::default(),
            running: Default::default(),
        })))
    }
}

pub(crate) fn initial_state(threads: usize) -> Result<SessionState> {
    let mut builder = SessionStateBuilder::new_with_default_features()
        .with_config(config::default_config(threads))
        .with_runtime_env(config::default_runtime()?);
    builder.expr_planners().get_or_insert_default().push(Arc::new(Quotients));
    Ok(add_gpu(optimizer::install(builder)).build())
}

fn threads(master: &str) -> Result<usize> {
    if matches!(master, "local" | "local[*]") {
        return Ok(std::thread::available_parallelism().map_or(1, usize::from));
    }
    let count = master.strip_prefix("local[").and_then(|rest| rest.strip_suffix(']'));
    let count = count.and_then(|count| count.parse().ok());
    count.filter(|count| (1..=MAX_THREADS).contains(count)).ok_or_else(|| {
        Error::setting(format!(
            "the master '{master}' is not supported: use local, or local[N] with 1 to {MAX_THREADS} \
             threads"
        ))
    })
}
