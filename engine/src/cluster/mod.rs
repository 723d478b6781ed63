//! Runs queries on several machines.
//!
//! The client plans, and [`plan`] cuts the result into stages of tasks. The [`scheduler`] knows only
//! how the stages depend on each other: Ballista's DAG scheduler decides which tasks are ready, and
//! what runs again after a failure. A [`worker`] places its tasks on its own GPU, and keeps their
//! rows for the next stage to fetch. The client fetches the last stage's in the same way.
//!
//! Each party holds an open stream to the scheduler, and is gone when that ends. So a message is
//! never lost on its own, and a client that dies takes its job along.

mod client;
mod net;
mod options;
mod plan;
mod protocol;
mod scheduler;
mod shuffle;
mod status;
mod worker;

pub use client::JobHandle;
pub(crate) use client::{Cluster, Master, Patience, Retained};
pub use net::{Security, make_certificates};
pub(crate) use options::ClusterOptions;
pub(crate) use plan::gives_no_left_row_alone;
pub(crate) use protocol::{CachedTable, DeviceShare, Failure, Source, WorkerInfo};
pub use scheduler::Scheduler;
pub(crate) use shuffle::{
    Fetcher, Inputs, Keeping, Kept, LostRows, Room, decode as decode_batch, encode as encode_batch,
    run_and_keep,
};
pub use status::{Attempt, AttemptState, JobState, JobStatus, StageStatus};
pub use worker::Worker;
