//! Writes files: `COPY`, `INSERT` and `FrameWriter`.
//!
//! Each becomes a plan in which a `WriteExec` writes hidden files from every partition, and above
//! it one `CommitExec` makes them the output. [`commit`](crate::commit) owns what a crash or a rival can do to
//! that, and `formats` owns the bytes.

mod commit_exec;
mod copy;
mod exact;
mod existing;
mod formats;
mod insert;
mod interim;
mod joining;
pub(crate) mod logged;
mod options;
mod order;
mod partitions;
mod parts;
mod plan;
mod rows;
mod runs;
mod task;
pub mod wire;
mod write_exec;

use std::fmt;

use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};

pub use self::interim::Interim;
pub use copy::CopyRequest;
pub use formats::without_encodings;
pub use options::WriteSettings;
pub(crate) use partitions::escape;
pub use parts::{Naming, PartFiles, PartsWrite};
pub use plan::plan_write;

/// An operator's line in `EXPLAIN`.
fn show_facts(
    node: &dyn ExecutionPlan,
    facts: &[String],
    format: DisplayFormatType,
    f: &mut fmt::Formatter,
) -> fmt::Result {
    match format {
        DisplayFormatType::TreeRender => write!(f, "{}", facts.join("\n")),
        _ => write!(f, "{}: {}", node.name(), facts.join(", ")),
    }
}
