//! Pelton's physical operators.

mod options;

pub use options::{Bytes, GpuMode, GpuOptions};
