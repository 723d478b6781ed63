//! One partition of a dataset's stage, as it travels and runs.
//!
//! A task is a leaf of an ordinary plan ([`FlowSource`]), so it is scheduled like SQL's tasks, and SQL
//! can stand above it.

mod attempts;
mod environment;
mod part;
mod port;
mod source;

pub(crate) use attempts::{Output, Task};
pub(crate) use environment::Environment;
#[cfg(feature = "cluster")]
pub(crate) use environment::OnWorker;
pub(crate) use part::{Fault, Part};
pub(crate) use port::read;
pub(crate) use source::FlowSource;
