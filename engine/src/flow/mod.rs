//! Runs users' code over partitions: what datasets and MapReduce jobs are made of.
//!
//! A [`Flow`] is a graph of steps, and knows nothing of its items' types. Where items change
//! partition, or are cached, there is a boundary, whose rows are kept where they were made. The
//! `driver` runs one stage of tasks for each boundary that lacks rows, so work is never done twice
//! unless a worker is lost. A task is a leaf of an ordinary plan (`source`): it is scheduled like
//! SQL's, and SQL can stand above it.

mod artifact;
mod command;
mod driver;
mod guard;
mod lineage;
mod port;
mod program;
mod recipe;
mod source;
mod spill;
mod tally;
mod task;

pub(crate) use artifact::Artifact;
pub(crate) use command::{Command, Piped};
pub(crate) use driver::{collect, parallelism, write_parts};
pub(crate) use guard::Folder;
pub(crate) use lineage::{Flow, Read, Sameness, Wiring, check_partitions};
pub(crate) use program::{Offset, call_in_child, conjure, serve_if_child, this_program};
pub(crate) use recipe::{
    Block, Call, Entry, Items, OrStop, Own, Scope, State, current_step, later, stop, stop_for_now,
};
pub(crate) use source::{FlowSource, FlowTable};
pub(crate) use spill::{Spill, SpilledRun};
pub(crate) use tally::{Ledger, record};
pub(crate) use task::{LostHeld, OnWorker, Part, Raw};

/// About how many bytes of items travel together.
pub(crate) const BLOCK_BYTES: usize = 256 << 10;
