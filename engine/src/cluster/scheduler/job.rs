//! The scheduler's record of a running job.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;

use super::graph::Slot;
use crate::cluster::net::Outgoing;
use crate::cluster::protocol::{Failure, Findings, JobSpec, Report, RunId, Source, ToClient};
use crate::cluster::{Attempt, AttemptState, JobState, JobStatus, StageStatus};

pub(super) struct Job {
    pub spec: JobSpec,
    /// By stage and task.
    pub plans: Vec<Vec<Bytes>>,
    pub client: Outgoing,
    pub runs: BTreeMap<RunId, Run>,
    /// The task that the client has, once there are rows for it, and those rows.
    pub fetching: Option<(Slot, Vec<RunId>)>,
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
pub(super) struct Run {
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

impl Run {
    pub fn end(&mut self, state: AttemptState) {
        (self.state, self.elapsed) = (state, self.started.elapsed());
    }
}

impl Job {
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

    pub fn running(&self) -> impl Iterator<Item = &Run> {
        self.runs.values().filter(|run| run.state == AttemptState::Running)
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
    pub fn sources(&self, stage: usize, runs: &[RunId]) -> Option<Vec<Source>> {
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
        let stages = self.spec.stages.iter().map(|stage| StageStatus {
            tasks: stage.files.len(),
            inputs: stage.inputs.clone(),
            attempts: Vec::new(),
            operators: stage.operators.clone(),
            share_read: None,
        });
        let mut stages: Vec<_> = stages.collect();
        for run in self.runs.values() {
            stages[run.stage].attempts.push(Attempt {
                task: run.task,
                worker: run.source.address.clone(),
                state: run.state,
                started: self.started_at + (run.started - self.started),
                error: run.error.clone(),
                spilled_bytes: run.report.spilled_bytes,
                elapsed: run.elapsed,
                rows: run.report.rows,
                bytes: run.report.bytes,
                on_gpu: run.report.on_gpu,
            });
        }
        JobStatus {
            id: self.id.clone(),
            name: self.spec.name.clone(),
            state,
            started: self.started_at,
            elapsed: self.started.elapsed(),
            error: None,
            stages,
        }
    }

    pub fn findings(&self) -> Findings {
        let plan_of = |stage| {
            let runs = self.runs.values().filter(|run| run.stage == stage);
            runs.filter_map(|run| run.report.plan.clone()).next()
        };
        let last =
            self.fetching.as_ref().and_then(|(_, runs)| self.sources(self.plans.len() - 1, runs));
        let with_chunks = |source: Source| {
            let chunks = self.runs[&source.run].report.chunks;
            (source, chunks)
        };
        Findings {
            plans: (0..self.plans.len()).map(plan_of).collect(),
            tallies: self.runs.values().flat_map(|run| run.report.tallies.clone()).collect(),
            rows: last.into_iter().flatten().map(with_chunks).collect(),
        }
    }
}
