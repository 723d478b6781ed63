//! The workers that have joined, and those that were lost.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::time::SystemTime;

use crate::net::Outgoing;
use crate::protocol::{AttemptId, LostWorker, Source, ToWorker, WorkerInfo};

const MAX_HOMES: usize = 1 << 20;
const LOSSES_REMEMBERED: usize = 100;

/// Names a worker from when it joins until it leaves.
pub(super) type WorkerKey = u64;

pub(super) struct RegisteredWorker {
    pub info: WorkerInfo,
    pub stream: Outgoing,
    /// The hashes of those that it has been sent.
    pub artifacts: HashSet<String>,
    /// The tasks of all jobs that it runs.
    pub load: usize,
    pub latest_task: AttemptId,
}

#[derive(Default)]
pub(super) struct WorkerRegistry {
    pub all: BTreeMap<WorkerKey, RegisteredWorker>,
    pub draining: HashSet<WorkerKey>,
    pub lost: VecDeque<LostWorker>,
    /// Grows whenever one joins, drains or leaves.
    pub version: u64,
    keys: HashMap<String, WorkerKey>,
    /// The worker that last read each set of files.
    homes: HashMap<u64, WorkerKey>,
}

impl WorkerRegistry {
    pub fn add(&mut self, info: WorkerInfo, stream: Outgoing) {
        self.version += 1;
        self.lost.retain(|own| own.address != info.address);
        self.keys.insert(info.id.clone(), self.version);
        let (artifacts, load, latest_task) = Default::default();
        self.all
            .insert(self.version, RegisteredWorker { info, stream, artifacts, load, latest_task });
    }

    pub fn key(&self, id: &str) -> Option<WorkerKey> {
        self.keys.get(id).copied()
    }

    pub fn drain(&mut self, key: WorkerKey) {
        self.version += 1;
        self.draining.insert(key);
    }

    pub fn remove(&mut self, key: WorkerKey) -> Option<RegisteredWorker> {
        self.version += 1;
        self.draining.remove(&key);
        self.all.remove(&key).inspect(|worker| _ = self.keys.remove(&worker.info.id))
    }

    pub fn note_loss(&mut self, address: String, cause: String) {
        self.lost.push_back(LostWorker { address, cause, time: SystemTime::now() });
        self.lost.drain(..self.lost.len().saturating_sub(LOSSES_REMEMBERED));
    }

    /// Stops these attempts, and drops their rows.
    pub fn forget<'a>(&self, attempts: impl IntoIterator<Item = &'a Source>) {
        let mut runs: HashMap<&str, Vec<AttemptId>> = HashMap::new();
        for source in attempts {
            runs.entry(&source.worker).or_default().push(source.run);
        }
        for (worker, runs) in runs {
            let worker = self.key(worker).and_then(|key| self.all.get(&key));
            worker.inspect(|worker| worker.stream.send(&ToWorker::Forget(runs)));
        }
    }

    pub fn home(&self, files: Option<u64>) -> Option<WorkerKey> {
        self.homes.get(&files?).copied().filter(|key| self.all.contains_key(key))
    }

    pub fn move_home(&mut self, files: Option<u64>, worker: WorkerKey) {
        if self.homes.len() >= MAX_HOMES {
            self.homes.clear();
        }
        self.homes.extend(files.map(|files| (files, worker)));
    }
}
