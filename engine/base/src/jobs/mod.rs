//! What a session or a scheduler tells of its jobs.

mod history;
mod status;

pub use history::{History, Totals};
pub use status::{Attempt, AttemptState, JobState, JobStatus, StageStatus, Step};
