//! Tests of the library through its public interface.

mod differential;
mod planner;
mod support;
