//! The rows that workers keep for a client between its jobs, and which of them have been lost.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;
use pelton_base::retry::RECOVERIES;
use pelton_cluster::protocol::Source;

#[derive(Default)]
pub(crate) struct Losses {
    /// For each worker, a flag that is set when the rows that it has now are lost.
    flags: Mutex<HashMap<String, Arc<AtomicBool>>>,
    count: Arc<AtomicUsize>,
}

/// A task's rows that a worker keeps after the job has ended.
#[derive(Clone)]
pub(crate) struct Retained {
    pub source: Source,
    /// How many there are in its first bucket.
    pub chunks: usize,
    is_lost: Arc<AtomicBool>,
    _lease: Arc<dyn Any + Send + Sync>,
}

impl Retained {
    pub fn is_lost(&self) -> bool {
        self.is_lost.load(Relaxed)
    }
}

/// Tells an error after which lost rows can be made again from any other.
#[derive(Default)]
pub(crate) struct RetryBudget {
    losses: Arc<AtomicUsize>,
    seen: usize,
    recoveries: usize,
}

impl RetryBudget {
    pub fn has_new_loss(&mut self) -> bool {
        let before = std::mem::replace(&mut self.seen, self.losses.load(Relaxed));
        self.recoveries += 1;
        self.seen > before && self.recoveries <= RECOVERIES
    }
}

impl Losses {
    /// The worker keeps the rows until the last clone of `lease` is dropped.
    pub fn watch(
        &self,
        source: Source,
        chunks: usize,
        lease: Arc<dyn Any + Send + Sync>,
    ) -> Retained {
        let is_lost = Arc::clone(self.flags.lock().entry(source.worker.clone()).or_default());
        Retained { source, chunks, is_lost, _lease: lease }
    }

    /// All the rows that this worker keeps for the client count as lost.
    pub fn note(&self, worker: &str) {
        self.flags.lock().remove(worker).inspect(|is_lost| is_lost.store(true, Relaxed));
        self.count.fetch_add(1, Relaxed);
    }

    pub fn has_any(&self) -> bool {
        self.count.load(Relaxed) > 0
    }

    pub fn retries(&self) -> RetryBudget {
        RetryBudget {
            losses: Arc::clone(&self.count),
            seen: self.count.load(Relaxed),
            recoveries: 0,
        }
    }
}
