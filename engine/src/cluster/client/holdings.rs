//! What the cluster holds for a client between its jobs: rows, and parcels. Each is held for as
//! long as a stream to the scheduler stays open, so none outlasts the client.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};

use futures::FutureExt;
use parking_lot::Mutex;

use super::Connection;
use crate::cluster::net::{Incoming, MAX_MESSAGE_BYTES, Outgoing};
use crate::cluster::protocol::{Request, Source};
use crate::flow::Parcel;
use crate::{Error, Result};

/// How often one action starts again because rows were lost.
const MAX_RECOVERIES: usize = 20;

pub(super) type Lease = (Outgoing, Incoming);

#[derive(Default)]
pub(super) struct Holdings {
    parcels: Mutex<HashMap<String, (Weak<Parcel>, Lease)>>,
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
pub(crate) struct Patience {
    losses: Arc<AtomicUsize>,
    seen: usize,
    recoveries: usize,
}

impl Patience {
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

    pub fn patience(&self) -> Patience {
        Patience {
            losses: Arc::clone(&self.losses),
            seen: self.losses.load(Relaxed),
            recoveries: 0,
        }
    }

    /// The hashes of those that the scheduler has, and that are still in use.
    pub fn parcels(&self) -> Vec<String> {
        let mut parcels = self.parcels.lock();
        parcels.retain(|_, (parcel, (_, incoming))| {
            parcel.strong_count() > 0 && incoming.next::<()>().now_or_never().is_none()
        });
        parcels.keys().cloned().collect()
    }
}

impl Connection {
    pub(super) async fn send(&self, parcel: &Arc<Parcel>) -> Result<()> {
        if self.holdings.parcels().contains(&parcel.hash) {
            return Ok(());
        } else if parcel.bytes.len() > MAX_MESSAGE_BYTES / 2 {
            return Err(Error::cluster(format!(
                "a program, a broadcast value or a job's files can have at most {} GiB",
                MAX_MESSAGE_BYTES >> 31
            )));
        }
        let opened = self.network.open(&self.scheduler, &Request::Hold(parcel.hash.clone())).await;
        let (outgoing, mut incoming) = opened.map_err(|status| self.unreachable(&status))?;
        outgoing.send_with(&(), parcel.bytes.clone());
        incoming.expect::<()>().await.map_err(|status| self.lost(&status))?;
        let held = (Arc::downgrade(parcel), (outgoing, incoming));
        self.holdings.parcels.lock().insert(parcel.hash.clone(), held);
        Ok(())
    }
}
