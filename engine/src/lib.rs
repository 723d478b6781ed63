//! A SQL and dataflow engine that runs its heavy stages on any GPU.
//!
//! ```
//! use pelton::{Session, Wait};
//!
//! let session = Session::new()?;
//! let squares = session.sql("SELECT value, value * value AS square FROM range(100)").wait()?;
//! let batches = squares.filter("value % 2 = 1")?.aggregate(&[], &["sum(square)"])?.collect().wait()?;
//! assert_eq!(batches[0].num_rows(), 1);
//! # Ok::<(), pelton::Error>(())
//! ```
//!
//! A [`Session`] holds tables, settings and threads. [`Session::sql`] gives a lazy [`DataFrame`],
//! which runs when it is [collected](DataFrame::collect) or [streamed](DataFrame::stream) as
//! [`arrow`] batches. Files are tables: `FROM 'sales.csv'`, `FROM 'logs/*.parquet'`.
//!
//! Every future here works under any executor. Without one, call [`wait`](Wait::wait) in place of
//! `.await`. Dropping a future or a stream cancels its query.
//!
//! A [`Dataset`] runs Rust closures over any serde type, on the same threads or cluster.
//!
//! A program that already has a DataFusion `SessionContext` needs only [`enable_gpu`].
//!
//! # How a query runs
//!
//! 1. The statement is parsed. Syntax that would be ignored is refused, and names are matched to
//!    columns in any letter case.
//! 2. Its files are listed. Their schemas and statistics are read again only if they have changed.
//! 3. DataFusion plans it, with Pelton's corrections: exact numbers do not wrap, and NaN and null
//!    mean the same on every path.
//! 4. The largest parts of the plan that pay on the GPU are each swapped for one operator, which
//!    runs generated OpenCL kernels over columns that stay cached on the device. `EXPLAIN` shows
//!    these parts, and why the others stay on the CPU.

// Without the cluster or the server, what only they call is left over.
#![cfg_attr(not(all(feature = "cluster", feature = "serve")), allow(dead_code))]

mod cluster;
mod config;
mod dataset;
mod expr;
mod extend;
mod flow;
mod functions;
mod mapreduce;
mod monitor;
#[cfg(feature = "serve")]
mod serve;
mod session;
mod splitter;
mod state;
mod steps;
mod streaming;
mod task;
#[cfg(feature = "cluster")]
mod worker;

pub use arrow;
pub use dataset::{Accumulator, Broadcast, Dataset, Key, Line, Sum};
pub use expr::{Expr, call, col, lit, when};
pub use extend::enable_gpu;
pub use functions::{Arguments, Outcome, SqlValue};
pub use pelton_base::jobs::{Attempt, AttemptState, JobState, JobStatus, StageStatus};
pub use pelton_base::{Error, ErrorKind, Result, Wait};
pub use pelton_gpu::{DeviceInfo, DeviceKind, devices};
pub use pelton_io::commit::{WriteMode, wait_for_writes};
pub use pelton_operators::GpuMode;
#[doc(hidden)]
pub use pelton_sql::spark::file_option as spark_file_option;
pub use session::{
    BatchStream, CancelHandle, DataFrame, FrameWriter, JobHandle, Session, SessionBuilder, init,
};
pub use splitter::{Statement, StatementSplitter};
pub use steps::Data;

/// What the `pelton` command and the Python module run. It is no part of the library's interface, and may change.
#[doc(hidden)]
pub mod daemon {
    pub use crate::functions::PythonFunction;
    pub use pelton_base::options::Bytes;
    #[cfg(feature = "cluster")]
    pub use pelton_cluster::net::{Security, make_certificates};
    #[cfg(feature = "serve")]
    pub use pelton_cluster::web::STOP_HEADER;
    pub use pelton_gpu::runtime::{compile_for_parent, start_compilers_with};
    pub use pelton_sql::statements::Label;

    #[cfg(feature = "cluster")]
    pub use crate::cluster::processes::start_scheduler;
    pub use crate::mapreduce::Counters;
    #[cfg(feature = "serve")]
    pub use crate::serve::{Server, ServerOptions};
    pub use crate::streaming::StreamingJob;
    #[cfg(feature = "cluster")]
    pub use crate::worker::Worker;
}
