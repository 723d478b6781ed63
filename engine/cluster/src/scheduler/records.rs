//! The jobs as users see them: one for each statement, however many graphs of stages it has run.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::{Instant, SystemTime};

use pelton_base::Result;
use pelton_base::jobs::{History, JobStatus, StageStatus, Totals};

use super::archive::Archive;
use super::job::ScheduledJob;
use crate::net::Outgoing;

pub(super) enum Part {
    /// With its key among the scheduled jobs.
    Running(u64),
    Ended(Vec<StageStatus>),
}

pub(super) struct Record {
    /// Without stages.
    status: JobStatus,
    since: Instant,
    pub parts: BTreeMap<usize, Part>,
    /// The client that will tell how it ends, and a number for that stream.
    pub author: Option<(Outgoing, u64)>,
}

#[derive(Default)]
pub(super) struct Records {
    pub running: HashMap<String, Record>,
    history: History,
    archive: Option<Archive>,
}

impl Record {
    pub fn heading(&self, now: Instant) -> JobStatus {
        let mut status = self.status.clone();
        status.elapsed = status.elapsed.saturating_add(now - self.since);
        status
    }

    pub fn running_parts(&self) -> Vec<u64> {
        let running = |part: &Part| if let Part::Running(key) = part { Some(*key) } else { None };
        self.parts.values().filter_map(running).collect()
    }

    pub fn whole(&self, jobs: &BTreeMap<u64, ScheduledJob>, now: Instant) -> JobStatus {
        let mut status = self.heading(now);
        for part in self.parts.values() {
            status.append(match part {
                Part::Running(key) => {
                    jobs.get(key).map(|job| job.stage_statuses(now)).unwrap_or_default()
                }
                Part::Ended(stages) => stages.clone(),
            });
        }
        status
    }
}

impl Records {
    pub fn new(path: Option<&Path>) -> Result<Self> {
        let (archive, history) = path.map(Archive::open).transpose()?.unzip();
        Ok(Self { running: HashMap::new(), history: history.unwrap_or_default(), archive })
    }

    pub fn begin(&mut self, mut status: JobStatus, author: Option<(Outgoing, u64)>, now: Instant) {
        self.history.forget(&status.id);
        // On the clock that its attempts are timed by.
        status.started = SystemTime::now().checked_sub(status.elapsed).unwrap_or(status.started);
        status.stages.clear();
        let new = Record { status, since: now, parts: BTreeMap::new(), author: None };
        self.running.entry(new.status.id.clone()).or_insert(new).author = author;
    }

    pub fn end(&mut self, mut status: JobStatus) {
        if let Some(record) = self.running.remove(&status.id) {
            status.started = record.status.started;
        }
        self.history.add(status.clone());
        self.archive.iter_mut().for_each(|archive| archive.add(&status, &self.history));
    }

    pub fn list(
        &self,
        jobs: &BTreeMap<u64, ScheduledJob>,
        now: Instant,
    ) -> (Vec<JobStatus>, Totals) {
        self.history.with(self.running.values().map(|record| record.whole(jobs, now)))
    }
}
