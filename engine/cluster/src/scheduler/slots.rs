//! Which workers have room for a task of one job. Finding the least busy takes no look at the others.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::workers::{WorkerKey, WorkerRegistry};
use crate::protocol::{JobSpec, Layout};

/// A task uses all of a worker's threads at most times. A second one fills the gaps.
const TASKS_OF_A_JOB: usize = 2;

#[derive(Default)]
pub(super) struct Slots {
    /// The job's running tasks, for each worker that has had one.
    loads: HashMap<WorkerKey, usize>,
    /// For each worker that may get tasks: how many at once, and when it is its turn.
    able: HashMap<WorkerKey, (usize, u64)>,
    /// Those with room, by their loads and then their turns.
    free: BTreeSet<(usize, u64, WorkerKey)>,
    /// Those whose task another worker has started later, and ended first.
    slow: HashSet<WorkerKey>,
    next_turn: u64,
    /// That of the registry when it was last read.
    version: Option<u64>,
}

impl Slots {
    /// A worker that is draining or slow goes on with a job only if no other can.
    pub fn follow(&mut self, workers: &WorkerRegistry, job: &JobSpec) {
        if self.version.replace(workers.version) == Some(workers.version) {
            return;
        }
        let rank = |key: &WorkerKey| (workers.draining.contains(key), self.slow.contains(key));
        let mut suited = Vec::from_iter(workers.all.iter().filter(|(key, worker)| {
            (!job.needs_device || worker.info.device.is_some())
                && (!rank(key).0 || self.has_used(**key))
        }));
        let best = suited.iter().map(|(key, _)| rank(key)).min();
        suited.retain(|(key, _)| Some(rank(key)) == best);
        suited.sort_by_key(|(_, worker)| (worker.load, worker.latest_task));
        (self.able, self.free) = Default::default();
        for (&key, worker) in suited {
            let is_one_thread = job.stages[0].layout == Layout::Blocks;
            self.next_turn += 1;
            self.able.insert(
                key,
                (if is_one_thread { worker.info.threads } else { TASKS_OF_A_JOB }, self.next_turn),
            );
            self.free.extend(self.place(key));
        }
    }

    fn place(&self, key: WorkerKey) -> Option<(usize, u64, WorkerKey)> {
        let (load, &(limit, turn)) =
            (self.loads.get(&key).copied().unwrap_or(0), self.able.get(&key)?);
        (load < limit).then_some((load, turn, key))
    }

    fn change(&mut self, key: WorkerKey, by: isize) {
        self.place(key).inspect(|old| _ = self.free.remove(old));
        let load = self.loads.entry(key).or_default();
        *load = load.saturating_add_signed(by);
        self.next_turn += 1;
        self.able.entry(key).and_modify(|(_, turn)| *turn = self.next_turn);
        self.free.extend(self.place(key));
    }

    pub fn take(&mut self, key: WorkerKey) {
        self.change(key, 1);
    }

    pub fn release(&mut self, key: WorkerKey) {
        self.change(key, -1);
    }

    pub fn shun(&mut self, key: WorkerKey) {
        self.slow.insert(key);
        self.version = None;
    }

    pub fn able_count(&self) -> usize {
        self.able.len()
    }

    pub fn is_able(&self, key: WorkerKey) -> bool {
        self.able.contains_key(&key)
    }

    pub fn has_room(&self, key: WorkerKey) -> bool {
        self.place(key).is_some()
    }

    pub fn has_used(&self, key: WorkerKey) -> bool {
        self.loads.contains_key(&key)
    }

    pub fn least_busy(&self) -> Option<WorkerKey> {
        self.free.first().map(|(.., key)| *key)
    }

    pub fn idle(&self) -> Option<WorkerKey> {
        self.free.first().filter(|(load, ..)| *load == 0).map(|(.., key)| *key)
    }
}
