//! The scheduler's record of a running job.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use pelton_base::jobs::{Attempt, AttemptState, JobState, JobStatus, StageStatus};

use super::graph::Slot;
use crate::net::Outgoing;
use crate::protocol::{AttemptId, Failure, Findings, JobSpec, Locality, Report, Source, ToClient};

pub(super) struct ScheduledJob {
    pub spec: JobSpec,
    /// By stage and task.
    pub plans: Vec<Vec<Bytes>>,
    pub client: Outgoing,
    pub runs: BTreeMap<AttemptId, TaskAttempt>,
    /// The task that the client has, once there are rows for it, and those rows.
    pub fetching: Option<(Slot, Vec<AttemptId>)>,
    /// The latest fault. Ballista says whether it ends the job.
    pub fault: Option<Failure>,
    /// Since when each task has been ready.
    pub waiting: HashMap<(usize, usize), Instant>,
    /// When something of it was last running.
    pub last_busy: Instant,
    pub started: Instant,
    id: String,
    started_at: SystemTime,
}

/// An attempt at a task.
pub(super) struct TaskAttempt {
    pub stage: usize,
    pub task: usize,
    pub slot: Slot,
    pub source: Source,
    pub state: AttemptState,
    pub started: Instant,
    pub elapsed: Duration,
    pub report: Report,
    pub error: Option<String>,
}

impl TaskAttempt {
    pub fn end(&mut self, state: AttemptState) {
        (self.state, self.elapsed) = (state, self.started.elapsed());
    }
}

impl ScheduledJob {
    pub fn new(id: String, spec: JobSpec, plans: Vec<Vec<Bytes>>, client: Outgoing) -> Self {
        Self {
            spec,
            plans,
            client,
            runs: BTreeMap::new(),
            fetching: None,
            fault: None,
            waiting: HashMap::new(),
            last_busy: Instant::now(),
            started: Instant::now(),
            id,
            started_at: SystemTime::now(),
        }
    }

    pub fn running(&self) -> impl Iterator<Item = &TaskAttempt> {
        self.runs.values().filter(|run| run.state == AttemptState::Running)
    }

    /// Oldest first.
    fn succeeded(&self) -> impl DoubleEndedIterator<Item = &TaskAttempt> {
        self.runs.values().filter(|run| run.state == AttemptState::Succeeded)
    }

    /// The worker that keeps a task's input.
    pub fn near(&self, (stage, task): (usize, usize)) -> Option<&String> {
        match self.spec.stages[stage].near[task].as_ref()? {
            Locality::Worker(worker) => Some(worker),
            &Locality::Task { stage, task } => {
                let input = self.succeeded().rfind(|run| (run.stage, run.task) == (stage, task));
                input.map(|run| &run.source.worker)
            }
        }
    }

    pub fn uses(&self, worker: &str) -> bool {
        self.runs.values().any(|run| run.source.worker == worker)
    }

    pub fn count(&self, (stage, task): (usize, usize), state: AttemptState) -> usize {
        self.runs
            .values()
            .filter(|run| (run.stage, run.task, run.state) == (stage, task, state))
            .count()
    }

    /// The rows of each task of `stage` among `runs`, or `None` if one is missing.
    pub fn sources(&self, stage: usize, runs: &[AttemptId]) -> Option<Vec<Source>> {
        let mut sources = vec![None; self.plans.get(stage)?.len()];
        for run in runs.iter().filter_map(|run| self.runs.get(run)).filter(|run| run.stage == stage)
        {
            sources[run.task] = Some(run.source.clone());
        }
        sources.into_iter().collect()
    }

    pub fn tell_progress(&self) {
        if self.spec.is_watched {
            self.client.send(&ToClient::Progress(self.status(JobState::Running)));
        }
    }

    pub fn status(&self, state: JobState) -> JobStatus {
        let mut job = JobStatus::new(self.id.clone(), self.spec.name.clone());
        (job.state, job.started, job.elapsed) = (state, self.started_at, self.started.elapsed());
        job.stages.extend(self.spec.stages.iter().map(|stage| {
            StageStatus::new(stage.files.len(), stage.inputs.clone(), stage.operators.clone())
        }));
        for run in self.runs.values() {
            let started = self.started_at + (run.started - self.started);
            let mut attempt = Attempt::here(run.task, started).with_state(run.state, run.elapsed);
            (attempt.worker, attempt.error) = (run.source.address.clone(), run.error.clone());
            Report {
                rows: attempt.rows,
                bytes: attempt.bytes,
                spilled_bytes: attempt.spilled_bytes,
                on_gpu: attempt.on_gpu,
                ..
            } = run.report;
            job.stages[run.stage].attempts.push(attempt);
        }
        job
    }

    pub fn findings(&self) -> Findings {
        let plan_of = |stage| {
            let runs = self.runs.values().filter(|run| run.stage == stage);
            runs.filter_map(|run| run.report.plan.clone()).next()
        };
        let latest = Vec::from_iter(self.succeeded().map(|run| run.source.run));
        let fetched = self.fetching.as_ref().map_or(&[][..], |(_, runs)| runs);
        let with_chunks = |source: Source| {
            let chunks = self.runs[&source.run].report.chunks;
            (source, chunks)
        };
        let rows_of = |stage| {
            let runs = if stage + 1 == self.plans.len() { fetched } else { &latest };
            self.sources(stage, runs).into_iter().flatten().map(with_chunks).collect()
        };
        Findings {
            plans: (0..self.plans.len()).map(plan_of).collect(),
            tallies: self.runs.values().flat_map(|run| run.report.tallies.clone()).collect(),
            rows: (0..self.plans.len()).filter(|_| self.spec.retains).map(rows_of).collect(),
        }
    }
}
