//! Users' code as the steps of a task: how it is named, joined, run in a worker's child, and counted.
//!
//! It knows nothing of where a task's blocks come from or go. That is behind a [`Port`].

mod artifact;
mod command;
mod guard;
mod port;
mod program;
mod recipe;
mod spill;
mod tally;

use pelton_base::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use artifact::Artifact;
pub(crate) use command::{Command, Piped};
pub(crate) use guard::Folder;
pub(crate) use port::{Port, Raw};
pub(crate) use program::{
    Offset, call_in_child, conjure, run_in_child, serve_if_child, this_program,
};
pub(crate) use recipe::{
    Block, BuiltIn, Call, Entry, Items, OrStop, Recipe, Scope, Setup, State, Stop, current_step,
    later, stop, stop_for_now,
};
pub(crate) use spill::{Spill, SpilledRun};
pub(crate) use tally::{Ledger, record};

/// About how many bytes of items travel together.
pub(crate) const BLOCK_BYTES: usize = 256 << 10;
const MAX_PARTITIONS: usize = 10_000;

/// What can be an item of a [`Dataset`](crate::Dataset), or travel with a closure.
pub trait Data: Serialize + DeserializeOwned + 'static {}

impl<T: Serialize + DeserializeOwned + 'static> Data for T {}

pub(crate) fn check_partitions(count: usize) -> Result<usize> {
    match count {
        1..=MAX_PARTITIONS => Ok(count),
        _ => Err(Error::setting(format!(
            "there can be 1 to {MAX_PARTITIONS} partitions, not {count}"
        ))),
    }
}
