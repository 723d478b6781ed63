//! Compiles and runs Pelton's pipelines on OpenCL devices.
//!
//! It is a part of `pelton`. Only what that re-exports is kept from one release to the next.

mod codegen;
mod column;
mod dictionary;
mod error;
mod exec;
pub mod ir;
mod range;
pub mod runtime;
mod source;
mod value;

pub use column::{
    Batch, Column, Encoding, MAX_BATCH_ROWS, TEXT_LENGTH_BITS, text_reference, text_span,
};
pub use dictionary::{Dictionary, MAX_DICTIONARY_ENTRIES};
pub use error::{Error, Result};
pub use exec::{Job, Output, concat, execute, warm_up};
pub use range::Range;
pub use runtime::{Buffer, Device, DeviceInfo, DeviceKind, devices};
pub use source::{Counters, Query, Source};
