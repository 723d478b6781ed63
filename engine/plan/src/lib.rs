//! How a plan runs fast and within its memory.
//!
//! [`optimizer`] orders joins and shares repeated work. [`memory`] wraps the operators that hold
//! rows, so that they spill past the budget, and puts `scan`, `sort`, `window`, `rollup` and `decimals` in place of DataFusion's.
//! None of them changes an answer.
//!
//! It is a part of `pelton`. Only what that re-exports is kept from one release to the next.

mod decimals;
pub mod memory;
pub mod optimizer;
mod rollup;
mod scan;
mod sort;
mod window;

pub use scan::KeySet;
