//! What clients, workers and the scheduler say to each other.

use std::ops::Range;

use pelton_base::jobs::{JobStatus, Totals};
use pelton_base::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

/// Names one attempt at a task, and the rows that it gave.
pub type AttemptId = u64;

/// The first message of a stream.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// To the scheduler, which sends [`ToWorker`]s and takes [`FromWorker`]s.
    Join(WorkerInfo),
    /// To the scheduler. The plan of each task follows, then [`FromClient`]s.
    Run(JobSpec),
    /// To the scheduler. The bytes of the artifact with this hash follow, and are answered when it has
    /// them. It keeps them until the stream ends.
    Hold(String),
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
pub struct WorkerInfo {
    /// New each time that it joins, since it then forgets all its rows.
    pub id: String,
    pub address: String,
    pub threads: usize,
    pub device: Option<DeviceShare>,
    /// As of its latest task.
    pub cached: Vec<CachedTable>,
}

/// All that the web page shows.
#[derive(Serialize)]
pub struct Overview {
    pub jobs: Vec<JobStatus>,
    pub workers: Vec<WorkerInfo>,
    pub totals: Totals,
}

/// What a device holds of some files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CachedTable {
    pub files: String,
    pub columns: Vec<String>,
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceShare {
    pub name: String,
    pub bytes: u64,
    pub is_gpu: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSpec {
    pub name: String,
    /// Each comes after its inputs, and is the input of one other. The last is the client's.
    pub stages: Vec<StageSpec>,
    pub settings: Vec<(String, String)>,
    /// Whether a task that runs again is sure to agree with those that have read its rows.
    pub is_repeatable: bool,
    pub needs_device: bool,
    /// What a worker must have before it gets a task.
    pub artifacts: Vec<String>,
    /// Whether each stage's rows stay on the workers until the client releases them or goes away.
    pub retains: bool,
    pub is_watched: bool,
    pub is_analyzed: bool,
}

impl JobSpec {
    /// Whether its stages form a tree that ends in the last, and each has tasks.
    pub fn is_sound(&self) -> bool {
        let mut inputs = Vec::from_iter(self.stages.iter().flat_map(|stage| stage.inputs.clone()));
        inputs.sort_unstable();
        let is_whole = |(at, stage): (usize, &StageSpec)| {
            !stage.files.is_empty()
                && stage.near.len() == stage.files.len()
                && stage.inputs.iter().all(|&input| input < at)
        };
        inputs.len() + 1 == self.stages.len()
            && inputs.iter().copied().eq(0..inputs.len())
            && self.stages.iter().enumerate().all(is_whole)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageSpec {
    /// For each task, a number that stands for the files that it reads.
    pub files: Vec<Option<u64>>,
    /// For each task, where its input is.
    pub near: Vec<Option<Locality>>,
    pub operators: Vec<String>,
    pub inputs: Vec<usize>,
    pub layout: Layout,
}

/// The worker that a task should run on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Locality {
    Worker(String),
    /// The one that ran a task of the same job.
    Task {
        stage: usize,
        task: usize,
    },
}

/// How a task keeps its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// In one bucket.
    Single,
    /// In a bucket for each partition of the plan's root, which is a hash repartition.
    Hashed,
    /// In one bucket, with samples of the keys of the plan's root, which is a merge.
    Sampled,
    /// As the one task of a flow says. It takes only one thread.
    Blocks,
}

/// Where a task's rows are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub worker: String,
    pub address: String,
    pub run: AttemptId,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToWorker {
    /// With the plan as its body.
    Run(TaskSpec),
    /// Stop these, and drop their rows.
    Forget(Vec<AttemptId>),
    /// With its bytes as the body.
    Artifact(String),
    DropArtifact(String),
    /// No job needs the worker any more.
    Drained,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TaskSpec {
    pub run: AttemptId,
    pub layout: Layout,
    /// Each input stage, with the rows of its tasks.
    pub inputs: Vec<(usize, Vec<Source>)>,
    pub settings: Vec<(String, String)>,
    pub is_analyzed: bool,
    /// Whether the scheduler takes jobs from anyone on its network.
    pub is_from_anyone: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromWorker {
    Ended(AttemptId, Result<Report, Fault>),
    Drain,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub rows: u64,
    pub bytes: u64,
    pub on_gpu: bool,
    pub spilled_bytes: u64,
    /// What its device holds afterwards.
    pub cached: Vec<CachedTable>,
    /// In its first bucket.
    pub chunks: usize,
    pub tallies: Vec<Tally>,
    /// The plan that ran, with its metrics, for `EXPLAIN ANALYZE`.
    pub plan: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Fault {
    /// Another attempt would end the same way.
    Final(Failure),
    Passing(Failure),
    Lost(LostRows),
}

/// Rows that could not be fetched. If they are of the same job, the scheduler has them made again.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct LostRows {
    pub worker: String,
    pub run: AttemptId,
    pub message: String,
}

/// What a job's tasks have reported.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    /// A plan that each stage ran, if that was asked for.
    pub plans: Vec<Option<String>>,
    pub tallies: Vec<Tally>,
    /// The rows that are retained, by stage and task, and how many chunks they are.
    pub rows: Vec<Vec<(Source, usize)>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToClient {
    Progress(JobStatus),
    /// The last stage's rows. Sent again if some were lost and have been made anew.
    Ready(Vec<Source>),
    Succeeded(JobStatus, Findings),
    Failed(Failure),
    /// The job has failed, since this worker no longer gives the rows of an earlier one.
    LostHeld(String, Failure),
    /// The job has failed, but could succeed from its start.
    Restart(Failure),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromClient {
    Lost(AttemptId, String),
    Done,
    /// The retained rows of this stage are no longer needed.
    Release(usize),
}

/// An [`Error`] on its way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    kind: ErrorKind,
    pub message: String,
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

/// A step, and its partition.
pub type Origin = (u64, usize);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Amount {
    Whole(i64),
    /// The bits of an `f64`, since JSON has no NaN.
    Fraction(u64),
    Status(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tally {
    pub ledger: u64,
    pub name: String,
    pub origin: Origin,
    pub amount: Amount,
    /// False if its task read only the start of the partition.
    pub is_whole: bool,
}
