//! How rows get from one stage to the next.
//!
//! A task keeps its rows in buckets of chunks, each an Arrow IPC stream of one batch. The tasks of the
//! next stage fetch the chunks by number, so no request names a file.

mod fetch;
mod ranges;
mod read;
mod store;
mod write;

pub(crate) use fetch::{Fetcher, Inputs, LostRows, decode};
pub(super) use ranges::can_divide_by;
pub(super) use read::{Part, ShuffleReadExec};
pub(super) use store::Shelf;
pub(crate) use store::{Keeping, Kept, Room};
pub(crate) use write::{encode, run_and_keep};
