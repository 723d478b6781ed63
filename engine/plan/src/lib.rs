//! How a plan runs fast and within its memory.
//!
//! [`optimizer`] orders joins and shares repeated work. [`memory`] wraps the operators that hold
//! rows, so that they spill past the budget. Neither changes an answer.
//!
//! It is a part of `pelton`. Only what that re-exports is kept from one release to the next.

pub mod memory;
pub mod optimizer;
