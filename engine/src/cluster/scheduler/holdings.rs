//! What the scheduler keeps for clients between their jobs.

use std::collections::HashMap;

use bytes::Bytes;

use super::workers::Workers;
use crate::cluster::net::Outgoing;
use crate::cluster::protocol::{Source, ToWorker};

#[derive(Default)]
pub(super) struct Holdings {
    /// Each with the number of clients that hold it.
    parcels: HashMap<String, (Bytes, usize)>,
    /// By the job that made them, whose stream stays open.
    rows: HashMap<String, (Vec<Source>, Outgoing)>,
}

impl Holdings {
    pub fn hold_parcel(&mut self, hash: String, bytes: Bytes) {
        self.parcels.entry(hash).or_insert((bytes, 0)).1 += 1;
    }

    pub fn release_parcel(&mut self, hash: &str, workers: &mut Workers) {
        let Some((_, holders)) = self.parcels.get_mut(hash) else { return };
        *holders -= 1;
        if *holders == 0 {
            self.parcels.remove(hash);
            for worker in &mut workers.all {
                if worker.parcels.remove(hash) {
                    worker.stream.send(&ToWorker::DropParcel(hash.into()));
                }
            }
        }
    }

    /// Sends a worker those of these parcels that it lacks.
    pub fn supply(&self, hashes: &[String], worker: &str, workers: &mut Workers) {
        let Some(worker) = workers.all.iter_mut().find(|one| one.info.id == worker) else { return };
        for (hash, (bytes, _)) in hashes.iter().filter_map(|hash| self.parcels.get_key_value(hash))
        {
            if worker.parcels.insert(hash.clone()) {
                worker.stream.send_with(&ToWorker::Parcel(hash.clone()), bytes.clone());
            }
        }
    }

    pub fn hold_rows(&mut self, job: &str, rows: Vec<Source>, client: Outgoing) {
        self.rows.insert(job.into(), (rows, client));
    }

    pub fn release_rows(&mut self, job: &str, workers: &Workers) {
        self.rows.remove(job).inspect(|(rows, _)| workers.forget(rows));
    }
}
