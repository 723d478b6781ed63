//! What every part of the engine stands on: errors, threads, settings, scratch files, the status of
//! jobs, the rules that the CPU and the GPU share, and helpers for Arrow's columns and DataFusion's plans.
//!
//! It is a part of `pelton`. Only what that re-exports is kept from one release to the next.

pub mod columns;
pub mod cursor;
pub mod error;
mod file_request;
pub mod java_regex;
pub mod jobs;
pub mod local_files;
pub mod machine;
pub mod options;
pub mod page_header;
pub mod planning;
pub mod plans;
pub mod preemption;
pub mod read_buffers;
pub mod retry;
pub mod scratch;
pub mod secrets;
pub mod threads;
pub mod vectors;
pub mod zone;

pub use columns::batch_of;
pub use error::{Error, ErrorKind, Result};
pub use file_request::{FILE_URL, FileRequest};
pub use threads::Wait;
