//! What the cluster holds for a client between its jobs: rows, and artifacts. Each is held for as
//! long as a stream to the scheduler stays open, so none outlasts the client.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use futures::FutureExt;
use parking_lot::Mutex;
use pelton_base::{Error, Result};
use pelton_cluster::net::{Incoming, MAX_MESSAGE_BYTES, Outgoing};
use pelton_cluster::protocol::{FromClient, Request, Source};
use tonic::Status;

use super::Connection;
use crate::cluster::{Losses, Retained};
use crate::steps::Artifact;

pub(super) type Lease = (Outgoing, Incoming);

/// With the scheduler that has it.
type Held = (Weak<Artifact>, String, Lease);

#[derive(Default)]
pub(super) struct Holdings {
    /// By their hashes.
    artifacts: Mutex<HashMap<String, Held>>,
    pub losses: Losses,
}

struct StageLease {
    job: Arc<Mutex<Lease>>,
    stage: usize,
}

impl Drop for StageLease {
    fn drop(&mut self) {
        self.job.lock().0.send(&FromClient::Release(self.stage));
    }
}

impl Holdings {
    /// Takes over the rows of each stage of a job that has ended.
    pub fn retain(&self, stages: Vec<Vec<(Source, usize)>>, job: Lease) -> Vec<Vec<Retained>> {
        let job = Arc::new(Mutex::new(job));
        let retain = |(stage, rows): (usize, Vec<_>)| {
            let lease = Arc::new(StageLease { job: Arc::clone(&job), stage });
            let watch = |(source, chunks)| self.losses.watch(source, chunks, lease.clone());
            rows.into_iter().map(watch).collect()
        };
        stages.into_iter().enumerate().map(retain).collect()
    }

    /// Those that are still in use.
    pub fn artifacts(&self) -> Vec<Arc<Artifact>> {
        let mut artifacts = self.artifacts.lock();
        artifacts.retain(|_, (artifact, ..)| artifact.strong_count() > 0);
        artifacts.values().filter_map(|(artifact, ..)| artifact.upgrade()).collect()
    }

    fn is_held(&self, hash: &str, scheduler: &str) -> bool {
        self.artifacts.lock().get_mut(hash).is_some_and(|(artifact, holder, (_, incoming))| {
            artifact.strong_count() > 0
                && holder == scheduler
                && incoming.next::<()>().now_or_never().is_none()
        })
    }
}

impl Connection {
    pub(super) async fn send(&self, artifact: &Arc<Artifact>) -> Result<()> {
        if artifact.bytes.len() > MAX_MESSAGE_BYTES / 2 {
            return Err(Error::cluster(format!(
                "a program, a broadcast value or a job's files can have at most {} GiB",
                MAX_MESSAGE_BYTES >> 31
            )));
        }
        self.with_any(|scheduler| self.hold(scheduler, artifact)).await
    }

    pub(super) async fn hold(
        &self,
        scheduler: &str,
        artifact: &Arc<Artifact>,
    ) -> Result<(), Status> {
        if !self.holdings.is_held(&artifact.hash, scheduler) {
            let request = Request::Hold(artifact.hash.clone());
            let (outgoing, mut incoming) = self.network.open(scheduler, &request).await?;
            outgoing.send_with(&(), artifact.bytes.clone());
            incoming.expect::<()>().await?;
            let held = (Arc::downgrade(artifact), scheduler.into(), (outgoing, incoming));
            self.holdings.artifacts.lock().insert(artifact.hash.clone(), held);
        }
        Ok(())
    }
}
