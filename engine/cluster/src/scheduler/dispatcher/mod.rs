//! Carries news from workers and clients to the graphs, and ready tasks from the graphs to workers.

mod starting;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use futures::channel::oneshot::Sender as Reply;
use pelton_base::jobs::{AttemptState, History, JobState, JobStatus, Totals};
use pelton_base::{Error, ErrorKind, Result};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use super::graph::{AttemptOutcome, Graphs};
use super::holdings::Holdings;
use super::job::ScheduledJob;
use super::workers::{RegisteredWorker, WorkerRegistry};
use crate::net::Outgoing;
use crate::protocol::{
    AttemptId, Failure, Fault, FromClient, FromWorker, JobSpec, LostRows, Report, Source, ToClient,
    ToWorker, WorkerInfo,
};

/// Ballista gives no sign when it puts a task back, so running jobs are looked at this often.
const LOOK_AGAIN: Duration = Duration::from_millis(50);
/// What the graphs take all clients for.
const CLIENT: &str = "client";

pub(super) enum Event {
    Joined(WorkerInfo, Outgoing),
    FromWorker(String, FromWorker),
    WorkerLeft(String, String),
    Submitted(Box<JobSpec>, Vec<Vec<Bytes>>, Outgoing, Reply<String>),
    FromClient(String, FromClient),
    ClientLeft(String),
    Held(String, Bytes),
    Released(String),
    GraphFailed(String, String),
    GraphChanged,
    ListWorkers(Reply<Vec<WorkerInfo>>),
    ListJobs(Reply<(Vec<JobStatus>, Totals)>),
    /// Answered with whether the job was running.
    Kill(String, Reply<bool>),
    Stop,
}

enum Ending {
    Succeeded,
    Failed(Failure),
    Restart(Failure),
    LostHeld(String, Failure),
    Cancelled(&'static str),
}

fn failure(message: String) -> Failure {
    Error::cluster(message).into()
}

pub(super) struct Dispatcher {
    graphs: Graphs,
    events: UnboundedSender<Event>,
    workers: WorkerRegistry,
    /// Their ids sort by age.
    jobs: BTreeMap<String, ScheduledJob>,
    history: History,
    next_run: AttemptId,
    holdings: Holdings,
    /// Whether anyone on its network can submit a job.
    is_open: bool,
    is_stopping: bool,
}

impl Dispatcher {
    pub async fn new(events: UnboundedSender<Event>, is_open: bool) -> Result<Self> {
        let waker = events.clone();
        let graphs = Graphs::start(move || _ = waker.send(Event::GraphChanged)).await?;
        let (workers, jobs, history, holdings) = Default::default();
        Ok(Self {
            graphs,
            events,
            workers,
            jobs,
            history,
            holdings,
            is_open,
            next_run: 0,
            is_stopping: false,
        })
    }

    pub async fn run(mut self, mut queue: UnboundedReceiver<Event>) {
        loop {
            tokio::select! {
                Some(event) = queue.recv() => self.handle(event).await,
                () = tokio::time::sleep(LOOK_AGAIN), if !self.jobs.is_empty() => {}
            }
            while let Ok(event) = queue.try_recv() {
                self.handle(event).await;
            }
            self.dispatch().await;
            self.release_drained();
        }
    }

    async fn handle(&mut self, event: Event) {
        match event {
            Event::Joined(info, stream) => {
                tracing::info!("the worker at {} has joined", info.address);
                let artifacts = Default::default();
                self.workers.all.push(RegisteredWorker {
                    info,
                    stream,
                    is_draining: false,
                    artifacts,
                });
            }
            Event::FromWorker(_, FromWorker::Ended(run, outcome)) => {
                self.task_ended(run, outcome).await
            }
            Event::FromWorker(id, FromWorker::Drain) => {
                for worker in self.workers.all.iter_mut().filter(|worker| worker.info.id == id) {
                    tracing::info!("the worker at {} is draining", worker.info.address);
                    worker.is_draining = true;
                }
            }
            Event::WorkerLeft(id, reason) => self.lose(&id, &reason).await,
            Event::Submitted(spec, plans, client, reply) => {
                let events = self.events.clone();
                let on_failure = move |id, cause| _ = events.send(Event::GraphFailed(id, cause));
                match self.graphs.submit(&spec.stages, on_failure).await {
                    Ok(id) => {
                        self.jobs.insert(
                            id.clone(),
                            ScheduledJob::new(id.clone(), *spec, plans, client),
                        );
                        reply.send(id).ok();
                    }
                    Err(error) => client.send(&ToClient::Failed(error.into())),
                }
            }
            Event::FromClient(id, FromClient::Done) => {
                // Rows to be retained that were lost meanwhile are made again, and offered again.
                if self.jobs.get(&id).is_some_and(|job| !job.spec.retains || job.fetching.is_some())
                {
                    self.end(&id, Ending::Succeeded);
                }
            }
            Event::FromClient(id, FromClient::Lost(run, cause)) => {
                self.result_lost(&id, run, cause).await
            }
            Event::FromClient(id, FromClient::Release(stage)) => {
                self.holdings.release_stage(&id, stage, &self.workers)
            }
            Event::ClientLeft(id) => {
                self.end(&id, Ending::Cancelled("its client went away"));
                self.holdings.release_rows(&id, &self.workers);
            }
            Event::Held(hash, bytes) => self.holdings.hold_artifact(hash, bytes),
            Event::Released(hash) => self.holdings.release_artifact(&hash, &mut self.workers),
            Event::GraphFailed(id, cause) => {
                let fault = self.jobs.get_mut(&id).and_then(|job| job.fault.take());
                self.end(&id, Ending::Failed(fault.unwrap_or_else(|| failure(cause))));
            }
            Event::GraphChanged => {}
            Event::Stop => self.is_stopping = true,
            Event::ListWorkers(reply) => {
                let active = self.workers.all.iter().filter(|worker| !worker.is_draining);
                reply.send(active.map(|worker| worker.info.clone()).collect()).ok();
            }
            Event::ListJobs(reply) => {
                let running = self.jobs.values().map(|job| job.status(JobState::Running));
                reply.send(self.history.with(running)).ok();
            }
            Event::Kill(id, reply) => {
                reply.send(self.jobs.contains_key(&id)).ok();
                self.end(&id, Ending::Cancelled("the job was killed"));
            }
        }
    }

    async fn task_ended(&mut self, id: AttemptId, outcome: Result<Report, Fault>) {
        let Some((job_id, job)) = self.jobs.iter_mut().find(|(_, job)| job.runs.contains_key(&id))
        else {
            return;
        };
        let Some(run) = job.runs.get_mut(&id).filter(|run| run.state == AttemptState::Running)
        else {
            return;
        };
        run.end(AttemptState::Failed);
        let (slot, worker) = (run.slot, run.source.worker.clone());
        run.error = outcome.as_ref().err().map(|fault| match fault {
            Fault::Final(failure) | Fault::Passing(failure) => failure.message.clone(),
            Fault::Lost(lost) => lost.message.clone(),
        });
        let (outcome, fault) = match outcome {
            Ok(mut report) => {
                if let Some(own) = self.workers.all.iter_mut().find(|own| own.info.id == worker) {
                    own.info.cached = std::mem::take(&mut report.cached);
                }
                (run.state, run.report) = (AttemptState::Succeeded, report);
                (AttemptOutcome::Succeeded { task: run.task, run: id }, None)
            }
            Err(Fault::Final(fault)) => {
                let job_id = job_id.clone();
                return self.end(&job_id, Ending::Failed(fault));
            }
            Err(Fault::Passing(fault)) => (AttemptOutcome::MayPass, Some(fault)),
            Err(Fault::Lost(LostRows { worker: keeper, run: input, message })) => {
                run.end(AttemptState::Cancelled);
                let Some(input) = job.runs.get(&input).filter(|run| run.source.worker == keeper)
                else {
                    let job_id = job_id.clone();
                    return self.end(&job_id, Ending::LostHeld(keeper, failure(message)));
                };
                let lost =
                    AttemptOutcome::InputLost { slot: input.slot, worker: &input.source.worker };
                (lost, Some(failure(message)))
            }
        };
        self.graphs.report(job_id, &worker, slot, outcome).await;
        job.fault = fault.or(job.fault.take());
        job.tell_progress();
    }

    async fn result_lost(&mut self, id: &str, run: AttemptId, cause: String) {
        if let Some(job) = self.jobs.get_mut(id)
            && let Some((slot, _)) = job.fetching.take_if(|(_, runs)| runs.contains(&run))
            && let Some(run) = job.runs.get(&run)
        {
            let lost = AttemptOutcome::InputLost { slot: run.slot, worker: &run.source.worker };
            self.graphs.report(id, CLIENT, slot, lost).await;
            job.fault = Some(failure(cause));
        }
    }

    async fn lose(&mut self, id: &str, reason: &str) {
        if let Some(worker) = self.workers.remove(id).filter(|_| !self.is_stopping) {
            tracing::warn!("the worker at {} was lost: {reason}", worker.info.address);
        }
        self.graphs.lose(id).await;
        for run in self.jobs.values_mut().flat_map(|job| job.runs.values_mut()) {
            if run.state == AttemptState::Running && run.source.worker == id {
                run.end(AttemptState::Lost);
                run.error = Some(format!("its worker was lost: {reason}"));
            }
        }
    }

    /// The next dispatch drops its graph.
    fn end(&mut self, id: &str, ending: Ending) {
        let Some(mut job) = self.jobs.remove(id) else { return };
        for run in job.runs.values_mut().filter(|run| run.state == AttemptState::Running) {
            run.end(AttemptState::Cancelled);
        }
        let mut retained = Vec::new();
        let mut status = job.status(JobState::Failed);
        let message = match ending {
            Ending::Succeeded => {
                status.state = JobState::Succeeded;
                let findings = job.findings();
                let sources = |rows: &Vec<(Source, _)>| {
                    Vec::from_iter(rows.iter().map(|(source, _)| source.clone()))
                };
                retained.extend(findings.rows.iter().map(sources));
                ToClient::Succeeded(status.clone(), findings)
            }
            Ending::Failed(failure) => ToClient::Failed(failure),
            Ending::Restart(failure) => ToClient::Restart(failure),
            Ending::LostHeld(worker, failure) => ToClient::LostHeld(worker, failure),
            Ending::Cancelled(reason) => {
                status.state = JobState::Cancelled;
                ToClient::Failed(Error::new(ErrorKind::Cancelled, reason).into())
            }
        };
        if let ToClient::Failed(failure)
        | ToClient::Restart(failure)
        | ToClient::LostHeld(_, failure) = &message
        {
            status.error = Some(failure.message.clone());
        }
        job.client.send(&message);
        retained.iter().flatten().for_each(|rows| _ = job.runs.remove(&rows.run));
        self.workers.forget(job.runs.values().map(|run| &run.source));
        if !retained.is_empty() {
            self.holdings.hold_rows(id, retained, job.client);
        }
        self.history.add(status);
    }

    fn release_drained(&mut self) {
        let is_drained = |worker: &&RegisteredWorker| {
            worker.is_draining && !self.jobs.values().any(|job| job.uses(&worker.info.id))
        };
        let drained: Vec<_> = self
            .workers
            .all
            .iter()
            .filter(is_drained)
            .map(|worker| worker.info.id.clone())
            .collect();
        for worker in drained.iter().filter_map(|id| self.workers.remove(id)) {
            tracing::info!("the worker at {} has left", worker.info.address);
            worker.stream.send(&ToWorker::Drained);
        }
    }
}
