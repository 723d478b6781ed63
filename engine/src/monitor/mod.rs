//! A session's own record of its jobs, for a progress bar or a web page. It costs nothing until one
//! asks for it.

mod bars;
mod stages;

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use datafusion::physical_plan::ExecutionPlan;
use parking_lot::Mutex;

use self::bars::Bars;
pub(crate) use self::bars::DisplayOptions;
pub(crate) use self::stages::{operators, spilled_bytes};
use crate::{Error, ErrorKind, JobState, JobStatus};

const JOBS_REMEMBERED: usize = 200;
pub(crate) const NAME_CHARACTERS: usize = 2000;

/// The running jobs, and the latest that ended.
#[derive(Default)]
pub(crate) struct Monitor(Mutex<Record>);

#[derive(Default)]
struct Record {
    running: BTreeMap<u64, Job>,
    ended: VecDeque<JobStatus>,
    started: u64,
    totals: Totals,
    is_drawn: bool,
}

struct Job {
    status: JobStatus,
    /// Its stages are read off its metrics when they are asked for.
    plan: Option<Arc<dyn ExecutionPlan>>,
    bars: Option<Bars>,
}

/// Over all jobs that have ended.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Totals {
    /// By state.
    pub jobs: BTreeMap<String, u64>,
    pub seconds: f64,
    pub shuffled_bytes: u64,
    pub spilled_bytes: u64,
}

impl Totals {
    pub fn add(&mut self, job: &JobStatus) {
        *self.jobs.entry(job.state.to_string()).or_default() += 1;
        self.seconds += job.elapsed.as_secs_f64();
        for attempt in job.stages.iter().flat_map(|stage| &stage.attempts) {
            self.shuffled_bytes += attempt.bytes;
            self.spilled_bytes += attempt.spilled_bytes;
        }
    }
}

impl Job {
    fn now(&self) -> JobStatus {
        let mut status = self.status.clone();
        status.elapsed = status.started.elapsed().unwrap_or_default();
        if let Some(plan) = &self.plan {
            status.stages = stages::of(plan, &status);
        }
        status
    }
}

impl Monitor {
    /// Oldest first.
    pub fn running(&self) -> Vec<JobStatus> {
        self.0.lock().running.values().map(Job::now).collect()
    }

    pub fn ended(&self) -> (Vec<JobStatus>, Totals) {
        let record = self.0.lock();
        (record.ended.iter().cloned().collect(), record.totals.clone())
    }

    pub fn start(self: &Arc<Self>, name: &str, has_bars: bool) -> Entry {
        let mut record = self.0.lock();
        record.started += 1;
        let number = record.started;
        let status = JobStatus {
            id: number.to_string(),
            name: name.chars().take(NAME_CHARACTERS).collect(),
            state: JobState::Running,
            started: SystemTime::now(),
            elapsed: Duration::ZERO,
            error: None,
            stages: Vec::new(),
        };
        record
            .running
            .insert(number, Job { status, plan: None, bars: has_bars.then(Bars::default) });
        if has_bars && !std::mem::replace(&mut record.is_drawn, true) {
            let monitor = Arc::downgrade(self);
            bars::keep_drawing(move || monitor.upgrade().map(|monitor| monitor.draw()));
        }
        Entry { monitor: Arc::clone(self), number }
    }

    /// At once, where cancelled jobs would take a moment to end.
    pub fn remove_bars(&self) {
        self.0.lock().running.values_mut().for_each(|job| job.bars = None);
    }

    /// Under the lock, so that a job's bars are gone when it has ended.
    fn draw(&self) {
        let mut record = self.0.lock();
        if let Some(job) = record.running.values_mut().find(|job| job.bars.is_some()) {
            let status = job.now();
            job.bars.iter_mut().for_each(|bars| bars.draw(&status));
        }
    }
}

/// A running job. If it is dropped before it has ended, it was cancelled.
pub(crate) struct Entry {
    monitor: Arc<Monitor>,
    number: u64,
}

impl Entry {
    pub fn follow(&self, plan: &Arc<dyn ExecutionPlan>) {
        if let Some(job) = self.monitor.0.lock().running.get_mut(&self.number) {
            job.plan = Some(Arc::clone(plan));
        }
    }

    /// For a job that tells of its stages itself.
    pub fn update(&self, change: impl FnOnce(&mut JobStatus)) {
        if let Some(Job { status, plan, .. }) = self.monitor.0.lock().running.get_mut(&self.number)
        {
            change(status);
            *plan = None;
        }
    }

    /// Takes its bars away, if its rows may be printed where they are.
    pub fn make_way_for_rows(&self) {
        if let Some(job) = self.monitor.0.lock().running.get_mut(&self.number) {
            job.bars.take_if(|_| io::stdout().is_terminal());
        }
    }

    pub fn end(&self, error: Option<&Error>) {
        let mut record = self.monitor.0.lock();
        let Some(mut job) = record.running.remove(&self.number) else { return };
        job.status.state = match error.map(Error::kind) {
            None => JobState::Succeeded,
            Some(ErrorKind::Cancelled) => JobState::Cancelled,
            Some(_) => JobState::Failed,
        };
        job.status.error = error.map(ToString::to_string);
        let status = job.now();
        record.totals.add(&status);
        record.ended.push_back(status);
        if record.ended.len() > JOBS_REMEMBERED {
            record.ended.pop_front();
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.end(Some(&Error::cancelled()));
    }
}
