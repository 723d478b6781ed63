//! Compiles and runs Pelton's pipelines on OpenCL devices.

mod dictionary;
mod range;

pub use dictionary::Dictionary;
pub use range::Range;
