//! Pelton's physical operators.
//!
//! [`Placement`] swaps the parts of a DataFusion plan that a device can run for [`GpuExec`]s. It
//! has `lower` translate each part, `cache` keeps the columns of files on the device, and
//! `transfer` converts between Arrow's layout and the device's.
//!
//! It is a part of `pelton`. Only what that re-exports is kept from one release to the next.

mod cache;
mod coercion;
mod decoded;
mod failure;
mod held_rows;
mod kernel;
mod lower;
mod offload;
mod options;
mod placement;
mod reuse;
#[cfg(test)]
mod tests;
mod transfer;

pub use coercion::{coerce, drops_fraction};
pub use decoded::{DecodedSource, Decoder, Wanted};
pub use held_rows::HeldRows;
pub use kernel::Kernel;
pub use lower::computes;
pub use offload::{GpuExec, Template};
pub use options::{GpuMode, GpuOptions};
pub use placement::{Note, Placement, expect_table};
pub use reuse::{ReuseExec, SharedRows};
