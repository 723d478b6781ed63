//! The scheduler's process. Its service turns each stream into events for the one [`Dispatcher`].

mod archive;
mod dispatcher;
mod graph;
mod holdings;
mod job;
mod records;
#[cfg(test)]
mod simulation;
mod slots;
mod workers;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::channel::oneshot;
use futures::{StreamExt, stream};
use pelton_base::{Error, Result};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tonic::Status;

use self::dispatcher::{Dispatcher, Event};
use self::records::Records;
use crate::net::{Frames, Incoming, Network, Outgoing, Security, Service, cause, frame};
use crate::protocol::{JobSpec, Overview, Request, WorkerInfo};
use crate::web::Daemon;

/// Gives the tasks of clients' jobs to workers, until it is dropped.
pub struct Scheduler {
    address: SocketAddr,
    service: SchedulerService,
    _network: Network,
}

impl Scheduler {
    /// Listens on `HOST:PORT`. With port 0, the system picks one. `history` is a file for the jobs that
    /// have ended.
    pub fn start(
        listen: &str,
        security: &Security,
        history: Option<&Path>,
        version: &'static str,
    ) -> Result<Self> {
        let network = Network::start(security.tls.as_deref(), version)?;
        let (events, queue) = unbounded_channel();
        let service = SchedulerService(events);
        let address =
            network.listen(listen, security, service.clone(), Some(Arc::new(service.clone())))?;
        let is_open = !address.ip().is_loopback() && security.tls.is_none();
        network.handle().spawn(Dispatcher::new(Records::new(history)?, is_open).run(queue));
        Ok(Self { address, service, _network: network })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What happens to its workers from now on is no news.
    pub fn stop(&self) {
        self.service.post(Event::Stop);
    }
}

#[derive(Clone)]
struct SchedulerService(UnboundedSender<Event>);

#[async_trait]
impl Service for SchedulerService {
    const ROLE: &str = "scheduler";

    async fn answer(&self, request: Request, rest: Incoming) -> Result<Frames, Status> {
        let (outgoing, frames) = Outgoing::new();
        match request {
            Request::Join(worker) => _ = tokio::spawn(self.clone().worker(worker, outgoing, rest)),
            Request::Run(job) if !job.is_sound() => {
                return Err(Status::invalid_argument(
                    "the stages of the job do not all lead to its last",
                ));
            }
            Request::Run(job) => _ = tokio::spawn(self.clone().client(job, outgoing, rest)),
            Request::Hold(hash) => _ = tokio::spawn(self.clone().hold(hash, outgoing, rest)),
            Request::Record(job) => {
                // It is listed before its client can submit a part of it.
                let id = job.id.clone();
                let stream = self.ask(|reply| Event::Announced(job, outgoing, reply)).await?;
                tokio::spawn(self.clone().author(id, stream, rest));
            }
            Request::Workers => outgoing.send(&self.ask(Event::ListWorkers).await?.0),
            Request::LostWorkers => outgoing.send(&self.ask(Event::ListWorkers).await?.1),
            Request::Kill(job) => outgoing.send(&self.ask(|reply| Event::Kill(job, reply)).await?),
            Request::Jobs => {
                let (jobs, _) = self.ask(Event::ListJobs).await?;
                return Ok(stream::iter(jobs).map(|job| Ok(frame(&job, Bytes::new()))).boxed());
            }
            Request::Rows { .. } | Request::Samples(..) => {
                return Err(Status::failed_precondition("it is a scheduler, not a worker"));
            }
        }
        Ok(frames.map(Ok).boxed())
    }
}

fn stopped(status: Status) -> Error {
    Error::cluster(cause(&status))
}

#[async_trait]
impl Daemon for SchedulerService {
    async fn overview(&self) -> Result<Overview> {
        let (jobs, totals) = self.ask(Event::ListJobs).await.map_err(stopped)?;
        let (workers, lost) = self.ask(Event::ListWorkers).await.map_err(stopped)?;
        Ok(Overview { jobs, workers, lost, totals })
    }

    async fn stop(&self, job: &str) -> Result<bool> {
        self.ask(|reply| Event::Kill(job.into(), reply)).await.map_err(stopped)
    }
}

impl SchedulerService {
    fn post(&self, event: Event) {
        self.0.send(event).ok();
    }

    async fn ask<T>(&self, event: impl FnOnce(oneshot::Sender<T>) -> Event) -> Result<T, Status> {
        let (reply, answer) = oneshot::channel();
        self.post(event(reply));
        answer.await.map_err(|_| Status::unavailable("the scheduler has stopped"))
    }

    async fn author(self, id: String, stream: u64, mut incoming: Incoming) {
        let outcome = incoming.expect().await.ok().map(|(status, _)| status);
        self.post(Event::Concluded(id, stream, outcome));
    }

    async fn worker(self, worker: WorkerInfo, outgoing: Outgoing, mut incoming: Incoming) {
        let id = worker.id.clone();
        self.post(Event::Joined(worker, outgoing));
        let reason = loop {
            match incoming.expect().await {
                Ok((message, _)) => self.post(Event::FromWorker(id.clone(), message)),
                Err(status) => break cause(&status),
            }
        };
        self.post(Event::WorkerLeft(id, reason));
    }

    async fn hold(self, hash: String, outgoing: Outgoing, mut incoming: Incoming) {
        let Ok(((), bytes)) = incoming.expect().await else { return };
        self.post(Event::Held(hash.clone(), bytes));
        outgoing.send(&());
        incoming.next::<()>().await.ok();
        self.post(Event::Released(hash));
    }

    async fn client(
        self,
        job: JobSpec,
        outgoing: Outgoing,
        mut incoming: Incoming,
    ) -> Result<(), Status> {
        let mut plans = vec![Vec::new(); job.stages.len()];
        for (stage, plans) in job.stages.iter().zip(&mut plans) {
            for _ in &stage.files {
                plans.push(incoming.expect::<()>().await?.1);
            }
        }
        let id = self.ask(|reply| Event::Submitted(Box::new(job), plans, outgoing, reply)).await?;
        while let Ok((message, _)) = incoming.expect().await {
            self.post(Event::FromClient(id, message));
        }
        self.post(Event::ClientLeft(id));
        Ok(())
    }
}
