//! How rows get from one stage to the next.
//!
//! A task keeps its rows in buckets of chunks, each an Arrow IPC stream of one batch. The tasks of the
//! next stage fetch the chunks by number, so no request names a file.

mod adaptation;
mod fetch;
mod ranges;
mod read;
mod store;
mod write;

pub use adaptation::{Adaptation, Freedom, Reading, Sizes};
pub use fetch::{Bodies, Fetcher, Inputs, Transport, decode as decode_batch, decode_as_sent};
pub use ranges::can_divide_by;
pub use read::{Part, ShuffleReadExec};
pub use store::{BlockStore, BufferPool, TaskOutput, TaskOutputBuilder};
pub use write::{encode as encode_batch, run_and_keep};
