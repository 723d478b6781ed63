//! One module for each command.

pub mod bench;
pub mod check;
pub mod daemons;
pub mod devices;
pub mod generate;
pub mod jobs;
pub mod mapreduce;
pub mod serve;
pub mod sql;
pub mod submit;
