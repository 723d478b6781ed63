//! A running job's place in the record.

use std::io;
use std::io::IsTerminal;

use futures::FutureExt;
use futures::future::BoxFuture;
use pelton_base::jobs::{JobState, JobStatus};
use pelton_base::plans::PhysicalPlan;
use pelton_base::{Error, ErrorKind};
use tokio_util::sync::CancellationToken;

use super::bars::Bars;
use super::steps::cut;
use super::{MonitoredJob, NAME_CHARACTERS};
use crate::session::Session;

/// If it is dropped before it has ended, the job was cancelled.
pub(crate) struct Entry {
    session: Session,
    pub id: String,
    pub cancel: CancellationToken,
}

impl Entry {
    pub fn new(session: Session, name: &str, has_bars: bool, cancel: CancellationToken) -> Self {
        let status = JobStatus::new(cut(name, NAME_CHARACTERS));
        let id = status.id.clone();
        session.monitor().start(MonitoredJob {
            status,
            parts: Vec::new(),
            plan: None,
            rows: 0,
            is_on_cluster: session.cluster_if_any().is_some(),
            bars: has_bars.then(Bars::default),
            cancel: cancel.clone(),
        });
        Self { session, id, cancel }
    }

    fn with<T>(&self, change: impl FnOnce(&mut MonitoredJob) -> T) -> Option<T> {
        self.session.monitor().0.lock().running.get_mut(&self.id).map(change)
    }

    /// In place of a plan that starts again.
    pub fn follow(&self, plan: &PhysicalPlan) {
        self.with(|job| (job.plan, job.rows) = (Some(plan.clone()), 0));
    }

    /// Takes its bars away, if these rows may be printed where they are.
    pub fn give_rows(&self, rows: usize) {
        self.with(|job| {
            job.rows += rows as u64;
            job.bars.take_if(|_| io::stdout().is_terminal());
        });
    }

    /// The plan has given all its rows. Its statement may run another.
    pub fn end_plan(&self) {
        self.with(|job| {
            let mut status = job.heading();
            status.state = JobState::Succeeded;
            job.parts.push(job.own_stages(&status));
            job.plan = None;
        });
    }

    /// For a job that tells of its stages itself.
    pub fn update(&self, change: impl FnOnce(&mut JobStatus)) {
        self.with(|job| change(&mut job.status));
    }

    /// What it gives waits until the scheduler has the outcome too.
    pub fn end(&self, error: Option<&Error>) -> BoxFuture<'static, ()> {
        let mut record = self.session.monitor().0.lock();
        let Some(mut job) = record.running.remove(&self.id) else { return async {}.boxed() };
        job.status.state = match error.map(Error::kind) {
            None => JobState::Succeeded,
            Some(ErrorKind::Cancelled) => JobState::Cancelled,
            Some(_) => JobState::Failed,
        };
        let mut status = job.now();
        status.end(status.state, error.map(ToString::to_string));
        let recorded =
            self.session.cluster_if_any().map(|cluster| cluster.conclude(status.clone()));
        record.history.add(status);
        recorded.unwrap_or_else(|| async {}.boxed())
    }
}

#[cfg(feature = "cluster")]
impl Entry {
    /// Without its stages, unless it has ended.
    pub fn heading(&self) -> Option<JobStatus> {
        self.with(|job| job.heading())
    }

    /// Gives the number of a new tree of stages on the cluster.
    pub fn add_part(&self) -> usize {
        let add = |job: &mut MonitoredJob| {
            job.parts.push(Vec::new());
            job.parts.len() - 1
        };
        self.with(add).unwrap_or(0)
    }

    pub fn show_part(&self, part: usize, status: &JobStatus) {
        self.with(|job| job.parts[part].clone_from(&status.stages));
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        drop(self.end(Some(&Error::cancelled())));
    }
}
