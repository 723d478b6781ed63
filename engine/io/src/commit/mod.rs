//! Makes a write take effect whole or not at all, on a disk and in an object store. It knows
//! nothing of formats or plans.
//!
//! 1. [`Transaction::begin`] checks the mode and takes a lease.
//! 2. Tasks [`stage`] files in the job's working folder. A retried task writes new ones.
//! 3. [`Transaction::commit`] waits for its turn, and creates a journal of the files to add and to
//!    remove. That is the moment of the commit.
//! 4. It moves and removes those files, writes `_SUCCESS`, and removes the journal.
//!
//! Readers apply the journals that they find, through a [`View`]. If the writer dies, the next one
//! finishes its journal. A single file needs none, since one move puts it in place.

mod access;
mod background;
mod bucket;
mod claim;
mod control;
mod disk;
mod journal;
mod late_copies;
mod rules;
mod storage;
mod table_files;
mod target;
#[cfg(test)]
mod tests;
mod transaction;
mod view;
mod writer;

pub use background::wait_for_writes;
pub use control::{CONTROL, new_job};
pub use journal::NewFile;
pub use rules::WriteMode;
pub use rules::{Layout, Output, Rules};
pub use storage::Sink;
pub(crate) use storage::{Depth, of as storage_of};
pub use target::{Target, stage};
pub use transaction::{Transaction, in_doubt, may_have_committed};
pub use view::{Seen, View};
