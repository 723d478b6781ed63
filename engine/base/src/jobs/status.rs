//! What a cluster tells of its jobs.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// A statement or a dataset's job, at one moment.
///
/// Its serde form is for the cluster's own messages and history.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobStatus {
    /// What `Session::kill_job` knows it by.
    pub id: String,
    /// Its statement, or else the tables that it reads or its steps.
    pub name: String,
    /// How far it has come.
    pub state: JobState,
    /// When it started.
    pub started: SystemTime,
    /// How long it has run.
    pub elapsed: Duration,
    /// Why it failed, if it did.
    pub error: Option<String>,
    /// Its stages, each after those whose rows it reads.
    pub stages: Vec<StageStatus>,
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum JobState {
    /// Its tasks are running, or its client is fetching the result.
    Running,
    /// Its client has the whole result.
    Succeeded,
    /// It ended with an error.
    Failed,
    /// It was killed, or its client went away.
    Cancelled,
}

/// The part of a job between two shuffles.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StageStatus {
    /// How many tasks it is divided into.
    pub tasks: usize,
    /// The positions of the stages whose rows it reads.
    pub inputs: Vec<usize>,
    /// Each start of one of its tasks, oldest first.
    pub attempts: Vec<Attempt>,
    /// What it does, from first to last.
    pub operators: Vec<String>,
    /// The same, with their tables, keys and conditions.
    #[serde(default)]
    pub details: Vec<String>,
    /// Why parts of it ran on a CPU or on the client, and how the sizes of its inputs changed it.
    #[serde(default)]
    pub notes: Vec<String>,
    /// How many of its tasks had so few rows that others took them.
    #[serde(default)]
    pub merged_tasks: usize,
    /// How much of its files it has read, from 0 to 1, if that is known.
    #[doc(hidden)]
    pub share_read: Option<f64>,
}

/// One start of a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt {
    /// The task's position in its stage.
    pub task: usize,
    /// The address of the worker that it was given to.
    pub worker: String,
    /// What became of it.
    pub state: AttemptState,
    /// When it was given to the worker.
    pub started: SystemTime,
    /// Why it failed or was lost.
    pub error: Option<String>,
    /// What it moved to disk for lack of memory.
    pub spilled_bytes: u64,
    /// How long it has run.
    pub elapsed: Duration,
    /// The rows that it gave.
    pub rows: u64,
    /// Their size in the shuffle.
    pub bytes: u64,
    /// Whether a part of it was placed on the worker's device.
    pub on_gpu: bool,
    /// The rows that it has read from tables and earlier stages.
    #[serde(default)]
    pub rows_read: u64,
    /// Their size in memory.
    #[serde(default)]
    pub bytes_read: u64,
    /// Whether another attempt has taken its place.
    #[serde(default)]
    pub is_superseded: bool,
}

/// What became of an [`Attempt`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum AttemptState {
    /// It has not ended.
    Running,
    /// It gave all its rows.
    Succeeded,
    /// It ended with an error.
    Failed,
    /// Its worker was lost before it ended.
    Lost,
    /// It was stopped, since its job ended, its input was lost, or another attempt was faster.
    Cancelled,
}

impl Attempt {
    /// One that is running in this process.
    #[doc(hidden)]
    pub fn here(task: usize, started: SystemTime) -> Self {
        let (error, spilled_bytes, elapsed, rows, bytes, on_gpu) = Default::default();
        let (worker, state) = ("local".into(), AttemptState::Running);
        let (rows_read, bytes_read, is_superseded) = Default::default();
        Self {
            task,
            worker,
            state,
            started,
            error,
            spilled_bytes,
            elapsed,
            rows,
            bytes,
            on_gpu,
            rows_read,
            bytes_read,
            is_superseded,
        }
    }

    #[doc(hidden)]
    pub fn stop(&mut self) {
        if self.state == AttemptState::Running {
            self.state = AttemptState::Cancelled;
        }
    }

    #[doc(hidden)]
    pub fn with_state(self, state: AttemptState, elapsed: Duration) -> Self {
        Self { state, elapsed, ..self }
    }
}

impl JobStatus {
    /// One that has just started.
    #[doc(hidden)]
    pub fn new(name: String) -> Self {
        // At random, so that no job after a restart has an earlier one's.
        let id = format!("{:010x}", RandomState::new().hash_one(()) >> 24);
        let (started, elapsed) = (SystemTime::now(), Duration::ZERO);
        Self {
            id,
            name,
            state: JobState::Running,
            started,
            elapsed,
            error: None,
            stages: Vec::new(),
        }
    }

    /// Adds stages whose inputs are counted from the first of them.
    #[doc(hidden)]
    pub fn append(&mut self, stages: Vec<StageStatus>) {
        let first = self.stages.len();
        for mut stage in stages {
            stage.inputs.iter_mut().for_each(|input| *input = input.saturating_add(first));
            self.stages.push(stage);
        }
    }

    #[doc(hidden)]
    pub fn end(&mut self, state: JobState, error: Option<String>) {
        (self.state, self.error) = (state, error);
        for attempt in self.stages.iter_mut().flat_map(|stage| &mut stage.attempts) {
            attempt.stop();
        }
    }
}

impl StageStatus {
    /// One whose tasks have not started.
    #[doc(hidden)]
    pub fn new(tasks: usize, inputs: Vec<usize>, operators: Vec<String>) -> Self {
        let (attempts, details, notes, merged_tasks, share_read) = Default::default();
        Self { tasks, inputs, attempts, operators, details, notes, merged_tasks, share_read }
    }

    /// The one attempt that counts for each task that has started.
    pub fn counted(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| !attempt.is_superseded)
    }

    /// How many of its tasks have succeeded, and are not running again.
    pub fn tasks_done(&self) -> usize {
        let done = self.counted().filter(|attempt| attempt.state == AttemptState::Succeeded);
        done.count().saturating_add(self.merged_tasks)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for AttemptState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// An operator of a plan that has run. A plan is a list of these, each before its inputs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Step {
    pub depth: usize,
    pub text: String,
    pub rows: Option<u64>,
    pub time: Option<Duration>,
    pub on_gpu: bool,
}
