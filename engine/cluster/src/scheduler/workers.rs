//! The workers that have joined, and which of them gets a task.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::job::ScheduledJob;
use crate::net::Outgoing;
use crate::protocol::{AttemptId, Layout, Source, ToWorker, WorkerInfo};

/// A task uses all of a worker's threads at most times. A second one fills the gaps.
const TASKS_OF_A_JOB: usize = 2;
/// How long a task waits for the worker whose GPU holds its files.
const WAIT_FOR_HOME: Duration = Duration::from_secs(3);
const MAX_HOMES: usize = 1 << 20;

pub(super) struct RegisteredWorker {
    pub info: WorkerInfo,
    pub stream: Outgoing,
    pub is_draining: bool,
    /// The hashes of those that it has been sent.
    pub artifacts: HashSet<String>,
}

impl RegisteredWorker {
    /// How many of a job's tasks it takes at once.
    fn slots(&self, job: &ScheduledJob) -> usize {
        if job.spec.stages[0].layout == Layout::Blocks { self.info.threads } else { TASKS_OF_A_JOB }
    }
}

#[derive(Default)]
pub(super) struct WorkerRegistry {
    pub all: Vec<RegisteredWorker>,
    /// The worker that last read each set of files.
    homes: HashMap<u64, String>,
}

impl WorkerRegistry {
    pub fn get(&self, id: &str) -> Option<&RegisteredWorker> {
        self.all.iter().find(|worker| worker.info.id == id)
    }

    pub fn remove(&mut self, id: &str) -> Option<RegisteredWorker> {
        let at = self.all.iter().position(|worker| worker.info.id == id)?;
        self.homes.retain(|_, home| home != id);
        Some(self.all.remove(at))
    }

    /// Stops these attempts, and drops their rows.
    pub fn forget<'a>(&self, attempts: impl IntoIterator<Item = &'a Source>) {
        let mut runs: HashMap<&str, Vec<AttemptId>> = HashMap::new();
        for source in attempts {
            runs.entry(&source.worker).or_default().push(source.run);
        }
        for (worker, runs) in runs {
            self.get(worker).inspect(|worker| worker.stream.send(&ToWorker::Forget(runs)));
        }
    }

    /// How many more of a job's tasks could start now, at most.
    pub fn room(&self, job: &ScheduledJob) -> usize {
        let slots: usize = self.all.iter().map(|worker| worker.slots(job)).sum();
        slots.saturating_sub(job.running().count())
    }

    pub fn has_home(&self, files: Option<u64>) -> bool {
        files.is_some_and(|files| self.homes.contains_key(&files))
    }

    /// A draining worker goes on with a job only if no other can.
    pub fn able(&self, job: &ScheduledJob) -> Vec<&RegisteredWorker> {
        let suited =
            self.all.iter().filter(|worker| !job.spec.needs_device || worker.info.device.is_some());
        let (mut draining, active): (Vec<_>, Vec<_>) =
            suited.partition(|worker| worker.is_draining);
        draining.retain(|worker| job.uses(&worker.info.id));
        if active.is_empty() { draining } else { active }
    }

    /// The id of the worker for a task, or `None` if it should wait. `loads` counts all jobs' tasks.
    pub fn choose(
        &mut self,
        job: &ScheduledJob,
        (stage, task): (usize, usize),
        waited: Duration,
        loads: &HashMap<String, usize>,
    ) -> Option<String> {
        let mut own: HashMap<&str, (usize, usize)> = HashMap::new();
        for run in job.running() {
            let (of_stage, of_job) = own.entry(&run.source.worker).or_default();
            (*of_stage, *of_job) = (*of_stage + usize::from(run.stage == stage), *of_job + 1);
        }
        let own = |worker: &RegisteredWorker| {
            own.get(worker.info.id.as_str()).copied().unwrap_or_default()
        };
        let (able, files) = (self.able(job), &job.spec.stages[stage].files);
        let near = job.near((stage, task));
        let home = near.or(files[task].and_then(|files| self.homes.get(&files)));
        let home = able.iter().find(|worker| Some(&worker.info.id) == home);
        // Past its share, a home would leave idle the workers that have joined since.
        if let Some(home) = home.filter(|home| own(home).0 < files.len().div_ceil(able.len())) {
            if own(home).1 < home.slots(job) {
                return Some(home.info.id.clone());
            } else if near.is_none() && home.info.device.is_some() && waited < WAIT_FOR_HOME {
                return None;
            }
        }
        let free = able.iter().filter(|worker| own(worker).1 < worker.slots(job));
        let least_busy = free.min_by_key(|worker| (own(worker).0, loads.get(&worker.info.id)));
        let id = least_busy?.info.id.clone();
        if self.homes.len() >= MAX_HOMES {
            self.homes.clear();
        }
        self.homes.extend(files[task].map(|files| (files, id.clone())));
        // The next tie goes to another.
        let at = self.all.iter().position(|worker| worker.info.id == id)?;
        self.all[at..].rotate_left(1);
        Some(id)
    }
}
