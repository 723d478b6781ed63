//! A worker's process: it runs the scheduler's tasks, and serves their rows.

mod crash;
mod device;
mod keys;
mod subqueries;
mod task;

use std::collections::HashMap;
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;
use pelton_base::options::ClusterOptions;
use pelton_base::{Error, Result, Wait};
use pelton_cluster::net::{Network, Security, cause, is_refusal};
use pelton_cluster::protocol::{AttemptId, Fault, FromWorker, Request, ToWorker, WorkerInfo};
use pelton_cluster::shuffle::{BlockStore, Fetcher};
use tokio::time::MissedTickBehavior;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::Status;

use self::device::DeviceLease;
use self::task::{Assignment, Progress, TaskRunner, Trust};
use crate::cluster::processes::VERSION;
use crate::cluster::processes::scheduler_addresses;
use crate::session::Session;
use crate::steps::Artifact;

const REPORT_INTERVAL: Duration = Duration::from_millis(500);
const TRY_AGAIN: Duration = Duration::from_millis(250);

/// Runs a cluster's tasks with the threads, memory and device of a local [`Session`].
#[derive(Clone)]
pub struct Worker {
    schedulers: Vec<String>,
    info: WorkerInfo,
    network: Arc<Network>,
    runner: Arc<TaskRunner>,
    drain: CancellationToken,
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
        network.choose_transport(&ClusterOptions::of(session.state().config_options()))?;
        let (schedulers, blocks) = (scheduler_addresses(master)?, Arc::<BlockStore>::default());
        // Not every scheduler need have an address yet.
        let routes = Vec::from_iter(schedulers.iter().map(|own| route_to(own)));
        let route = || routes.iter().find(|own| own.is_ok()).unwrap_or(&routes[0]).clone();
        let listen = match listen {
            Some(address) => address.into(),
            None => route()?.to_string(),
        };
        let mut address =
            network.listen(&listen, security, network.chunk_service(Arc::clone(&blocks)), None)?;
        if address.ip().is_unspecified() {
            address.set_ip(route()?.ip());
        }
        let lease = DeviceLease::take(&session)?;
        let device = lease.share.clone();
        let trust = if security.tls.is_some() || security.allow_user_code {
            Trust::Always
        } else if routes.iter().all(|own| own.as_ref().is_ok_and(|own| own.ip().is_loopback())) {
            Trust::UnlessFromAnyone
        } else {
            Trust::Never
        };
        let network = Arc::new(network);
        let runner = TaskRunner::new(
            session,
            Fetcher { transport: Arc::clone(&network) as _, blocks },
            lease,
            trust,
        )?;
        let (address, threads) = (address.to_string(), runner.threads);
        let info = WorkerInfo { id: String::new(), address, threads, device, cached: Vec::new() };
        let drain = CancellationToken::new();
        Ok(Self { schedulers, info, network, runner: Arc::new(runner), drain })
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

    /// Joins each scheduler, and again whenever it is back after a loss.
    pub fn run(&self) -> Result<()> {
        crash::watch();
        let memberships = self.schedulers.iter().map(|own| self.clone().keep_joining(own.clone()));
        let serving = self.network.handle().spawn(try_join_all(memberships));
        serving.wait().map_err(|cause| Error::cluster(cause.to_string()))?.map(drop)
    }

    async fn keep_joining(self, scheduler: String) -> Result<()> {
        let mut last_warning = String::new();
        while !self.drain.is_cancelled() {
            let id = uuid::Uuid::new_v4().to_string();
            let Err(status) = self.serve(&scheduler, &id, &mut last_warning).await else { break };
            self.runner.fetcher.blocks.clear(&id);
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
    async fn serve(
        &self,
        scheduler: &str,
        id: &str,
        last_warning: &mut String,
    ) -> Result<(), Status> {
        let (network, blocks) = (&self.network, &self.runner.fetcher.blocks);
        let join = Request::Join(WorkerInfo { id: id.into(), ..self.info.clone() });
        let (outgoing, mut incoming) = network.open(scheduler, &join).await?;
        tracing::info!("joined the scheduler at {scheduler}");
        last_warning.clear();
        let mut running: HashMap<AttemptId, (Progress, DropGuard)> = HashMap::new();
        let (mut inputs, mut reports) = (Bytes::new(), tokio::time::interval(REPORT_INTERVAL));
        reports.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut artifacts = HashMap::new();
        let (mut tasks, mut is_draining) = (FuturesUnordered::new(), false);
        loop {
            tokio::select! {
                message = incoming.expect() => match message? {
                    (ToWorker::Inputs, sources) => inputs = sources,
                    (ToWorker::Run(task), plan) => {
                        let (run, stop, progress) = (task.run, CancellationToken::new(), Progress::default());
                        running.insert(run, (progress.clone(), stop.clone().drop_guard()));
                        let inputs = std::mem::take(&mut inputs);
                        let ended = self.runner.start(Assignment { task, plan, inputs, progress }, stop);
                        tasks.push(async move { (run, ended.await) });
                    }
                    (ToWorker::Forget(runs), _) => {
                        for run in runs {
                            running.remove(&run);
                            blocks.remove(id, run);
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
                            blocks.put(id, run, kept);
                            report
                        });
                        outgoing.send(&FromWorker::Ended(run, outcome));
                    }
                }
                _ = reports.tick(), if !running.is_empty() => {
                    let counts = running.iter().filter_map(|(&run, (own, _))| Some((run, own.counts()?)));
                    outgoing.send(&FromWorker::Progress(counts.collect()));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::processes::start_scheduler;
    use pelton_operators::GpuMode;

    #[test]
    fn a_worker_of_another_version_is_refused() {
        let security = Security::default();
        let scheduler = start_scheduler("127.0.0.1:0", &security, None).unwrap();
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
