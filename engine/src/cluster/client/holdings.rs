//! What the cluster holds for a client between its jobs: rows, and artifacts. Each is held for as
//! long as a stream to the scheduler stays open, so none outlasts the client.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};

use futures::FutureExt;
use parking_lot::Mutex;
use pelton_base::{Error, Result};
use pelton_cluster::net::{Incoming, MAX_MESSAGE_BYTES, Outgoing};
use pelton_cluster::protocol::{Request, Source};

use super::Connection;
use crate::flow::Artifact;

/// How often one action starts again because rows were lost.
const MAX_RECOVERIES: usize = 20;

pub(super) type Lease = (Outgoing, Incoming);

#[derive(Default)]
pub(super) struct Holdings {
    artifacts: Mutex<HashMap<String, (Weak<Artifact>, Lease)>>,
    /// For each worker, a flag that is set when the rows that it has now are lost.
    flags: Mutex<HashMap<String, Arc<AtomicBool>>>,
    losses: Arc<AtomicUsize>,
}

/// A task's rows that a worker keeps after the job has ended.
#[derive(Clone)]
pub(crate) struct Retained {
    pub source: Source,
    /// How many there are in its first bucket.
    pub chunks: usize,
    is_lost: Arc<AtomicBool>,
    _lease: Arc<Mutex<Lease>>,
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
        self.seen > before && self.recoveries <= MAX_RECOVERIES
    }
}

impl Holdings {
    pub fn retain(
        &self,
        rows: impl Iterator<Item = (Source, usize)>,
        lease: Lease,
    ) -> Vec<Retained> {
        let (mut flags, lease) = (self.flags.lock(), Arc::new(Mutex::new(lease)));
        let retained = |(source, chunks): (Source, usize)| {
            let is_lost = Arc::clone(flags.entry(source.worker.clone()).or_default());
            Retained { source, chunks, is_lost, _lease: Arc::clone(&lease) }
        };
        rows.map(retained).collect()
    }

    pub fn note_loss(&self, worker: &str) {
        self.flags.lock().remove(worker).inspect(|is_lost| is_lost.store(true, Relaxed));
        self.losses.fetch_add(1, Relaxed);
    }

    pub fn has_had_losses(&self) -> bool {
        self.losses.load(Relaxed) > 0
    }

    pub fn retries(&self) -> RetryBudget {
        RetryBudget {
            losses: Arc::clone(&self.losses),
            seen: self.losses.load(Relaxed),
            recoveries: 0,
        }
    }

    /// The hashes of those that the scheduler has, and that are still in use.
    pub fn artifacts(&self) -> Vec<String> {
        let mut artifacts = self.artifacts.lock();
        artifacts.retain(|_, (artifact, (_, incoming))| {
            artifact.strong_count() > 0 && incoming.next::<()>().now_or_never().is_none()
        });
        artifacts.keys().cloned().collect()
    }
}

impl Connection {
    pub(super) async fn send(&self, artifact: &Arc<Artifact>) -> Result<()> {
        if self.holdings.artifacts().contains(&artifact.hash) {
            return Ok(());
        } else if artifact.bytes.len() > MAX_MESSAGE_BYTES / 2 {
            return Err(Error::cluster(format!(
                "a program, a broadcast value or a job's files can have at most {} GiB",
                MAX_MESSAGE_BYTES >> 31
            )));
        }
        let opened =
            self.network.open(&self.scheduler, &Request::Hold(artifact.hash.clone())).await;
        let (outgoing, mut incoming) = opened.map_err(|status| self.unreachable(&status))?;
        outgoing.send_with(&(), artifact.bytes.clone());
        incoming.expect::<()>().await.map_err(|status| self.lost(&status))?;
        let held = (Arc::downgrade(artifact), (outgoing, incoming));
        self.holdings.artifacts.lock().insert(artifact.hash.clone(), held);
        Ok(())
    }
}
