//! Tests of the library through its public interface.

mod caching;
mod cancellation;
mod changing_files;
mod cluster;
mod datasets;
mod differential;
mod errors;
mod extending;
mod files;
mod frames;
mod functions;
mod fuzz;
mod gpu;
mod lasting;
mod memory;
mod plan_reuse;
mod planner;
mod serving;
mod settings;
mod slt;
mod stock_faults;
mod support;
mod writing;
