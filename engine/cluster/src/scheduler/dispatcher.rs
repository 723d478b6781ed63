//! Carries news from workers and clients to the jobs that it concerns.
//!
//! It neither waits nor reads the time, so a simulation can drive it.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::channel::oneshot::Sender as Reply;
use pelton_base::jobs::{JobState, JobStatus, Totals};
use pelton_base::{Error, ErrorKind};
use tokio::sync::mpsc::UnboundedReceiver;

use super::job::{Ending, Resources, ScheduledJob};
use super::records::{Part, Records};
use crate::net::Outgoing;
use crate::protocol::{
    FromClient, FromWorker, JobSpec, LostWorker, ToAuthor, ToClient, ToWorker, WorkerInfo,
};

/// Tasks become slow, and waits end, with no event to say so.
const LOOK_AGAIN: Duration = Duration::from_millis(50);
const KILLED: &str = "the job was killed";
const ABANDONED: &str = "its client went away";

pub(super) enum Event {
    Joined(WorkerInfo, Outgoing),
    FromWorker(String, FromWorker),
    WorkerLeft(String, String),
    /// Answered with a number for the stream.
    Announced(JobStatus, Outgoing, Reply<u64>),
    /// A job's id, its stream's number, and its outcome unless the stream broke.
    Concluded(String, u64, Option<JobStatus>),
    /// Answered with the key of the graph of stages.
    Submitted(Box<JobSpec>, Vec<Vec<Bytes>>, Outgoing, Reply<u64>),
    FromClient(u64, FromClient),
    ClientLeft(u64),
    Held(String, Bytes),
    Released(String),
    ListWorkers(Reply<(Vec<WorkerInfo>, Vec<LostWorker>)>),
    ListJobs(Reply<(Vec<JobStatus>, Totals)>),
    /// Answered with whether the job was running.
    Kill(String, Reply<bool>),
    Stop,
}

#[derive(Default)]
pub(super) struct Dispatcher {
    shared: Resources,
    jobs: BTreeMap<u64, ScheduledJob>,
    records: Records,
    latest_key: u64,
    is_stopping: bool,
}

impl Dispatcher {
    pub fn new(records: Records, is_open: bool) -> Self {
        Self { records, shared: Resources { is_open, ..Resources::default() }, ..Self::default() }
    }

    pub async fn run(mut self, mut queue: UnboundedReceiver<Event>) {
        const MOST_AT_ONCE: usize = 1024;
        let mut events = Vec::new();
        loop {
            tokio::select! {
                count = queue.recv_many(&mut events, MOST_AT_ONCE) => if count == 0 { return },
                () = tokio::time::sleep(LOOK_AGAIN), if !self.jobs.is_empty() => {}
            }
            events.drain(..).for_each(|event| self.handle(event, Instant::now()));
            self.dispatch(Instant::now());
        }
    }

    pub fn handle(&mut self, event: Event, now: Instant) {
        let Resources { workers, holdings, .. } = &mut self.shared;
        match event {
            Event::Joined(info, stream) => {
                tracing::info!("the worker at {} has joined", info.address);
                workers.add(info, stream);
            }
            Event::FromWorker(id, message) => self.hear_worker(&id, message, now),
            Event::WorkerLeft(id, cause) => self.lose(&id, cause, now),
            Event::Announced(status, author, reply) => {
                self.latest_key += 1;
                self.records.begin(status, Some((author, self.latest_key)), now);
                reply.send(self.latest_key).ok();
            }
            Event::Concluded(id, stream, outcome) => self.conclude(&id, stream, outcome, now),
            Event::Submitted(spec, plans, client, reply) => {
                self.latest_key += 1;
                self.submit(*spec, plans, client, now);
                reply.send(self.latest_key).ok();
            }
            Event::FromClient(key, FromClient::Done) => {
                // Rows to be retained that were lost meanwhile are made again, and offered again.
                if self.jobs.get(&key).is_some_and(|job| !job.spec.retains || job.is_offered) {
                    self.end(key, Ending::Succeeded, now);
                }
            }
            Event::FromClient(key, FromClient::Lost(run, cause)) => {
                self.change(key, now, |job, _| job.fetch_failed(run, cause));
            }
            Event::FromClient(key, FromClient::Release(stage)) => {
                holdings.release_stage(key, stage, workers)
            }
            Event::ClientLeft(key) => {
                holdings.release_rows(key, workers);
                self.end(key, Ending::Cancelled(ABANDONED), now);
            }
            Event::Held(hash, bytes) => holdings.hold_artifact(hash, bytes),
            Event::Released(hash) => holdings.release_artifact(&hash, workers),
            Event::Stop => self.is_stopping = true,
            Event::ListWorkers(reply) => {
                let active = workers.all.iter().filter(|(key, _)| !workers.draining.contains(key));
                let active = active.map(|(_, worker)| worker.info.clone()).collect();
                reply.send((active, workers.lost.iter().cloned().collect())).ok();
            }
            Event::ListJobs(reply) => _ = reply.send(self.records.list(&self.jobs, now)),
            Event::Kill(id, reply) => _ = reply.send(self.cancel(&id, KILLED, now)),
        }
    }

    pub fn dispatch(&mut self, now: Instant) {
        for key in Vec::from_iter(self.jobs.keys().copied()) {
            self.change(key, now, |job, shared| job.advance(key, shared, now));
        }
        for job in self.jobs.values_mut() {
            if let Some(record) =
                job.spec.part_of.as_ref().and_then(|(id, _)| self.records.running.get(id))
            {
                job.tell_progress(now, || record.heading(now));
            }
        }
        let workers = &mut self.shared.workers;
        let mut drained = workers.draining.clone();
        drained.retain(|&key| !self.jobs.values().any(|job| job.slots.has_used(key)));
        for worker in drained.into_iter().filter_map(|key| workers.remove(key)) {
            tracing::info!("the worker at {} has left", worker.info.address);
            worker.stream.send(&ToWorker::Drained);
        }
    }

    fn change(
        &mut self,
        key: u64,
        now: Instant,
        change: impl FnOnce(&mut ScheduledJob, &mut Resources) -> Result<(), Ending>,
    ) {
        if let Some(Err(ending)) = self.jobs.get_mut(&key).map(|job| change(job, &mut self.shared))
        {
            self.end(key, ending, now);
        }
    }

    fn hear_worker(&mut self, id: &str, message: FromWorker, now: Instant) {
        let Resources { workers, owners, .. } = &mut self.shared;
        match message {
            FromWorker::Ended(run, outcome) => {
                let Some(key) = owners.remove(&run) else { return };
                self.change(key, now, |job, shared| {
                    job.task_ended(run, outcome, &mut shared.workers, now)
                });
            }
            FromWorker::Progress(all) => {
                for (run, counts) in all {
                    let job = owners.get(&run).and_then(|key| self.jobs.get_mut(key));
                    job.into_iter().for_each(|job| job.note_counts(run, counts));
                }
            }
            FromWorker::Drain => {
                let Some(key) = workers.key(id) else { return };
                tracing::info!("the worker at {} is draining", workers.all[&key].info.address);
                workers.drain(key);
            }
        }
    }

    fn lose(&mut self, id: &str, cause: String, now: Instant) {
        let workers = &mut self.shared.workers;
        let Some((worker, lost)) =
            workers.key(id).and_then(|key| Some((key, workers.remove(key)?)))
        else {
            return;
        };
        if !self.is_stopping {
            tracing::warn!("the worker at {} was lost: {cause}", lost.info.address);
        }
        workers.note_loss(lost.info.address, cause.clone());
        for key in Vec::from_iter(self.jobs.keys().copied()) {
            self.change(key, now, |job, shared| {
                job.lose_worker(worker, &cause, &mut shared.workers, now)
            });
        }
    }

    fn submit(
        &mut self,
        mut spec: JobSpec,
        plans: Vec<Vec<Bytes>>,
        client: Outgoing,
        now: Instant,
    ) {
        let (id, part) = spec.part_of.get_or_insert_with(|| {
            let status = JobStatus::new(spec.name.clone());
            let id = status.id.clone();
            self.records.begin(status, None, now);
            (id, 0)
        });
        let Some(record) = self.records.running.get_mut(id) else {
            return client.send(&ToClient::Failed(Error::new(ErrorKind::Cancelled, KILLED).into()));
        };
        record.parts.insert(*part, Part::Running(self.latest_key));
        self.jobs.insert(self.latest_key, ScheduledJob::new(spec, plans, client, now));
    }

    fn conclude(&mut self, id: &str, stream: u64, outcome: Option<JobStatus>, now: Instant) {
        let record = self.records.running.get_mut(id);
        let author = record.and_then(|own| own.author.take_if(|(_, own)| *own == stream));
        let Some((author, _)) = author else { return };
        match outcome {
            // Of a job that was cut short, the client may not have had the latest news.
            Some(status) if status.id == id && status.state != JobState::Cancelled => {
                self.records.end(status)
            }
            Some(_) => _ = self.cancel(id, "its client cancelled it", now),
            None => _ = self.cancel(id, ABANDONED, now),
        }
        author.send(&ToAuthor::Recorded);
    }

    /// Says whether the job was running.
    fn cancel(&mut self, id: &str, cause: &'static str, now: Instant) -> bool {
        let Some(record) = self.records.running.get(id) else { return false };
        let parts = record.running_parts();
        // Otherwise the client learns of it from its stages, and with the cause.
        if let (Some((author, _)), []) = (&record.author, &parts[..]) {
            author.send(&ToAuthor::Kill);
        }
        let mut status = record.whole(&self.jobs, now);
        status.end(JobState::Cancelled, Some(cause.into()));
        self.records.end(status);
        parts.into_iter().for_each(|key| self.end(key, Ending::Cancelled(cause), now));
        true
    }

    fn end(&mut self, key: u64, ending: Ending, now: Instant) {
        let Some(mut job) = self.jobs.remove(&key) else { return };
        job.stop_all(&mut self.shared.workers, now);
        let (id, part) = job.spec.part_of.clone().unwrap_or_default();
        let record = self.records.running.get_mut(&id);
        let heading =
            record.as_ref().map_or_else(|| JobStatus::new(String::new()), |own| own.heading(now));
        let (mut status, mut retained) = (job.status(heading, now), Vec::new());
        let (state, failure) = match &ending {
            Ending::Succeeded => (JobState::Succeeded, None),
            Ending::Cancelled(cause) => (JobState::Cancelled, Some((*cause).into())),
            Ending::Failed(own) | Ending::Restart(own) | Ending::LostHeld(_, own) => {
                (JobState::Failed, Some(own.message.clone()))
            }
        };
        if state != JobState::Succeeded && record.is_some() {
            job.client.send(&ToClient::Progress(status.clone()));
        }
        status.end(state, failure);
        job.client.send(&match ending {
            Ending::Succeeded => {
                let findings = job.findings();
                let sources =
                    findings.rows.iter().map(|rows| rows.iter().map(|(own, _)| own.clone()));
                retained.extend(sources.map(Vec::from_iter));
                ToClient::Succeeded(status.clone(), findings)
            }
            Ending::Failed(failure) => ToClient::Failed(failure),
            Ending::Restart(failure) => ToClient::Restart(failure),
            Ending::LostHeld(worker, failure) => ToClient::LostHeld(worker, failure),
            Ending::Cancelled(cause) => {
                ToClient::Failed(Error::new(ErrorKind::Cancelled, cause).into())
            }
        });
        match record {
            Some(record) if record.author.is_none() => self.records.end(status),
            Some(record) if matches!(record.parts.get(&part), Some(Part::Running(own)) if *own == key) =>
            {
                record.parts.insert(part, Part::Ended(status.stages));
            }
            _ => {}
        }
        let Resources { workers, holdings, owners, .. } = &mut self.shared;
        let kept = HashSet::<_>::from_iter(retained.iter().flatten().map(|source| source.run));
        job.sources().for_each(|source| _ = owners.remove(&source.run));
        workers.forget(job.sources().filter(|source| !kept.contains(&source.run)));
        if !retained.is_empty() {
            holdings.hold_rows(key, retained, job.client);
        }
    }
}
