//! A session's record of its jobs, for a progress bar, a web page or a scheduler. It costs nothing until
//! one asks for it.

mod analysis;
mod bars;
mod entry;
mod stages;
pub(crate) mod steps;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use pelton_base::jobs::{History, JobStatus, StageStatus, Totals};
use pelton_base::plans::PhysicalPlan;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub(crate) use self::analysis::analysis;
use self::bars::Bars;
pub(crate) use self::bars::DisplayOptions;
pub(crate) use self::entry::Entry;
#[cfg(feature = "cluster")]
pub(crate) use self::stages::outline;

pub(crate) const NAME_CHARACTERS: usize = 100_000;

/// The running jobs, and the latest that ended.
#[derive(Default)]
pub(crate) struct Monitor(Mutex<Record>);

#[derive(Default)]
struct Record {
    running: HashMap<String, MonitoredJob>,
    history: History,
    is_drawn: bool,
}

struct MonitoredJob {
    status: JobStatus,
    /// The stages of each tree on the cluster, and of each plan that has ended here.
    parts: Vec<Vec<StageStatus>>,
    /// Its stages are read off its metrics when they are asked for.
    plan: Option<PhysicalPlan>,
    /// Those that the plan has given.
    rows: u64,
    is_on_cluster: bool,
    bars: Option<Bars>,
    cancel: CancellationToken,
}

impl MonitoredJob {
    fn heading(&self) -> JobStatus {
        let mut status = self.status.clone();
        status.elapsed = status.started.elapsed().unwrap_or_default();
        status
    }

    fn own_stages(&self, status: &JobStatus) -> Vec<StageStatus> {
        let mut stages = match &self.plan {
            Some(plan) if self.is_on_cluster => Vec::from_iter(stages::on_client(plan, status)),
            Some(plan) => stages::of(plan, status),
            None => Vec::new(),
        };
        // Not every operator counts its rows.
        if let Some([only]) = stages.last_mut().map(|last| &mut last.attempts[..]) {
            only.rows = self.rows;
        }
        stages
    }

    fn now(&self) -> JobStatus {
        let mut status = self.heading();
        self.parts.iter().for_each(|part| status.append(part.clone()));
        status.append(self.own_stages(&status));
        status
    }
}

impl Monitor {
    pub fn jobs(&self) -> (Vec<JobStatus>, Totals) {
        let record = self.0.lock();
        record.history.with(record.running.values().map(MonitoredJob::now))
    }

    /// Says whether the job was running.
    pub fn stop(&self, id: &str) -> bool {
        let cancel = self.0.lock().running.get(id).map(|job| job.cancel.clone());
        cancel.inspect(CancellationToken::cancel).is_some()
    }

    fn start(self: &Arc<Self>, job: MonitoredJob) {
        let mut record = self.0.lock();
        if job.bars.is_some() && !std::mem::replace(&mut record.is_drawn, true) {
            let monitor = Arc::downgrade(self);
            bars::keep_drawing(move || monitor.upgrade().map(|monitor| monitor.draw()));
        }
        record.running.insert(job.status.id.clone(), job);
    }

    /// At once, where cancelled jobs would take a moment to end.
    pub fn remove_bars(&self) {
        self.0.lock().running.values_mut().for_each(|job| job.bars = None);
    }

    /// Under the lock, so that a job's bars are gone when it has ended.
    fn draw(&self) {
        let mut record = self.0.lock();
        let shown = record.running.values_mut().filter(|job| job.bars.is_some());
        if let Some(job) = shown.min_by_key(|job| job.status.started) {
            let status = job.now();
            job.bars.iter_mut().for_each(|bars| bars.draw(&status));
        }
    }
}

/// Takes the news of a statement's jobs. Its context carries this.
pub(crate) struct Watcher(pub watch::Sender<Option<JobStatus>>);

impl Watcher {
    pub fn show(&self, status: &JobStatus) {
        self.0.send_replace(Some(status.clone()));
    }
}
