//! What a cluster tells of its jobs.

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// A job on a cluster, at one moment. A statement can start several, such as one for each subquery.
///
/// Its serde form is for the cluster's own messages, and may change between releases.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobStatus {
    /// What `Session::kill_job` knows it by.
    pub id: String,
    /// Its statement, or else the tables that it reads or its steps.
    pub name: String,
    /// How far it has come.
    pub state: JobState,
    /// When the scheduler got it.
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
    /// How long it ran, once it has ended.
    pub elapsed: Duration,
    /// The rows that it gave.
    pub rows: u64,
    /// Their size in the shuffle.
    pub bytes: u64,
    /// Whether a part of it was placed on the worker's device.
    pub on_gpu: bool,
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
    /// It was stopped, since its job ended or its input was lost.
    Cancelled,
}

impl Attempt {
    /// One that is running in this process.
    #[doc(hidden)]
    pub fn here(task: usize, started: SystemTime) -> Self {
        let (error, spilled_bytes, elapsed, rows, bytes, on_gpu) = Default::default();
        let (worker, state) = ("local".into(), AttemptState::Running);
        Self { task, worker, state, started, error, spilled_bytes, elapsed, rows, bytes, on_gpu }
    }

    #[doc(hidden)]
    pub fn with_state(self, state: AttemptState, elapsed: Duration) -> Self {
        Self { state, elapsed, ..self }
    }
}

impl JobStatus {
    /// One that has just started.
    #[doc(hidden)]
    pub fn new(id: String, name: String) -> Self {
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
}

impl StageStatus {
    /// One whose tasks have not started.
    #[doc(hidden)]
    pub fn new(tasks: usize, inputs: Vec<usize>, operators: Vec<String>) -> Self {
        Self { tasks, inputs, attempts: Vec::new(), operators, share_read: None }
    }

    /// How many of its tasks have succeeded, and are not running again.
    pub fn tasks_done(&self) -> usize {
        let mut done = vec![false; self.tasks];
        for attempt in &self.attempts {
            done[attempt.task] = attempt.state == AttemptState::Succeeded;
        }
        done.into_iter().filter(|done| *done).count()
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
