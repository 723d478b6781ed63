//! A worker's process: it runs the scheduler's tasks, and serves their rows.

mod crash;
mod device;
mod task;

use std::collections::HashMap;
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt, stream};
use pelton_base::{Error, Result, Wait};
use pelton_cluster::net::{Frames, Incoming, Network, Security, Service, cause, frame, is_refusal};
use pelton_cluster::protocol::{AttemptId, Fault, FromWorker, Request, ToWorker, WorkerInfo};
use pelton_cluster::shuffle::{BlockStore, Fetcher};
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::Status;

use self::device::DeviceLease;
use self::task::{TaskRunner, Trust};
use crate::cluster::processes::VERSION;
use crate::cluster::processes::scheduler_address;
use crate::session::Session;
use crate::steps::Artifact;

const TRY_AGAIN: Duration = Duration::from_millis(250);

/// Runs a cluster's tasks with the threads, memory and device of a local [`Session`].
#[derive(Clone)]
pub struct Worker {
    scheduler: String,
    info: WorkerInfo,
    network: Arc<Network>,
    runner: Arc<TaskRunner>,
    drain: CancellationToken,
    _lease: Arc<DeviceLease>,
}

impl Worker {
    /// Takes a device and a port. Without `listen`, that is a free one on the address from which the
    /// scheduler at `pelton://HOST:PORT` is reached.
    pub fn new(
        session: Session,
        master: &str,
        listen: Option<&str>,
        security: &Security,
    ) -> Result<Self> {
        Self::on(
            Network::start(security.tls.as_deref(), VERSION)?,
            session,
            master,
            listen,
            security,
        )
    }

    fn on(
        mut network: Network,
        session: Session,
        master: &str,
        listen: Option<&str>,
        security: &Security,
    ) -> Result<Self> {
        network.shuns_strangers = security.tls.is_none() && !security.insecure;
        let (scheduler, blocks) = (scheduler_address(master)?, Arc::<BlockStore>::default());
        let listen = match listen {
            Some(address) => address.into(),
            None => route_to(&scheduler)?.to_string(),
        };
        let mut address =
            network.listen(&listen, security, ShuffleService(Arc::clone(&blocks)), None)?;
        if address.ip().is_unspecified() {
            address.set_ip(route_to(&scheduler)?.ip());
        }
        let lease = DeviceLease::take(&session)?;
        let trust = if security.tls.is_some() || security.allow_user_code {
            Trust::Always
        } else if route_to(&scheduler)?.ip().is_loopback() {
            Trust::UnlessFromAnyone
        } else {
            Trust::Never
        };
        let network = Arc::new(network);
        let runner = TaskRunner::new(
            session,
            Fetcher { transport: Arc::clone(&network) as _, blocks },
            &lease,
            trust,
        )?;
        let (address, threads, device) = (address.to_string(), runner.threads, lease.share.clone());
        let info = WorkerInfo { id: String::new(), address, threads, device, cached: Vec::new() };
        let drain = CancellationToken::new();
        Ok(Self {
            scheduler,
            info,
            network,
            runner: Arc::new(runner),
            drain,
            _lease: Arc::new(lease),
        })
    }

    /// Its address, threads and device, in words.
    pub fn describe(&self) -> String {
        let WorkerInfo { address, threads, device, .. } = &self.info;
        let device = device.as_ref().map_or("no GPU", |device| &device.name);
        format!("{address} with {threads} threads and {device}")
    }

    /// Has [`run`](Self::run) return once no running job needs this worker's tasks or rows.
    pub fn drain(&self) {
        self.drain.cancel();
    }

    /// Joins the scheduler, and again whenever it is back after a loss.
    pub fn run(&self) -> Result<()> {
        crash::watch();
        let serving = self.network.handle().spawn(self.clone().keep_joining());
        serving.wait().map_err(|cause| Error::cluster(cause.to_string()))?
    }

    async fn keep_joining(self) -> Result<()> {
        let (scheduler, mut last_warning) = (&self.scheduler, String::new());
        while !self.drain.is_cancelled() {
            let Err(status) = self.serve(&mut last_warning).await else { break };
            self.runner.fetcher.blocks.clear();
            let cause = cause(&status);
            if is_refusal(&status) {
                return Err(Error::cluster(format!(
                    "cannot join the cluster at {scheduler}: {cause}"
                )));
            }
            tokio::time::sleep(TRY_AGAIN).await;
            if cause != last_warning && !self.drain.is_cancelled() {
                tracing::warn!("waiting for the scheduler at {scheduler}: {cause}");
                last_warning = cause;
            }
        }
        Ok(())
    }

    /// One membership, until the worker is drained or the scheduler is lost.
    async fn serve(&self, last_warning: &mut String) -> Result<(), Status> {
        let (network, blocks) = (&self.network, &self.runner.fetcher.blocks);
        let id = uuid::Uuid::new_v4().to_string();
        let join = Request::Join(WorkerInfo { id: id.clone(), ..self.info.clone() });
        let (outgoing, mut incoming) = network.open(&self.scheduler, &join).await?;
        tracing::info!("joined the scheduler at {}", self.scheduler);
        last_warning.clear();
        let mut running: HashMap<AttemptId, DropGuard> = HashMap::new();
        let mut artifacts = HashMap::new();
        let (mut tasks, mut is_draining) = (FuturesUnordered::new(), false);
        loop {
            tokio::select! {
                message = incoming.expect() => match message? {
                    (ToWorker::Run(task), plan) => {
                        let (run, stop) = (task.run, CancellationToken::new());
                        running.insert(run, stop.clone().drop_guard());
                        let ended = self.runner.start(task, plan, stop);
                        tasks.push(async move { (run, ended.await) });
                    }
                    (ToWorker::Forget(runs), _) => {
                        for run in runs {
                            running.remove(&run);
                            blocks.remove(&id, run);
                        }
                    }
                    (ToWorker::Artifact(hash), bytes) => {
                        artifacts.insert(hash.clone(), Artifact::named(hash, bytes));
                    }
                    (ToWorker::DropArtifact(hash), _) => {
                        let artifact = artifacts.remove(&hash);
                        tokio::task::spawn_blocking(|| drop(artifact));
                    }
                    (ToWorker::Drained, _) => return Ok(()),
                },
                Some((run, outcome)) = tasks.next() => {
                    if running.remove(&run).is_some() {
                        let outcome = outcome.map(|(kept, report)| {
                            blocks.put(&id, run, kept);
                            report
                        });
                        outgoing.send(&FromWorker::Ended(run, outcome));
                    }
                }
                crash = crash::happened() => {
                    let error = Error::cluster(crash.describe(&self.info.address));
                    for &run in running.keys().filter(|run| crash.may_be_due_to(**run)) {
                        outgoing.send(&FromWorker::Ended(run, Err(Fault::Final(error.clone().into()))));
                    }
                    // Nothing that it computes from now on can be trusted.
                    return std::future::pending().await;
                }
                () = self.drain.cancelled(), if !is_draining => {
                    is_draining = true;
                    outgoing.send(&FromWorker::Drain);
                }
            }
        }
    }
}

/// This machine's address as the scheduler sees it, with port 0. Nothing is sent.
fn route_to(scheduler: &str) -> Result<SocketAddr> {
    let route = || {
        let peer = scheduler.to_socket_addrs()?.next().ok_or(std::io::ErrorKind::NotFound)?;
        let socket = UdpSocket::bind(if peer.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
        socket.connect(peer)?;
        Ok(SocketAddr::new(socket.local_addr()?.ip(), 0))
    };
    route().map_err(|cause: std::io::Error| {
        Error::cluster(format!("cannot find the scheduler at {scheduler}: {cause}"))
    })
}

/// Hands out the rows in the block store.
struct ShuffleService(Arc<BlockStore>);

#[async_trait]
impl Service for ShuffleService {
    const ROLE: &str = "worker";

    async fn answer(&self, request: Request, _: Incoming) -> Result<Frames, Status> {
        let bodies = match request {
            Request::Rows { source, bucket, chunks } => {
                self.0.get(&source).and_then(|kept| kept.chunks(bucket, chunks))
            }
            Request::Samples(source) => {
                self.0.get(&source).map(|kept| stream::iter(kept.samples.clone()).map(Ok).boxed())
            }
            _ => return Err(Status::failed_precondition("it is a worker, not a scheduler")),
        };
        let bodies = bodies.ok_or_else(|| Status::not_found("it no longer has them"))?;
        Ok(bodies.map_ok(|body| frame(&(), body)).map_err(Status::from).boxed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::processes::start_scheduler;
    use pelton_operators::GpuMode;

    #[test]
    fn a_worker_of_another_version_is_refused() {
        let security = Security::default();
        let scheduler = start_scheduler("127.0.0.1:0", &security).unwrap();
        let network = Network::start(None, "0.0.1").unwrap();
        let session = Session::builder().gpu(GpuMode::Off).build().unwrap();
        let master = format!("pelton://{}", scheduler.address());
        let worker = Worker::on(network, session, &master, None, &security).unwrap();
        let expected = format!(
            "cannot join the cluster at {}: the scheduler runs Pelton {VERSION}, and this is 0.0.1. \
             Use one version everywhere",
            scheduler.address()
        );
        assert_eq!(worker.run().unwrap_err().to_string(), expected);
    }
}
