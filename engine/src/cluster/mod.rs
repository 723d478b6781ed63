//! Runs queries on several machines.
//!
//! The client plans, and [`plan`] cuts the result into stages of tasks. A [`worker`] places its tasks
//! on its own GPU, and keeps their rows for the next stage to fetch. The client fetches the last
//! stage's in the same way. The scheduler and the shuffle know no SQL, and are in `pelton_cluster`.

mod client;
mod options;
mod plan;
mod worker;

pub use client::JobHandle;
pub(crate) use client::{Cluster, Master, Retained, RetryBudget};
pub use worker::Worker;

pub(crate) use options::device_share;
use pelton_base::Result;
use pelton_cluster::net::Security;
use pelton_cluster::scheduler::Scheduler;

/// Plans have no stable format, so only processes built from the same source talk to each other.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("PELTON_SOURCE_HASH"));

/// Starts a scheduler on `HOST:PORT`. With port 0, the system picks one.
pub fn start_scheduler(listen: &str, security: &Security) -> Result<Scheduler> {
    Scheduler::start(listen, security, VERSION)
}
