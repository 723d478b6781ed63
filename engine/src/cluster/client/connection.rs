//! The way to a cluster's schedulers. Any of them will do, since each has all of the workers.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures::future::join_all;
use pelton_base::{Error, Result};
use pelton_cluster::net::{Network, cause, is_refusal};
use pelton_cluster::protocol::{Request, WorkerInfo};
use pelton_cluster::shuffle::Fetcher;
use serde::de::DeserializeOwned;
use tonic::Status;

use super::announcements::Announcements;
use super::holdings::Holdings;
use crate::cluster::processes::VERSION;

const TRY_AGAIN: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(super) struct Connection {
    pub network: Arc<Network>,
    pub schedulers: Arc<[String]>,
    pub holdings: Arc<Holdings>,
    pub announcements: Arc<Announcements>,
    /// How long it goes on trying when none answers.
    pub patience: Duration,
    /// The one that answered last.
    current: Arc<AtomicUsize>,
}

impl Connection {
    pub fn new(tls: Option<&Path>, schedulers: Vec<String>) -> Result<Self> {
        let (network, schedulers) = (Network::start(tls, VERSION)?.into(), schedulers.into());
        let (holdings, announcements, patience, current) = Default::default();
        Ok(Self { network, schedulers, holdings, announcements, patience, current })
    }

    pub fn fetcher(&self) -> Fetcher {
        Fetcher { transport: Arc::clone(&self.network) as _, blocks: Arc::default() }
    }

    pub fn impatient(&self) -> Self {
        Self { patience: Duration::ZERO, ..self.clone() }
    }

    /// Tries the schedulers in turn, until one answers.
    pub async fn with_any<'a, T, F: Future<Output = Result<T, Status>>>(
        &'a self,
        attempt: impl Fn(&'a str) -> F,
    ) -> Result<T> {
        let (start, first, count) =
            (Instant::now(), self.current.load(Relaxed), self.schedulers.len());
        for tried in 1.. {
            let at = (first + tried - 1) % count;
            let status = match attempt(&self.schedulers[at]).await {
                Ok(answer) => {
                    self.current.store(at, Relaxed);
                    return Ok(answer);
                }
                Err(status) => status,
            };
            if is_refusal(&status) || (tried >= count && start.elapsed() >= self.patience) {
                return Err(unreachable(&self.schedulers[at], &status));
            } else if tried == count {
                let (all, cause) = (self.schedulers.join(" or "), cause(&status));
                tracing::warn!(
                    "waiting up to {:?} for the scheduler at {all}: {cause}",
                    self.patience
                );
            }
            if tried % count == 0 {
                _ = self
                    .network
                    .handle()
                    .spawn(async { tokio::time::sleep(TRY_AGAIN).await })
                    .await;
            }
        }
        unreachable!("it tries without end")
    }

    async fn answers<T: DeserializeOwned>(
        &self,
        scheduler: &str,
        request: &Request,
    ) -> Result<Vec<T>, Status> {
        let (_, mut incoming) = self.network.open(scheduler, request).await?;
        let mut answers = Vec::new();
        while let Some((answer, _)) = incoming.next().await? {
            answers.push(answer);
        }
        Ok(answers)
    }

    pub async fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<Vec<T>> {
        self.with_any(|scheduler| self.answers(scheduler, &request)).await
    }

    /// The answers of all that can be reached, which must be one at least.
    pub async fn ask_all<T: DeserializeOwned>(&self, request: Request) -> Result<Vec<T>> {
        let all = join_all(self.schedulers.iter().map(|own| self.answers(own, &request))).await;
        match &all[0] {
            Err(status) if all.iter().all(Result::is_err) => {
                Err(unreachable(&self.schedulers[0], status))
            }
            _ => Ok(all.into_iter().flatten().flatten().collect()),
        }
    }

    pub async fn workers(&self) -> Result<Vec<WorkerInfo>> {
        Ok(self.ask::<Vec<_>>(Request::Workers).await?.concat())
    }
}

fn unreachable(scheduler: &str, status: &Status) -> Error {
    let mut message = format!("cannot reach the scheduler at {scheduler}: {}", cause(status));
    if !["refused", "runs Pelton", "answer", "lookup"].iter().any(|word| message.contains(word)) {
        message += ". If the cluster uses TLS, give the same certificates with --tls";
    }
    Error::cluster(message)
}
