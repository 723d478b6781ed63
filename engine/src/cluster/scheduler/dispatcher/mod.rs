//! Carries news from workers and clients to the graphs, and ready tasks from the graphs to workers.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::channel::oneshot::Sender as Reply;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use super::graph::{Graph, Graphs, Outcome, Ready};
use super::holdings::Holdings;
use super::job::{Job, Run};
use super::workers::{Worker, Workers};
use crate::cluster::net::Outgoing;
use crate::cluster::protocol::{
    Failure, Fault, FromClient, FromWorker, JobSpec, Report, RunId, Source, TaskSpec, ToClient,
    ToWorker, WorkerInfo,
};
use crate::cluster::{AttemptState, JobState, JobStatus};
use crate::monitor::Totals;
use crate::{Error, ErrorKind, Result};

/// Ballista gives no sign when it puts a task back, so running jobs are looked at this often.
const LOOK_AGAIN: Duration = Duration::from_millis(50);
const WAIT_FOR_WORKERS: Duration = Duration::from_secs(30);
/// After several losses, a graph can be left with nothing to run.
const STALLED: Duration = Duration::from_secs(5);
/// A task that so many workers were lost with may be what kills them.
const MAX_LOSSES: usize = 4;
const JOBS_REMEMBERED: usize = 200;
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
    workers: Workers,
    /// Their ids sort by age.
    jobs: BTreeMap<String, Job>,
    ended: VecDeque<JobStatus>,
    totals: Totals,
    next_run: RunId,
    holdings: Holdings,
    /// Whether anyone on its network can submit a job.
    is_open: bool,
    is_stopping: bool,
}

impl Dispatcher {
    pub async fn new(events: UnboundedSender<Event>, is_open: bool) -> Result<Self> {
        let waker = events.clone();
        let graphs = Graphs::start(move || _ = waker.send(Event::GraphChanged)).await?;
        let (workers, jobs, ended, holdings, totals) = Default::default();
        Ok(Self {
            graphs,
            events,
            workers,
            jobs,
            ended,
            holdings,
            totals,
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
                let parcels = Default::default();
                self.workers.all.push(Worker { info, stream, is_draining: false, parcels });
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
                        self.jobs.insert(id.clone(), Job::new(id.clone(), *spec, plans, client));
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
            Event::ClientLeft(id) => {
                self.end(&id, Ending::Cancelled("its client went away"));
                self.holdings.release_rows(&id, &self.workers);
            }
            Event::Held(hash, bytes) => self.holdings.hold_parcel(hash, bytes),
            Event::Released(hash) => self.holdings.release_parcel(&hash, &mut self.workers),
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
                let mut jobs: Vec<_> = self.ended.iter().cloned().chain(running).collect();
                jobs.sort_by(|a, b| a.id.cmp(&b.id));
                reply.send((jobs, self.totals.clone())).ok();
            }
            Event::Kill(id, reply) => {
                reply.send(self.jobs.contains_key(&id)).ok();
                self.end(&id, Ending::Cancelled("the job was killed"));
            }
        }
    }

    async fn task_ended(&mut self, id: RunId, outcome: Result<Report, Fault>) {
        let Some((job_id, job)) = self.jobs.iter_mut().find(|(_, job)| job.runs.contains_key(&id))
        else {
            return;
        };
        let Some(run) = job.runs.get_mut(&id).filter(|run| run.state == AttemptState::Running)
        else {
            return;
        };
        (run.state, run.elapsed) = (AttemptState::Failed, run.started.elapsed());
        let (slot, worker) = (run.slot, run.source.worker.clone());
        run.error = outcome.as_ref().err().map(|fault| match fault {
            Fault::Final(failure) | Fault::Passing(failure) => failure.message.clone(),
            Fault::Lost(_, cause) | Fault::LostHeld(_, cause) => cause.clone(),
        });
        let (outcome, fault) = match outcome {
            Ok(mut report) => {
                if let Some(own) = self.workers.all.iter_mut().find(|own| own.info.id == worker) {
                    own.info.cached = std::mem::take(&mut report.cached);
                }
                (run.state, run.report) = (AttemptState::Succeeded, report);
                (Outcome::Kept { task: run.task, run: id }, None)
            }
            Err(Fault::Final(fault)) => {
                let job_id = job_id.clone();
                return self.end(&job_id, Ending::Failed(fault));
            }
            Err(Fault::LostHeld(worker, cause)) => {
                let job_id = job_id.clone();
                return self.end(&job_id, Ending::LostHeld(worker, failure(cause)));
            }
            Err(Fault::Passing(fault)) => (Outcome::MayPass, Some(fault)),
            Err(Fault::Lost(input, cause)) => {
                run.state = AttemptState::Cancelled;
                let Some(input) = job.runs.get(&input) else { return };
                let lost = Outcome::InputLost { slot: input.slot, worker: &input.source.worker };
                (lost, Some(failure(cause)))
            }
        };
        self.graphs.report(job_id, &worker, slot, outcome).await;
        job.fault = fault.or(job.fault.take());
        job.tell_progress();
    }

    async fn result_lost(&mut self, id: &str, run: RunId, cause: String) {
        if let Some(job) = self.jobs.get_mut(id)
            && let Some((slot, _)) = job.fetching.take_if(|(_, runs)| runs.contains(&run))
            && let Some(run) = job.runs.get(&run)
        {
            let lost = Outcome::InputLost { slot: run.slot, worker: &run.source.worker };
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
                (run.state, run.elapsed) = (AttemptState::Lost, run.started.elapsed());
                run.error = Some(format!("its worker was lost: {reason}"));
            }
        }
    }

    async fn dispatch(&mut self) {
        let mut loads = HashMap::new();
        for run in self.jobs.values().flat_map(Job::running) {
            *loads.entry(run.source.worker.clone()).or_default() += 1;
        }
        for (id, graph) in BTreeMap::from_iter(self.graphs.running()) {
            let Some(mut job) = self.jobs.remove(&id) else {
                self.graphs.cancel(&id).await;
                continue;
            };
            let ending = self.advance(&mut job, &mut graph.lock().await, &mut loads).err();
            self.jobs.insert(id.clone(), job);
            if let Some(ending) = ending {
                self.end(&id, ending);
                self.graphs.cancel(&id).await;
            }
        }
    }

    /// Stops the attempts that the graph has given up, and starts those that it has ready.
    fn advance(
        &mut self,
        job: &mut Job,
        graph: &mut Graph,
        loads: &mut HashMap<String, usize>,
    ) -> Result<(), Ending> {
        for run in job.runs.values_mut() {
            if run.state == AttemptState::Running && !graph.awaits(run.slot) {
                run.state = AttemptState::Cancelled;
                self.workers.forget([&run.source]);
            }
        }
        job.fetching.take_if(|(slot, _)| !graph.awaits(*slot));

        let mut ready = graph.ready();
        let files = |ready: &Ready| job.spec.stages.get(ready.stage)?.files[ready.task];
        ready.sort_by_key(|ready| !self.workers.has_home(files(ready)));
        for &ready in &ready {
            match ready.stage == job.plans.len() {
                true => Self::hand_over(job, graph, ready)?,
                false if self.workers.room(job) == 0 => break,
                false => self.start(job, graph, ready, loads)?,
            }
        }

        let has_workers = !self.workers.able(job).is_empty();
        if job.running().next().is_some()
            || job.fetching.is_some()
            || (has_workers && !ready.is_empty())
        {
            job.last_busy = Instant::now();
        }
        match job.last_busy.elapsed() {
            idle if ready.is_empty() && idle > STALLED => Err(start_again()),
            idle if idle > WAIT_FOR_WORKERS => Err(Ending::Failed(failure(format!(
                "the cluster has had no worker{} for {} s. Start one with `pelton worker`",
                if job.spec.needs_device { " with a device" } else { "" },
                WAIT_FOR_WORKERS.as_secs()
            )))),
            _ => Ok(()),
        }
    }

    fn start(
        &mut self,
        job: &mut Job,
        graph: &mut Graph,
        ready: Ready,
        loads: &mut HashMap<String, usize>,
    ) -> Result<(), Ending> {
        let Ready { stage, task, .. } = ready;
        let waited = job.waiting.entry((stage, task)).or_insert_with(Instant::now).elapsed();
        let chosen = self.workers.choose(job, (stage, task), waited, loads);
        chosen
            .as_ref()
            .inspect(|id| self.holdings.supply(&job.spec.parcels, id, &mut self.workers));
        let Some(worker) = chosen.and_then(|id| self.workers.get(&id)) else { return Ok(()) };
        if !job.spec.is_repeatable && job.count((stage, task), AttemptState::Succeeded) > 0 {
            return Err(start_again());
        }
        if job.count((stage, task), AttemptState::Lost) >= MAX_LOSSES {
            return Err(Ending::Failed(failure(format!(
                "{MAX_LOSSES} workers were lost while they ran task {task} of stage {stage}. If they \
                 ran out of memory, start them with --memory"
            ))));
        }
        let (slot, runs) = graph.start(ready, &worker.info.id).ok_or_else(start_again)?;
        let spec = &job.spec.stages[stage];
        let inputs = spec.inputs.iter().map(|&input| Some((input, job.sources(input, &runs)?)));
        let inputs = inputs.collect::<Option<_>>().ok_or_else(start_again)?;

        self.next_run += 1;
        let (run, WorkerInfo { id, address, .. }) = (self.next_run, worker.info.clone());
        let (settings, is_analyzed) = (job.spec.settings.clone(), job.spec.is_analyzed);
        let (layout, is_from_anyone) = (spec.layout, self.is_open);
        let spec = TaskSpec { run, layout, inputs, settings, is_analyzed, is_from_anyone };
        worker.stream.send_with(&ToWorker::Run(spec), job.plans[stage][task].clone());
        *loads.entry(id.clone()).or_default() += 1;
        job.waiting.remove(&(stage, task));
        let (source, state) = (Source { worker: id, address, run }, AttemptState::Running);
        let (started, elapsed, report) = (Instant::now(), Duration::ZERO, Report::default());
        job.runs.insert(
            run,
            Run { stage, task, slot, source, state, started, elapsed, report, error: None },
        );
        job.tell_progress();
        Ok(())
    }

    /// The job runs on while its client fetches, so that rows lost meanwhile are made again.
    fn hand_over(job: &mut Job, graph: &mut Graph, ready: Ready) -> Result<(), Ending> {
        let (slot, runs) = graph.start(ready, CLIENT).ok_or_else(start_again)?;
        let sources = job.sources(ready.stage - 1, &runs).ok_or_else(start_again)?;
        job.client.send(&ToClient::Ready(sources));
        job.fetching = Some((slot, runs));
        Ok(())
    }

    /// The next dispatch drops its graph.
    fn end(&mut self, id: &str, ending: Ending) {
        let Some(mut job) = self.jobs.remove(id) else { return };
        for run in job.runs.values_mut().filter(|run| run.state == AttemptState::Running) {
            run.state = AttemptState::Cancelled;
        }
        let mut retained = Vec::new();
        let mut status = job.status(JobState::Failed);
        let message = match ending {
            Ending::Succeeded => {
                status.state = JobState::Succeeded;
                let findings = job.findings();
                retained.extend(
                    findings.rows.iter().filter(|_| job.spec.retains).map(|(rows, _)| rows.clone()),
                );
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
        retained.iter().for_each(|rows| _ = job.runs.remove(&rows.run));
        self.workers.forget(job.runs.values().map(|run| &run.source));
        if !retained.is_empty() {
            self.holdings.hold_rows(id, retained, job.client);
        }
        self.totals.add(&status);
        self.ended.push_back(status);
        self.ended.drain(..self.ended.len().saturating_sub(JOBS_REMEMBERED));
    }

    fn release_drained(&mut self) {
        let is_drained = |worker: &&Worker| {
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

fn start_again() -> Ending {
    Ending::Restart(failure("rows were lost with a worker, and the job must start again".into()))
}
