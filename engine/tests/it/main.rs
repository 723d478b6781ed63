//! Tests of the library through its public interface.

mod differential;
mod gpu;
mod planner;
mod support;
