//! Hadoop Streaming: a job's settings, and what its mappers and reducers do in a task.

mod aggregate;
mod fields;
pub(crate) mod inputs;
mod keys;
mod records;
pub(crate) mod settings;
pub(crate) mod shipping;
mod sorter;
pub(crate) mod spec;
mod tasks;

use crate::steps::{BuiltIn, Entry};

/// A job as its command line describes it.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "each is the flag of the same name")]
pub struct StreamingJob {
    pub inputs: Vec<String>,
    pub output: String,
    pub mapper: Option<String>,
    pub combiner: Option<String>,
    pub reducer: Option<String>,
    pub files: Vec<String>,
    pub archives: Vec<String>,
    pub environment: Vec<(String, String)>,
    /// With those that the other flags stand for. The last value of each counts.
    pub settings: Vec<(String, String)>,
    pub lazy_output: bool,
}

pub(crate) fn code_of(step: BuiltIn) -> Entry {
    match step {
        BuiltIn::Mapper => Entry::of(tasks::map),
        BuiltIn::Reducer => Entry::of(tasks::reduce),
    }
}
