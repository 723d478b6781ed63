//! Clusters of real processes.
//!
//! A test holds a job at a known point by stopping one worker before it starts: the other then ends
//! its task of the first stage, and nothing else can happen.

mod failover;
mod faults;
mod limits;
mod local;
mod network;
mod rig;
mod security;
mod transports;

pub use rig::Rig;
