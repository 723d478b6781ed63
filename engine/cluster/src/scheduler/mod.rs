//! The scheduler's process. Its service turns each stream into events for the one [`Dispatcher`].

mod dispatcher;
mod graph;
mod holdings;
mod job;
mod workers;

use std::net::SocketAddr;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::channel::oneshot;
use futures::{FutureExt, StreamExt, stream};
use pelton_base::{Error, Result, Wait};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tonic::Status;

use self::dispatcher::{Dispatcher, Event};
use crate::net::{Frames, Incoming, Network, Outgoing, Security, Service, cause, frame};
use crate::protocol::Overview;
use crate::protocol::{JobSpec, Request, WorkerInfo};

/// Gives the tasks of clients' jobs to workers, until it is dropped.
pub struct Scheduler {
    address: SocketAddr,
    service: SchedulerService,
    _network: Network,
}

impl Scheduler {
    /// Listens on `HOST:PORT`. With port 0, the system picks one.
    pub fn start(listen: &str, security: &Security, version: &'static str) -> Result<Self> {
        let network = Network::start(security.tls.as_deref(), version)?;
        let (events, queue) = unbounded_channel();
        let service = SchedulerService(events.clone());
        let watched = service.clone();
        let look = Arc::new(move || watched.clone().overview().boxed());
        let address = network.listen(listen, security, service.clone(), Some(look))?;
        let is_open = !address.ip().is_loopback() && security.tls.is_none();
        let dispatcher = network.handle().spawn(Dispatcher::new(events, is_open)).wait();
        let dispatcher = dispatcher.map_err(|cause| Error::cluster(cause.to_string()))??;
        network.handle().spawn(dispatcher.run(queue));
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
                return Err(Status::invalid_argument("the stages of the job do not form a tree"));
            }
            Request::Run(job) => _ = tokio::spawn(self.clone().client(job, outgoing, rest)),
            Request::Hold(hash) => _ = tokio::spawn(self.clone().hold(hash, outgoing, rest)),
            Request::Workers => outgoing.send(&self.ask(Event::ListWorkers).await?),
            Request::Kill(job) => outgoing.send(&self.ask(|reply| Event::Kill(job, reply)).await?),
            Request::Jobs => {
                let (jobs, _) = self.ask(Event::ListJobs).await?;
                return Ok(stream::iter(jobs).map(|job| Ok(frame(&job, Bytes::new()))).boxed());
            }
            Request::Rows { .. } | Request::Samples(_) => {
                return Err(Status::failed_precondition("it is a scheduler, not a worker"));
            }
        }
        Ok(frames.map(Ok).boxed())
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

    async fn overview(self) -> Result<Overview> {
        let stopped = |status| Error::cluster(cause(&status));
        let (jobs, totals) = self.ask(Event::ListJobs).await.map_err(stopped)?;
        Ok(Overview { jobs, totals, workers: self.ask(Event::ListWorkers).await.map_err(stopped)? })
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
            self.post(Event::FromClient(id.clone(), message));
        }
        self.post(Event::ClientLeft(id));
        Ok(())
    }
}
