//! Computes a window's everyday functions for many `PARTITION BY` groups at once. DataFusion's own
//! evaluation takes a step for each group, and for most functions one for each row.

mod call;
mod frames;
mod sums;
#[cfg(test)]
mod tests;

pub(crate) use self::call::{Call, Ranking};
pub(crate) use self::frames::Layout;
