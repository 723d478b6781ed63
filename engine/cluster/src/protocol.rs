//! What clients, workers and the scheduler say to each other.

use std::ops::Range;
use std::time::SystemTime;

use pelton_base::jobs::{JobStatus, StageStatus, Step, Totals};
use pelton_base::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

use crate::shuffle::{Adaptation, Freedom, Reading};

/// Names one attempt at a task, and the rows that it gave.
pub type AttemptId = u64;

/// The first message of a stream.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// To the scheduler, which sends [`ToWorker`]s and takes [`FromWorker`]s.
    Join(WorkerInfo),
    /// To the scheduler, which lists the job until the same follows with its outcome, and then answers
    /// [`ToAuthor::Recorded`].
    Record(JobStatus),
    /// To the scheduler. The plan of each task follows, then [`FromClient`]s.
    Run(JobSpec),
    /// To the scheduler. The bytes of the artifact with this hash follow, and are answered when it has
    /// them. It keeps them until the stream ends.
    Hold(String),
    Workers,
    LostWorkers,
    /// Answered with one message for each job.
    Jobs,
    Kill(String),
    /// To a worker, for these chunks of each bucket in turn. It names no path.
    Rows {
        source: Source,
        buckets: Vec<usize>,
        chunks: Range<usize>,
        way: Way,
    },
    /// To a worker, for the first sort key of each chunk, or for the sets of a join's keys.
    Samples(Source, Way),
}

/// How a reader would like its chunks to travel. One that the worker lacks is taken for `Plain`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Way {
    Plain,
    /// They leave the machine, so it may pay to compress them.
    Compressed,
    SharedMemory,
    /// To the UCX worker with this address, under this tag.
    Ucx(Vec<u8>, u64),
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LostWorker {
    pub address: String,
    pub cause: String,
    pub time: SystemTime,
}

/// All that the web page shows.
#[derive(Serialize)]
pub struct Overview {
    pub jobs: Vec<JobStatus>,
    pub workers: Vec<WorkerInfo>,
    pub lost: Vec<LostWorker>,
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

/// One graph of stages. A statement has several if a part of it runs on the client.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JobSpec {
    pub name: String,
    /// The id of the recorded job that it is a part of, and which part. Otherwise it is a job itself.
    pub part_of: Option<(String, usize)>,
    /// Each comes after its inputs, and is the input of at least one other. The last is the client's.
    pub stages: Vec<StageSpec>,
    pub settings: Vec<(String, String)>,
    /// Whether a task that runs again is sure to agree with those that have read its rows.
    pub is_repeatable: bool,
    pub needs_device: bool,
    /// Whether a slow task may run twice at once.
    pub speculates: bool,
    /// What a worker must have before it gets a task.
    pub artifacts: Vec<String>,
    /// Whether each stage's rows stay on the workers until the client releases them or goes away.
    pub retains: bool,
    pub is_watched: bool,
    pub is_analyzed: bool,
}

impl JobSpec {
    /// Whether all of its stages lead to the last, and each has tasks.
    pub fn is_sound(&self) -> bool {
        let mut inputs = Vec::from_iter(self.stages.iter().flat_map(|stage| stage.inputs.clone()));
        inputs.sort_unstable();
        inputs.dedup();
        let is_whole = |(at, stage): (usize, &StageSpec)| {
            !stage.files.is_empty()
                && stage.near.len() == stage.files.len()
                && stage.earlier().all(|earlier| earlier < at)
                && stage.adaptation.as_ref().is_none_or(|own| own.fits(stage.files.len()))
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
    /// With the attempts that were made before the job started again.
    pub shown: StageStatus,
    pub inputs: Vec<usize>,
    /// Those inputs that are scalar subqueries, whose values its plans need.
    pub subqueries: Vec<usize>,
    pub layout: Layout,
    pub keys: KeyFilters,
    pub freedom: Option<Freedom>,
    /// As it was decided before the job started again, if some of its result has been used.
    pub adaptation: Option<Adaptation>,
}

/// How a stage takes part in joins that later stages make.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KeyFilters {
    /// For each of these columns, a task keeps the set of its values as a sample.
    pub given: Vec<usize>,
    /// A larger set is left out, as an empty sample.
    pub most_bytes: usize,
    pub taken: Vec<KeyFilter>,
}

/// A row is of no use unless its value of `column` is in this sample of some task of an earlier stage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyFilter {
    pub column: usize,
    pub stage: usize,
    pub sample: usize,
}

impl StageSpec {
    /// Its inputs, and the stages whose keys it takes.
    pub fn earlier(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().copied().chain(self.keys.taken.iter().map(|own| own.stage))
    }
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

/// Each input stage of a task, with the rows of its tasks.
pub type InputSources = Vec<(usize, Vec<Source>)>;

impl Source {
    /// Stands for the attempt of a task that had nothing to do.
    pub const NO_ROWS: AttemptId = 0;
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToWorker {
    /// The [`InputSources`] of the next task are its body. All tasks of a stage share those bytes.
    Inputs,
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
    /// Its position in its stage.
    pub index: usize,
    pub subqueries: Vec<usize>,
    pub layout: Layout,
    pub reading: Option<Reading>,
    pub keys: KeyFilters,
    pub settings: Vec<(String, String)>,
    pub is_analyzed: bool,
    /// Whether the scheduler takes jobs from anyone on its network.
    pub is_from_anyone: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromWorker {
    Ended(AttemptId, Result<Report, Fault>),
    Progress(Vec<(AttemptId, Counts)>),
    Drain,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub rows_read: u64,
    pub bytes_read: u64,
    pub rows: u64,
    pub bytes: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub counts: Counts,
    /// The bytes in each bucket.
    pub sizes: Vec<u64>,
    pub on_gpu: bool,
    /// Why parts of it stayed on the CPU.
    pub notes: Vec<String>,
    pub spilled_bytes: u64,
    /// What its device holds afterwards.
    pub cached: Vec<CachedTable>,
    /// In its first bucket.
    pub chunks: usize,
    pub tallies: Vec<Tally>,
    pub plan: Option<Analysis>,
}

/// The plan that ran, for `EXPLAIN ANALYZE`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Analysis {
    pub steps: Vec<Step>,
    pub with_all_metrics: String,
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
    /// The plan of each stage's slowest task, if that was asked for.
    pub plans: Vec<Option<Analysis>>,
    pub tallies: Vec<Tally>,
    /// The rows that are retained, by stage and task, and how many chunks they are.
    pub rows: Vec<Vec<(Source, usize)>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToClient {
    Progress(JobStatus),
    /// The last stage's rows. Sent again if some were lost and have been made anew.
    Ready(Vec<Source>, Vec<Option<Adaptation>>),
    Succeeded(JobStatus, Findings),
    Failed(Failure),
    /// The job has failed, since this worker no longer gives the rows of an earlier one.
    LostHeld(String, Failure),
    /// The job has failed, but could succeed from its start.
    Restart(Failure),
}

/// To the client whose statement a job is.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToAuthor {
    Kill,
    Recorded,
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
