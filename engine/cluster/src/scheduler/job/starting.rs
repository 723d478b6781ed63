//! Gives the tasks that are ready to workers, and a slow one to a second worker.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use pelton_base::jobs::AttemptState;

use super::{Ending, ScheduledJob, TaskAttempt, failure};
use crate::protocol::{
    AttemptId, InputSources, Locality, Report, Source, TaskSpec, ToClient, ToWorker,
};
use crate::scheduler::graph::{Graph, TaskId};
use crate::scheduler::holdings::Holdings;
use crate::scheduler::workers::{WorkerKey, WorkerRegistry};
use crate::shuffle::Adaptation;

const WAIT_FOR_WORKERS: Duration = Duration::from_secs(30);
/// How long a task waits for the worker whose GPU holds its files.
const WAIT_FOR_HOME: Duration = Duration::from_secs(3);
/// A task is slow once it has taken so many times as long as is usual in its stage, and this much more.
const SLOW_FACTOR: f64 = 1.25;
const SLOW_MARGIN: Duration = Duration::from_millis(250);
const LOOK_FOR_STRAGGLERS: Duration = Duration::from_millis(100);

/// What all jobs share.
#[derive(Default)]
pub(in crate::scheduler) struct Resources {
    pub workers: WorkerRegistry,
    pub holdings: Holdings,
    /// The job of each attempt that has not been reported.
    pub owners: HashMap<AttemptId, u64>,
    pub latest_run: AttemptId,
    /// Whether anyone on its network can submit a job.
    pub is_open: bool,
}

/// The tasks that wait for one worker.
#[derive(Default)]
pub(super) struct Waiting {
    by_home: HashMap<WorkerKey, VecDeque<TaskId>>,
    by_age: VecDeque<(Instant, TaskId)>,
    now_waiting: HashSet<TaskId>,
    /// No task waits twice.
    have_waited: HashSet<TaskId>,
}

impl Waiting {
    fn add(&mut self, id: TaskId, home: WorkerKey, now: Instant) -> bool {
        self.have_waited.insert(id) && {
            self.by_home.entry(home).or_default().push_back(id);
            self.by_age.push_back((now + WAIT_FOR_HOME, id));
            self.now_waiting.insert(id)
        }
    }

    pub fn wake(&mut self, home: WorkerKey, graph: &mut Graph) {
        let Some(tasks) = self.by_home.get_mut(&home) else { return };
        if let Some(id) =
            std::iter::from_fn(|| tasks.pop_front()).find(|id| self.now_waiting.remove(id))
        {
            graph.give_back(id);
        }
    }

    fn expire(&mut self, now: Instant, graph: &mut Graph) {
        while let Some((_, id)) = self.by_age.pop_front_if(|(end, _)| *end <= now) {
            if self.now_waiting.remove(&id) {
                graph.give_back(id);
            }
        }
    }
}

impl ScheduledJob {
    /// `key` is what `owners` knows this job by.
    pub fn advance(
        &mut self,
        key: u64,
        shared: &mut Resources,
        now: Instant,
    ) -> Result<(), Ending> {
        self.slots.follow(&shared.workers, &self.spec);
        self.graph.open().into_iter().for_each(|stage| self.open(stage, &shared.workers));
        self.waiting.expire(now, &mut self.graph);
        while let Some(least_busy) = self.slots.least_busy() {
            let Some(id) = self.graph.next() else {
                self.speculate(key, shared, now);
                break;
            };
            if !self.spec.is_repeatable && self.graph.task(id).latest.is_some() {
                let cause = "rows were lost with a worker, and the job must start again";
                return Err(Ending::Restart(failure(cause.into())));
            }
            if let Some(worker) = self.choose(id, least_busy, &mut shared.workers, now) {
                self.start(id, worker, key, shared, now);
            }
        }
        self.offer();
        if self.slots.able_count() > 0 || !self.running.is_empty() || self.is_offered {
            self.had_workers = now;
        } else if now - self.had_workers > WAIT_FOR_WORKERS {
            return Err(Ending::Failed(failure(format!(
                "the cluster has had no worker{} for {} s. Start one with `pelton worker`",
                if self.spec.needs_device { " with a device" } else { "" },
                WAIT_FOR_WORKERS.as_secs()
            ))));
        }
        Ok(())
    }

    /// Where the rows of each of a stage's tasks were last made.
    pub(super) fn rows_of(&self, stage: usize) -> Vec<Source> {
        let no_rows =
            Source { worker: String::new(), address: String::new(), run: Source::NO_ROWS };
        let made = self.graph.tasks(stage).iter().map(|task| self.attempts.get(&task.latest?));
        made.map(|attempt| attempt.map_or(&no_rows, |own| &own.source).clone()).collect()
    }

    fn open(&mut self, stage: usize, workers: &WorkerRegistry) {
        let (spec, tasks) = (&self.spec.stages[stage], self.stages[stage].plans.len());
        let adaptation = spec.adaptation.clone().or_else(|| {
            let freedom = spec.freedom.as_ref()?;
            let sizes = freedom.divided.iter().map(|&input| Some(&self.stages.get(input)?.sizes));
            Some(freedom.adapt(tasks, &sizes.collect::<Option<Vec<_>>>()?))
        });
        for id in (1..tasks).map(|task| (stage, task)) {
            if adaptation.as_ref().is_some_and(|own| own.leaves_idle(id.1))
                && !self.graph.task(id).has_rows
            {
                self.graph.succeed(id, Source::NO_ROWS);
            }
        }
        let inputs: InputSources =
            spec.earlier().map(|earlier| (earlier, self.rows_of(earlier))).collect();
        self.stages[stage].inputs = serde_json::to_vec(&inputs).unwrap_or_default().into();
        // Those that have a home come first, before others take its room.
        let mut order = Vec::from_iter(0..tasks);
        order.sort_by_cached_key(|&task| workers.home(spec.files[task]).is_none());
        order.into_iter().for_each(|task| self.graph.queue((stage, task)));
        self.spec.stages[stage].adaptation = adaptation;
    }

    /// The worker that keeps a task's input, or the largest part of it.
    fn near(&self, (stage, task): TaskId, workers: &WorkerRegistry) -> Option<WorkerKey> {
        let spec = &self.spec.stages[stage];
        let (stage, task) = match (&spec.near[task], &spec.adaptation) {
            (Some(Locality::Worker(worker)), _) => return workers.key(worker),
            (&Some(Locality::Task { stage, task }), _) => (stage, task),
            (None, &Some(Adaptation::Broadcast { stage })) => (stage, task),
            (None, Some(Adaptation::Merged(owned))) if owned[task].len() == owned.len() => {
                let made = spec.inputs.iter().flat_map(|&input| self.graph.tasks(input));
                let made = made.filter_map(|own| self.attempts.get(&own.latest?));
                return made.max_by_key(|own| own.report.counts.bytes).map(|own| own.worker);
            }
            _ => return None,
        };
        let latest = self.stages.get(stage).and_then(|_| self.graph.tasks(stage).get(task))?.latest;
        Some(self.attempts.get(&latest?)?.worker)
    }

    /// Gives `None` if the task waits.
    fn choose(
        &mut self,
        id: TaskId,
        least_busy: WorkerKey,
        workers: &mut WorkerRegistry,
        now: Instant,
    ) -> Option<WorkerKey> {
        let (files, near) = (&self.spec.stages[id.0].files, self.near(id, workers));
        // Past its share, a home would leave idle the workers that have joined since.
        let share = files.len().div_ceil(self.slots.able_count());
        let has_less =
            |home: &WorkerKey| self.stages[id.0].loads.get(home).is_none_or(|own| *own < share);
        let home = near.or(workers.home(files[id.1])).filter(|home| self.slots.is_able(*home));
        if let Some(home) = home.filter(has_less) {
            let has_device = workers.all.get(&home).is_some_and(|own| own.info.device.is_some());
            if self.slots.has_room(home) {
                return Some(home);
            } else if near.is_none() && has_device && self.waiting.add(id, home, now) {
                return None;
            }
        }
        workers.move_home(files[id.1], least_busy);
        Some(least_busy)
    }

    fn start(
        &mut self,
        id: TaskId,
        key: WorkerKey,
        job: u64,
        shared: &mut Resources,
        now: Instant,
    ) {
        let Some(worker) = shared.workers.all.get_mut(&key) else {
            return self.graph.give_back(id);
        };
        shared.latest_run += 1;
        let (run, spec, stage) =
            (shared.latest_run, &self.spec.stages[id.0], &mut self.stages[id.0]);
        let task = TaskSpec {
            run,
            index: id.1,
            subqueries: spec.subqueries.clone(),
            layout: spec.layout,
            reading: spec.adaptation.as_ref().and_then(|own| own.reading(id.1, stage.plans.len())),
            keys: spec.keys.clone(),
            settings: self.spec.settings.clone(),
            is_analyzed: self.spec.is_analyzed,
            is_from_anyone: shared.is_open,
        };
        shared.holdings.supply(&self.spec.artifacts, worker);
        if spec.earlier().next().is_some() {
            worker.stream.send_with(&ToWorker::Inputs, stage.inputs.clone());
        }
        worker.stream.send_with(&ToWorker::Run(task), stage.plans[id.1].clone());
        (worker.load, worker.latest_task) = (worker.load + 1, run);
        *stage.loads.entry(key).or_default() += 1;
        let attempt = TaskAttempt {
            task: id,
            worker: key,
            source: Source {
                worker: worker.info.id.clone(),
                address: worker.info.address.clone(),
                run,
            },
            state: AttemptState::Running,
            started: now,
            elapsed: Duration::ZERO,
            report: Report::default(),
            error: None,
        };
        self.attempts.insert(run, attempt);
        self.running.insert(run);
        self.slots.take(key);
        self.graph.start(id, run);
        shared.owners.insert(run, job);
        self.has_news = true;
    }

    /// Once half of a stage is done, each of its slow tasks also goes to an idle worker, oldest first.
    fn speculate(&mut self, job: u64, shared: &mut Resources, now: Instant) {
        if !self.spec.speculates || now - self.looked_for_stragglers < LOOK_FOR_STRAGGLERS {
            return;
        }
        self.looked_for_stragglers = now;
        let mut limits = HashMap::new();
        for run in self.running.clone() {
            let Some(idle) = self.slots.idle() else { return };
            let TaskAttempt { task: id, started, .. } = self.attempts[&run];
            let limit = limits.entry(id.0).or_insert_with(|| {
                let times = &mut self.stages[id.0].times;
                let middle = times.len() / 2;
                (self.graph.is_open(id.0) && times.len() >= self.graph.missing(id.0))
                    .then(|| times.select_nth_unstable(middle).1.mul_f64(SLOW_FACTOR) + SLOW_MARGIN)
            });
            if limit.is_some_and(|limit| now - started > limit)
                && self.graph.task(id).running.len() == 1
            {
                self.start(id, idle, job, shared, now);
            }
        }
    }

    /// The job runs on while its client fetches, so that rows lost meanwhile are made again.
    fn offer(&mut self) {
        let last = self.stages.len() - 1;
        if self.graph.missing(last) == 0 && !std::mem::replace(&mut self.is_offered, true) {
            let adaptations = self.spec.stages.iter().map(|stage| stage.adaptation.clone());
            self.client.send(&ToClient::Ready(self.rows_of(last), adaptations.collect()));
        }
    }
}
