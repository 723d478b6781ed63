//! Compiles and runs Pelton's pipelines on OpenCL devices.
//!
//! A [plan](ir::Plan) goes through three steps. [`generate`] writes its programs, with no device and
//! no rows. [`compile`] builds programs for a device. [`execute`] runs the plan, and generates and
//! compiles whatever is missing, so the first two only do that work sooner, as [`look_ahead`] does.
//!
//! All kernel text is in `codegen` and the `.cl` files, and all OpenCL calls are in [`runtime`].
//!
//! It is a part of `pelton`. Only what that re-exports is kept from one release to the next.

mod codegen;
mod column;
mod dictionary;
mod error;
mod exec;
pub mod ir;
mod letter_case;
pub mod pages;
mod range;
mod regex;
pub mod runtime;
mod source;

pub use column::{
    Batch, Column, Encoding, MAX_BATCH_ROWS, TEXT_LENGTH_BITS, text_reference, text_span,
};
pub use dictionary::{Dictionary, MAX_DICTIONARY_ENTRIES};
pub use error::{Error, Result};
pub use exec::{
    Interpret, Job, Output, Profile, check_function, compile, concat, execute, generate,
    look_ahead, warm_up,
};
pub use range::Range;
pub use regex::Regex;
pub use runtime::{Buffer, Device, DeviceInfo, DeviceKind, devices};
pub use source::{Counters, Query, Source};
