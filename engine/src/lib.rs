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

mod casts;
mod cluster;
mod config;
mod corrections;
mod dataframe;
mod dataset;
mod error;
mod extend;
mod flow;
mod functions;
mod intrinsic;
mod io;
mod mapreduce;
mod memory;
mod monitor;
mod numbers;
mod optimizer;
mod owner;
mod planning;
mod preemption;
mod serve;
mod session;
mod spark;
mod sql;
mod stream;
mod time;
mod web;
mod workers;

pub use arrow;
pub use cluster::{Attempt, AttemptState, JobHandle, JobState, JobStatus, StageStatus};
pub use dataframe::DataFrame;
pub use dataset::{Accumulator, Broadcast, Data, Dataset, Key, Line, Sum};
pub use error::{Error, ErrorKind, Result};
pub use extend::enable_gpu;
pub use functions::{Arguments, Outcome, SqlValue};
pub use io::write::FrameWriter;
pub use io::write::commit::{WriteMode, wait_for_writes};
pub use pelton_gpu::{DeviceInfo, DeviceKind, devices};
pub use pelton_operators::GpuMode;
pub use session::{Session, SessionBuilder, init};
pub use sql::{Statement, StatementSplitter};
pub use stream::{BatchStream, CancelHandle};
pub use workers::Wait;

/// What the `pelton` command runs. It is no part of the library's interface, and may change.
#[doc(hidden)]
pub mod daemon {
    pub use pelton_operators::Bytes;

    pub use crate::cluster::{Scheduler, Security, Worker, make_certificates};
    pub use crate::mapreduce::{Counters, StreamingJob};
    pub use crate::serve::{Server, ServerOptions};
}
