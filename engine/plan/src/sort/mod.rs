//! The CPU's fast ways to sort: rows in memory by packed keys, and sorted streams merged on every core.

mod first_rows;
mod merge;
mod packed;
#[cfg(test)]
mod tests;
mod text_ranks;

pub(crate) use self::first_rows::FirstRows;
pub(crate) use self::merge::ParallelMerge;
pub(crate) use self::packed::{BYTES_PER_ROW, can_pack, sort_packed};
