//! What a session or a scheduler keeps of the jobs that have ended.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;

use crate::jobs::JobStatus;

#[derive(Default)]
pub struct History {
    latest: VecDeque<JobStatus>,
    totals: Totals,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Totals {
    /// By state.
    pub jobs: BTreeMap<String, u64>,
    pub seconds: f64,
    pub shuffled_bytes: u64,
    pub spilled_bytes: u64,
}

impl History {
    pub const JOBS_REMEMBERED: usize = 200;

    pub fn add(&mut self, job: JobStatus) {
        *self.totals.jobs.entry(job.state.to_string()).or_default() += 1;
        self.totals.seconds += job.elapsed.as_secs_f64();
        for attempt in job.stages.iter().flat_map(|stage| &stage.attempts) {
            self.totals.shuffled_bytes += attempt.bytes;
            self.totals.spilled_bytes += attempt.spilled_bytes;
        }
        self.remember(job);
    }

    /// Without counting it. It takes the place of any with its id.
    pub fn remember(&mut self, job: JobStatus) {
        self.forget(&job.id);
        self.latest.push_back(job);
        self.latest.drain(..self.latest.len().saturating_sub(Self::JOBS_REMEMBERED));
    }

    pub fn forget(&mut self, id: &str) {
        self.latest.retain(|own| own.id != id);
    }

    pub fn latest(&self) -> impl Iterator<Item = &JobStatus> {
        self.latest.iter()
    }

    /// Its jobs and those that are running, oldest first.
    pub fn with(&self, running: impl Iterator<Item = JobStatus>) -> (Vec<JobStatus>, Totals) {
        let mut jobs = Vec::from_iter(self.latest.iter().cloned().chain(running));
        jobs.sort_by_key(|job| job.started);
        (jobs, self.totals.clone())
    }
}
