//! A session's settings over time.

use std::sync::Arc;

use datafusion::execution::SessionState;
use pelton_base::{Error, ErrorKind, Result};
use pelton_gpu::DeviceInfo;
use pelton_gpu::runtime::choose;
use pelton_operators::{GpuMode, GpuOptions};

use crate::config;

/// Every state here shares the session's tables.
pub(super) struct Settings {
    /// As the session was built. Resetting a key makes the other changes to this again.
    initial: Arc<SessionState>,
    changes: Vec<(String, String)>,
    current: Arc<SessionState>,
    /// On a cluster, the devices are the workers'.
    uses_own_device: bool,
}

impl Settings {
    pub fn new(state: SessionState, uses_own_device: bool) -> Result<Self> {
        if uses_own_device {
            check_device(&state)?;
        }
        let initial = Arc::new(state);
        Ok(Self { current: Arc::clone(&initial), initial, changes: Vec::new(), uses_own_device })
    }

    /// The settings of a client, which start from `state`.
    pub fn fork(&self, state: SessionState) -> Self {
        let initial = Arc::new(state);
        Self { current: Arc::clone(&initial), initial, changes: Vec::new(), ..*self }
    }

    /// Makes the same changes to another initial state.
    pub fn rebase(&mut self, initial: SessionState) -> Result<()> {
        let current = replay(self.changes.iter(), &initial)?;
        (self.initial, self.current) = (Arc::new(initial), Arc::new(current));
        Ok(())
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    pub fn state(&self) -> Arc<SessionState> {
        Arc::clone(&self.current)
    }

    /// Makes a change that no reset undoes.
    pub fn edit(&mut self, edit: impl Fn(&mut SessionState) -> Result<()>) -> Result<()> {
        let (mut initial, mut current) =
            (self.initial.as_ref().clone(), self.current.as_ref().clone());
        edit(&mut initial).and_then(|()| edit(&mut current))?;
        (self.initial, self.current) = (Arc::new(initial), Arc::new(current));
        Ok(())
    }

    /// Sets a key, or with no value resets it. After an error nothing has changed.
    pub fn change(&mut self, key: &str, value: Option<&str>) -> Result<()> {
        let key = config::find(&self.current, key)?.key;
        let mut changes = self.changes.clone();
        changes.retain(|(other, _)| *other != key);
        changes.extend(value.map(|value| (key.clone(), value.into())));
        let state = match value {
            // A dialect can bring a time zone, which must go with it.
            Some(value) if key != config::DIALECT => {
                config::set(self.current.as_ref().clone(), &key, value)?
            }
            _ => replay(changes.iter(), &self.initial)?,
        };
        if self.uses_own_device {
            check_device(&state)?;
        }
        (self.changes, self.current) = (changes, Arc::new(state));
        Ok(())
    }
}

fn replay<'a>(
    mut changes: impl Iterator<Item = &'a (String, String)>,
    initial: &SessionState,
) -> Result<SessionState> {
    changes.try_fold(initial.clone(), |state, (key, value)| config::set(state, key, value))
}

pub(super) fn gpu_options(state: &SessionState) -> GpuOptions {
    state.config_options().extensions.get::<GpuOptions>().cloned().unwrap_or_default()
}

pub(super) fn device(state: &SessionState) -> Result<Option<DeviceInfo>> {
    let options = gpu_options(state);
    let selector = options.device.as_deref();
    match options.mode {
        GpuMode::Off => Ok(None),
        GpuMode::Auto => Ok(choose(selector, false).ok()),
        _ => choose(selector, true).map(Some).map_err(no_device),
    }
}

/// A device that was asked for must exist. Otherwise OpenCL stays unloaded, since that takes time.
fn check_device(state: &SessionState) -> Result<()> {
    let options = gpu_options(state);
    match (options.mode, options.device.as_deref()) {
        (GpuMode::Off, _) | (GpuMode::Auto, None) => Ok(()),
        (_, selector) => choose(selector, true).map(drop).map_err(no_device),
    }
}

fn no_device(cause: pelton_gpu::Error) -> Error {
    Error::new(ErrorKind::Device, cause.to_string())
}
