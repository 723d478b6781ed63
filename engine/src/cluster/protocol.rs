//! What clients, workers and the scheduler say to each other.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::JobStatus;
use crate::{Error, ErrorKind};

/// Names one attempt at a task, and the rows that it gave.
pub(super) type RunId = u64;

/// The first message of a stream.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    /// To the scheduler, which sends [`ToWorker`]s and takes [`FromWorker`]s.
    Join(WorkerInfo),
    /// To the scheduler. The plan of each task follows, then [`FromClient`]s.
    Run(JobSpec),
    Workers,
    /// Answered with one message for each job.
    Jobs,
    Kill(String),
    /// To a worker, for these chunks of one bucket. It names no path.
    Rows {
        source: Source,
        bucket: usize,
        chunks: Range<usize>,
    },
    /// To a worker, for the first sort key of each chunk.
    Samples(Source),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct WorkerInfo {
    /// New each time that it joins, since it then forgets all its rows.
    pub id: String,
    pub address: String,
    pub threads: usize,
    pub device: Option<DeviceShare>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct DeviceShare {
    pub name: String,
    pub bytes: u64,
    pub is_gpu: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct JobSpec {
    pub name: String,
    /// Each comes after its inputs, and is the input of one other. The last is the client's.
    pub stages: Vec<StageSpec>,
    pub settings: Vec<(String, String)>,
    /// Whether a task that runs again is sure to agree with those that have read its rows.
    pub is_repeatable: bool,
    pub needs_device: bool,
    pub is_watched: bool,
    pub is_analyzed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct StageSpec {
    /// For each task, a number that stands for the files that it reads.
    pub files: Vec<Option<u64>>,
    pub inputs: Vec<usize>,
    pub layout: Layout,
}

/// How a task keeps its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Layout {
    /// In one bucket.
    Single,
    /// In a bucket for each partition of the plan's root, which is a hash repartition.
    Hashed,
    /// In one bucket, with samples of the keys of the plan's root, which is a merge.
    Sampled,
}

/// Where a task's rows are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Source {
    pub worker: String,
    pub address: String,
    pub run: RunId,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum ToWorker {
    /// With the plan as its body.
    Run(TaskSpec),
    /// Stop these, and drop their rows.
    Forget(Vec<RunId>),
    /// No job needs the worker any more.
    Drained,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct TaskSpec {
    pub run: RunId,
    pub layout: Layout,
    /// Each input stage, with the rows of its tasks.
    pub inputs: Vec<(usize, Vec<Source>)>,
    pub settings: Vec<(String, String)>,
    pub is_analyzed: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum FromWorker {
    Ended(RunId, Result<Report, Fault>),
    Drain,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Report {
    pub rows: u64,
    pub bytes: u64,
    pub on_gpu: bool,
    /// The plan that ran, with its metrics, for `EXPLAIN ANALYZE`.
    pub plan: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Fault {
    /// Another attempt would end the same way.
    Final(Failure),
    Passing(Failure),
    /// These rows could not be fetched.
    Lost(RunId, String),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum ToClient {
    Progress(JobStatus),
    /// The last stage's rows. Sent again if some were lost and have been made anew.
    Ready(Vec<Source>),
    /// With the plan that each stage's first task ran, if that was asked for.
    Succeeded(JobStatus, Vec<Option<String>>),
    Failed(Failure),
    /// The job has failed, but could succeed from its start.
    Restart(Failure),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum FromClient {
    Lost(RunId, String),
    Done,
}

/// An [`Error`] on its way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Failure {
    #[serde(with = "Kind")]
    kind: ErrorKind,
    pub message: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ErrorKind")]
enum Kind {
    Sql,
    Setting,
    Input,
    Execution,
    Device,
    Cancelled,
    Cluster,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { kind: error.kind(), message: error.to_string() }
    }
}

impl Failure {
    pub fn into_error(self) -> Error {
        Error::new(self.kind, self.message)
    }
}
