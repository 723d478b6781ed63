//! A session's own record of its jobs, for a progress bar or a web page. It costs nothing until one
//! asks for it.

mod bars;
mod stages;

use std::collections::BTreeMap;
use std::io;
use std::io::IsTerminal;
use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;
use parking_lot::Mutex;
use pelton_base::jobs::{History, JobState, JobStatus, Totals};
use pelton_base::{Error, ErrorKind};
use tokio::sync::watch;

use self::bars::Bars;
pub(crate) use self::bars::DisplayOptions;
#[cfg(feature = "cluster")]
pub(crate) use self::stages::{operators, spilled_bytes};

pub(crate) const NAME_CHARACTERS: usize = 2000;

/// The running jobs, and the latest that ended.
#[derive(Default)]
pub(crate) struct Monitor(Mutex<Record>);

#[derive(Default)]
struct Record {
    running: BTreeMap<u64, MonitoredJob>,
    history: History,
    started: u64,
    is_drawn: bool,
}

struct MonitoredJob {
    status: JobStatus,
    /// Its stages are read off its metrics when they are asked for.
    plan: Option<Arc<dyn ExecutionPlan>>,
    bars: Option<Bars>,
}

impl MonitoredJob {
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
    pub fn jobs(&self) -> (Vec<JobStatus>, Totals) {
        let record = self.0.lock();
        record.history.with(record.running.values().map(MonitoredJob::now))
    }

    pub fn start(self: &Arc<Self>, name: &str, has_bars: bool) -> Entry {
        let mut record = self.0.lock();
        record.started += 1;
        let number = record.started;
        let status =
            JobStatus::new(number.to_string(), name.chars().take(NAME_CHARACTERS).collect());
        record.running.insert(
            number,
            MonitoredJob { status, plan: None, bars: has_bars.then(Bars::default) },
        );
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
        if let Some(MonitoredJob { status, plan, .. }) =
            self.monitor.0.lock().running.get_mut(&self.number)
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
        record.history.add(job.now());
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.end(Some(&Error::cancelled()));
    }
}

/// Takes the news of a statement's jobs. Its context carries this.
pub(crate) struct Watcher(pub watch::Sender<Option<JobStatus>>);

impl Watcher {
    pub fn show(&self, status: &JobStatus) {
        self.0.send_replace(Some(status.clone()));
    }
}
