//! Runs the `pelton` executable as a user would.

mod check;
mod cluster;
mod devices;
mod errors;
mod formats;
mod mapreduce;
mod memory;
mod pipes;
mod settings;
mod shell;
mod statements;
mod stopping;
mod stores;
mod strangers;
mod support;
mod tpch;
mod tpch_answers;
mod variables;
mod writing;
