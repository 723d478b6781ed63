//! A graph of stages as it runs, and what follows from the end of each attempt at a task.

mod reports;
mod starting;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use pelton_base::Error;
use pelton_base::jobs::AttemptState;
use pelton_base::retry::{FETCH_ATTEMPTS, TASK_ATTEMPTS};

use self::starting::Waiting;
use super::graph::{Graph, TaskId};
use super::slots::Slots;
use super::workers::{WorkerKey, WorkerRegistry};
use crate::net::Outgoing;
use crate::protocol::{AttemptId, Counts, Failure, Fault, JobSpec, LostRows, Report, Source};
use crate::shuffle::Sizes;

pub(super) use self::starting::Resources;

pub(super) enum Ending {
    Succeeded,
    Failed(Failure),
    Restart(Failure),
    LostHeld(String, Failure),
    Cancelled(&'static str),
}

fn failure(message: String) -> Failure {
    Error::cluster(message).into()
}

pub(super) struct ScheduledJob {
    pub spec: JobSpec,
    pub client: Outgoing,
    pub slots: Slots,
    pub running: BTreeSet<AttemptId>,
    /// Whether the client has been told where all of its rows are.
    pub is_offered: bool,
    graph: Graph,
    stages: Vec<StageState>,
    attempts: HashMap<AttemptId, TaskAttempt>,
    /// The attempts that have succeeded on each worker.
    kept: HashMap<WorkerKey, Vec<AttemptId>>,
    failed_fetches: HashMap<WorkerKey, usize>,
    waiting: Waiting,
    started: (Instant, SystemTime),
    had_workers: Instant,
    looked_for_stragglers: Instant,
    told_client: Option<Instant>,
    has_news: bool,
}

#[derive(Default)]
struct StageState {
    /// One for each task.
    plans: Vec<Bytes>,
    /// Where its inputs are, as a worker is told.
    inputs: Bytes,
    loads: HashMap<WorkerKey, usize>,
    sizes: Sizes,
    times: Vec<Duration>,
    notes: BTreeSet<String>,
}

/// An attempt at a task.
struct TaskAttempt {
    task: TaskId,
    worker: WorkerKey,
    source: Source,
    state: AttemptState,
    started: Instant,
    elapsed: Duration,
    report: Report,
    error: Option<String>,
}

impl ScheduledJob {
    pub fn new(spec: JobSpec, plans: Vec<Vec<Bytes>>, client: Outgoing, now: Instant) -> Self {
        Self {
            graph: Graph::new(&spec.stages),
            stages: plans
                .into_iter()
                .map(|plans| StageState { plans, ..StageState::default() })
                .collect(),
            spec,
            client,
            slots: Slots::default(),
            running: BTreeSet::new(),
            is_offered: false,
            attempts: HashMap::new(),
            kept: HashMap::new(),
            failed_fetches: HashMap::new(),
            waiting: Waiting::default(),
            started: (now, SystemTime::now()),
            had_workers: now,
            looked_for_stragglers: now,
            told_client: None,
            has_news: false,
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.attempts.values().map(|attempt| &attempt.source)
    }

    pub fn note_counts(&mut self, run: AttemptId, counts: Counts) {
        self.attempts.entry(run).and_modify(|attempt| attempt.report.counts = counts);
        self.has_news = true;
    }

    /// Frees its place. Gives the attempt if it was running.
    fn stop(
        &mut self,
        run: AttemptId,
        state: AttemptState,
        workers: &mut WorkerRegistry,
        now: Instant,
    ) -> Option<&mut TaskAttempt> {
        let attempt = self.running.remove(&run).then(|| self.attempts.get_mut(&run))??;
        (attempt.state, attempt.elapsed, self.has_news) = (state, now - attempt.started, true);
        self.slots.release(attempt.worker);
        self.waiting.wake(attempt.worker, &mut self.graph);
        self.graph.task(attempt.task).running.retain(|own| *own != run);
        self.stages[attempt.task.0].loads.entry(attempt.worker).and_modify(|load| *load -= 1);
        workers.all.entry(attempt.worker).and_modify(|worker| worker.load -= 1);
        Some(attempt)
    }

    pub fn stop_all(&mut self, workers: &mut WorkerRegistry, now: Instant) {
        for run in self.running.clone() {
            self.stop(run, AttemptState::Cancelled, workers, now);
        }
    }

    pub fn task_ended(
        &mut self,
        run: AttemptId,
        outcome: Result<Report, Fault>,
        workers: &mut WorkerRegistry,
        now: Instant,
    ) -> Result<(), Ending> {
        let state = match outcome {
            Ok(_) => AttemptState::Succeeded,
            Err(Fault::Lost(_)) => AttemptState::Cancelled,
            Err(_) => AttemptState::Failed,
        };
        let Some(attempt) = self.stop(run, state, workers, now) else { return Ok(()) };
        let id = attempt.task;
        attempt.error = outcome.as_ref().err().map(|fault| match fault {
            Fault::Final(failure) | Fault::Passing(failure) => failure.message.clone(),
            Fault::Lost(lost) => lost.message.clone(),
        });
        match outcome {
            Ok(report) => self.succeed(run, report, workers, now),
            Err(Fault::Final(fault)) => return Err(Ending::Failed(fault)),
            Err(Fault::Passing(fault)) => {
                let task = self.graph.task(id);
                task.failures += 1;
                if task.failures >= TASK_ATTEMPTS {
                    return Err(Ending::Failed(fault));
                }
            }
            Err(Fault::Lost(LostRows { worker, run, message })) => {
                if self.attempts.get(&run).is_none_or(|own| own.source.worker != worker) {
                    return Err(Ending::LostHeld(worker, failure(message)));
                }
                self.fetch_failed(run, message)?;
            }
        }
        self.graph.queue(id);
        Ok(())
    }

    /// The first attempt to end is the only one whose rows are ever read.
    fn succeed(
        &mut self,
        run: AttemptId,
        mut report: Report,
        workers: &mut WorkerRegistry,
        now: Instant,
    ) {
        let Some(attempt) = self.attempts.get_mut(&run) else { return };
        let (id, worker, stage) = (attempt.task, attempt.worker, &mut self.stages[attempt.task.0]);
        let (sizes, cached) =
            (std::mem::take(&mut report.sizes), std::mem::take(&mut report.cached));
        workers.all.entry(worker).and_modify(|own| own.info.cached = cached);
        stage.notes.extend(std::mem::take(&mut report.notes));
        if self.graph.task(id).latest.is_none() {
            stage.sizes.add(&sizes);
            stage.times.push(attempt.elapsed);
        }
        attempt.report = report;
        self.kept.entry(worker).or_default().push(run);
        self.graph.succeed(id, run);
        for rival in self.graph.task(id).running.clone() {
            let Some(stopped) = self.stop(rival, AttemptState::Cancelled, workers, now) else {
                continue;
            };
            stopped.error = Some("another attempt ended first".into());
            workers.forget([&stopped.source]);
            if let (true, slow) = (rival < run, stopped.worker) {
                self.slots.shun(slow);
            }
        }
    }

    /// All that the same worker keeps counts as lost, unless this loss is known already.
    pub fn fetch_failed(&mut self, run: AttemptId, cause: String) -> Result<(), Ending> {
        let Some(attempt) = self.attempts.get(&run) else { return Ok(()) };
        let (worker, task) = (attempt.worker, self.graph.task(attempt.task));
        if task.has_rows && task.latest == Some(run) {
            let count = self.failed_fetches.entry(worker).or_default();
            *count += 1;
            if *count >= FETCH_ATTEMPTS {
                return Err(Ending::Failed(failure(cause)));
            }
            self.lose_rows(worker);
        }
        Ok(())
    }

    fn lose_rows(&mut self, worker: WorkerKey) {
        for run in self.kept.remove(&worker).unwrap_or_default() {
            self.graph.lose(self.attempts[&run].task);
        }
        self.is_offered &= self.graph.missing(self.stages.len() - 1) == 0;
    }

    pub fn lose_worker(
        &mut self,
        worker: WorkerKey,
        cause: &str,
        workers: &mut WorkerRegistry,
        now: Instant,
    ) -> Result<(), Ending> {
        let own = Vec::from_iter(
            self.running.iter().copied().filter(|run| self.attempts[run].worker == worker),
        );
        for run in own {
            let Some(attempt) = self.stop(run, AttemptState::Lost, workers, now) else { continue };
            attempt.error = Some(format!("its worker was lost: {cause}"));
            let id @ (stage, task) = attempt.task;
            self.graph.queue(id);
            self.graph.task(id).lost_workers += 1;
            // The task may be what kills its workers.
            if self.graph.task(id).lost_workers >= TASK_ATTEMPTS {
                return Err(Ending::Failed(failure(format!(
                    "{TASK_ATTEMPTS} workers were lost while they ran task {task} of stage {stage}. If they \
                     ran out of memory, start them with a lower --memory"
                ))));
            }
        }
        // The client may have fetched those rows already, and says so if it has not.
        if !self.is_offered {
            self.lose_rows(worker);
        }
        Ok(())
    }
}
