//! What the client of a local cluster, a scheduler and a worker have in common.

use std::path::Path;

use pelton_base::Result;
use pelton_cluster::net::Security;
use pelton_cluster::scheduler::Scheduler;
use pelton_gpu::{DeviceInfo, DeviceKind, devices};

pub(crate) use super::master::scheduler_addresses;

/// Plans have no stable format, so only processes built from the same source talk to each other.
pub(crate) const VERSION: &str =
    concat!(env!("CARGO_PKG_VERSION"), "+", env!("PELTON_SOURCE_HASH"));

/// Starts a scheduler on `HOST:PORT`. With port 0, the system picks one. `history` is a file for the
/// jobs that have ended.
pub fn start_scheduler(
    listen: &str,
    security: &Security,
    history: Option<&Path>,
) -> Result<Scheduler> {
    Scheduler::start(listen, security, history, VERSION)
}

pub(crate) fn usable_gpus() -> Vec<DeviceInfo> {
    let is_usable =
        |device: &DeviceInfo| device.kind == DeviceKind::Gpu && device.unusable.is_none();
    devices().into_iter().filter(is_usable).collect()
}
