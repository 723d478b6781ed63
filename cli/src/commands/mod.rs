//! One module for each command.

pub mod bench;
pub mod devices;
pub mod generate;
pub mod sql;
