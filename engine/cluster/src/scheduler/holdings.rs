//! What the scheduler keeps for clients between their jobs.

use std::collections::HashMap;

use bytes::Bytes;

use super::workers::{RegisteredWorker, WorkerRegistry};
use crate::net::Outgoing;
use crate::protocol::{Source, ToWorker};

#[derive(Default)]
pub(super) struct Holdings {
    /// Each with the number of clients that hold it.
    artifacts: HashMap<String, (Bytes, usize)>,
    /// By the job that made them, whose stream stays open, and by stage.
    rows: HashMap<u64, (Vec<Vec<Source>>, Outgoing)>,
}

impl Holdings {
    pub fn hold_artifact(&mut self, hash: String, bytes: Bytes) {
        self.artifacts.entry(hash).or_insert((bytes, 0)).1 += 1;
    }

    pub fn release_artifact(&mut self, hash: &str, workers: &mut WorkerRegistry) {
        let Some((_, holders)) = self.artifacts.get_mut(hash) else { return };
        *holders -= 1;
        if *holders == 0 {
            self.artifacts.remove(hash);
            for worker in workers.all.values_mut() {
                if worker.artifacts.remove(hash) {
                    worker.stream.send(&ToWorker::DropArtifact(hash.into()));
                }
            }
        }
    }

    /// Sends a worker those of these artifacts that it lacks.
    pub fn supply(&self, hashes: &[String], worker: &mut RegisteredWorker) {
        for (hash, (bytes, _)) in
            hashes.iter().filter_map(|hash| self.artifacts.get_key_value(hash))
        {
            if worker.artifacts.insert(hash.clone()) {
                worker.stream.send_with(&ToWorker::Artifact(hash.clone()), bytes.clone());
            }
        }
    }

    pub fn hold_rows(&mut self, job: u64, rows: Vec<Vec<Source>>, client: Outgoing) {
        self.rows.insert(job, (rows, client));
    }

    pub fn release_stage(&mut self, job: u64, stage: usize, workers: &WorkerRegistry) {
        if let Some(rows) = self.rows.get_mut(&job).and_then(|(stages, _)| stages.get_mut(stage)) {
            workers.forget(&std::mem::take(rows));
        }
    }

    pub fn release_rows(&mut self, job: u64, workers: &WorkerRegistry) {
        self.rows.remove(&job).inspect(|(rows, _)| workers.forget(rows.iter().flatten()));
    }
}
