//! Drives the real dispatcher with made-up workers, clients and time, and with seeded faults.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use arrow_flight::FlightData;
use bytes::Bytes;
use futures::channel::{mpsc, oneshot};
use pelton_base::Error;
use pelton_base::jobs::StageStatus;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::dispatcher::{Dispatcher, Event};
use crate::net::Outgoing;
use crate::protocol::{
    AttemptId, Fault, FromClient, FromWorker, InputSources, JobSpec, Layout, LostRows, Report,
    Source, StageSpec, ToClient, ToWorker, WorkerInfo,
};

/// Those of each stage. Two read the second.
const INPUTS: [&[usize]; 4] = [&[], &[], &[0, 1], &[1, 2]];
const TICK: Duration = Duration::from_millis(100);
const JOBS_AT_ONCE: usize = 2;

type Inbox = mpsc::UnboundedReceiver<FlightData>;
/// A job, a stage and a task. It is all that a plan holds here.
type Work = (usize, usize, usize);

struct Worker {
    inbox: Inbox,
    slowness: u32,
    inputs: Option<Rc<InputSources>>,
}

struct Client {
    job: usize,
    key: u64,
    inbox: Inbox,
}

struct Cluster {
    dispatcher: Dispatcher,
    chance: StdRng,
    now: Instant,
    /// The tasks of each of a job's two scans, of their join, and of its last stage.
    shape: [usize; 4],
    workers: BTreeMap<String, Worker>,
    clients: Vec<Client>,
    running: HashMap<AttemptId, (String, Work, Option<Rc<InputSources>>)>,
    ends: BinaryHeap<Reverse<(Instant, AttemptId)>>,
    /// The rows that living workers have.
    rows: HashMap<AttemptId, (String, Work)>,
    /// Every attempt that has ever succeeded.
    made: HashMap<AttemptId, Work>,
    parsed: HashMap<(*const u8, usize), (Bytes, Rc<InputSources>)>,
    joined: usize,
    outcome: Outcome,
}

#[derive(Debug, Default)]
struct Outcome {
    succeeded: usize,
    attempts: usize,
    lost_workers: usize,
    failed_fetches: usize,
    stopped: usize,
    /// In the dispatcher.
    time: Duration,
}

impl Cluster {
    fn timed(&mut self, work: impl FnOnce(&mut Dispatcher, Instant)) {
        let start = Instant::now();
        work(&mut self.dispatcher, self.now);
        self.outcome.time += start.elapsed();
    }

    fn post(&mut self, event: Event) {
        self.timed(|dispatcher, now| dispatcher.handle(event, now));
    }

    fn join(&mut self) {
        self.joined += 1;
        let (id, (stream, inbox)) = (self.joined.to_string(), Outgoing::new());
        let slowness = if self.joined.is_multiple_of(50) { 10 } else { 1 };
        self.workers.insert(id.clone(), Worker { inbox, slowness, inputs: None });
        self.post(Event::Joined(
            WorkerInfo { address: id.clone(), id, threads: 1, device: None, cached: Vec::new() },
            stream,
        ));
    }

    fn kill_one(&mut self) {
        let id = self
            .workers
            .keys()
            .nth(self.chance.random_range(0..self.workers.len()))
            .unwrap()
            .clone();
        self.workers.remove(&id);
        self.rows.retain(|_, (worker, _)| *worker != id);
        self.running.retain(|_, (worker, ..)| *worker != id);
        self.outcome.lost_workers += 1;
        // In every other case, a task misses its rows before the scheduler misses the worker.
        if self.chance.random() {
            self.now += TICK;
            self.end_tasks();
        }
        self.post(Event::WorkerLeft(id, "killed".into()));
    }

    fn submit(&mut self, job: usize) {
        let stage = |(tasks, inputs): (usize, Vec<usize>)| StageSpec {
            files: (0..tasks as u64).map(|task| inputs.is_empty().then_some(task)).collect(),
            near: vec![None; tasks],
            shown: StageStatus::new(tasks, inputs.clone(), Vec::new()),
            inputs,
            subqueries: Vec::new(),
            layout: Layout::Hashed,
            keys: Default::default(),
            freedom: None,
            adaptation: None,
        };
        let stages = self.shape.into_iter().zip(INPUTS.map(Vec::from)).map(stage).collect();
        let spec = JobSpec { stages, is_repeatable: true, speculates: true, ..JobSpec::default() };
        let plans = (0..4).map(|stage| {
            (0..self.shape[stage])
                .map(|task| serde_json::to_vec(&(job, stage, task)).unwrap().into())
                .collect()
        });
        let (plans, (stream, inbox), (reply, mut key)) =
            (plans.collect(), Outgoing::new(), oneshot::channel());
        self.post(Event::Submitted(spec.into(), plans, stream, reply));
        self.clients.push(Client { job, key: key.try_recv().unwrap().unwrap(), inbox });
    }

    /// They must be the rows of exactly that stage's tasks, in order.
    fn check(&self, job: usize, stage: usize, sources: &[Source]) {
        let expected = (0..self.shape[stage]).map(|task| (job, stage, task));
        assert!(sources.iter().map(|source| self.made[&source.run]).eq(expected));
    }

    fn start_tasks(&mut self) {
        let mut workers = std::mem::take(&mut self.workers);
        for (id, worker) in &mut workers {
            while let Ok(frame) = worker.inbox.try_recv() {
                match serde_json::from_slice(&frame.app_metadata).unwrap() {
                    ToWorker::Inputs => worker.inputs = Some(self.read_inputs(frame.data_body)),
                    ToWorker::Run(task) => {
                        let (work, inputs): (Work, _) = (
                            serde_json::from_slice(&frame.data_body).unwrap(),
                            worker.inputs.take(),
                        );
                        let read = inputs
                            .iter()
                            .flat_map(|own| own.iter())
                            .map(|(_, all)| self.made[&all[0].run]);
                        assert!(read.eq(INPUTS[work.1].iter().map(|&stage| (work.0, stage, 0))));
                        let time = TICK * self.chance.random_range(8..12) * worker.slowness;
                        self.running.insert(task.run, (id.clone(), work, inputs));
                        self.ends.push(Reverse((self.now + time, task.run)));
                        self.outcome.attempts += 1;
                    }
                    ToWorker::Forget(runs) => {
                        for run in runs {
                            self.outcome.stopped +=
                                usize::from(self.running.remove(&run).is_some());
                            self.rows.remove(&run);
                        }
                    }
                    other => panic!("{other:?}"),
                }
            }
        }
        self.workers = workers;
    }

    fn read_inputs(&mut self, body: Bytes) -> Rc<InputSources> {
        let place = (body.as_ptr(), body.len());
        if !self.parsed.contains_key(&place) {
            let inputs: InputSources = serde_json::from_slice(&body).unwrap();
            inputs
                .iter()
                .for_each(|(stage, all)| self.check(self.made[&all[0].run].0, *stage, all));
            self.parsed.insert(place, (body, inputs.into()));
        }
        Rc::clone(&self.parsed[&place].1)
    }

    fn first_missing<'a>(&self, mut sources: impl Iterator<Item = &'a Source>) -> Option<LostRows> {
        let Source { worker, run, .. } =
            sources.find(|own| !self.rows.contains_key(&own.run))?.clone();
        Some(LostRows { worker, run, message: "gone".into() })
    }

    fn end_tasks(&mut self) {
        let mut missing = HashMap::new();
        while let Some(&Reverse((_, run))) =
            self.ends.peek().filter(|Reverse((end, _))| *end <= self.now)
        {
            self.ends.pop();
            let Some((worker, work, inputs)) = self.running.remove(&run) else { continue };
            let lost = inputs.and_then(|own| {
                let find =
                    || (self.first_missing(own.iter().flat_map(|(_, all)| all)), Rc::clone(&own));
                missing.entry(Rc::as_ptr(&own)).or_insert_with(find).0.clone()
            });
            self.outcome.failed_fetches += usize::from(lost.is_some());
            let outcome = match lost {
                Some(lost) => Err(Fault::Lost(lost)),
                None if self.chance.random_ratio(1, 500) => {
                    Err(Fault::Passing(Error::cluster("a store failed").into()))
                }
                None => {
                    self.rows.insert(run, (worker.clone(), work));
                    self.made.insert(run, work);
                    Ok(Report::default())
                }
            };
            self.post(Event::FromWorker(worker, FromWorker::Ended(run, outcome)));
        }
    }

    /// Says whether its job goes on.
    fn serve(&mut self, client: &mut Client) -> bool {
        while let Ok(frame) = client.inbox.try_recv() {
            if frame.app_metadata.starts_with(br#"{"Progress""#) {
                continue;
            }
            let answer = match serde_json::from_slice(&frame.app_metadata).unwrap() {
                ToClient::Ready(sources, _) => {
                    self.check(client.job, 3, &sources);
                    self.first_missing(sources.iter())
                        .map_or(FromClient::Done, |own| FromClient::Lost(own.run, own.message))
                }
                ToClient::Succeeded(status, _) => {
                    assert!(
                        status.stages.iter().all(|stage| stage.counted().count() == stage.tasks)
                    );
                    self.outcome.succeeded += 1;
                    return false;
                }
                other => panic!("{other:?}"),
            };
            self.post(Event::FromClient(client.key, answer));
        }
        true
    }
}

/// Runs ten jobs, and loses a worker for about every `tasks_per_loss` tasks that start.
fn simulate(seed: u64, workers: usize, tasks: usize, tasks_per_loss: usize) -> Outcome {
    const JOBS: usize = 10;
    let mut cluster = Cluster {
        dispatcher: Dispatcher::default(),
        chance: StdRng::seed_from_u64(seed),
        now: Instant::now(),
        shape: [50, 20, 20, 10].map(|percent| tasks / JOBS * percent / 100),
        workers: BTreeMap::new(),
        clients: Vec::new(),
        running: HashMap::new(),
        ends: BinaryHeap::new(),
        rows: HashMap::new(),
        made: HashMap::new(),
        parsed: HashMap::new(),
        joined: 0,
        outcome: Outcome::default(),
    };
    (0..workers).for_each(|_| cluster.join());
    let (mut jobs, mut next_loss, deadline) =
        (0..JOBS, tasks_per_loss, cluster.now + TICK * 20 * tasks as u32);
    while cluster.outcome.succeeded < JOBS {
        assert!(cluster.now < deadline, "the jobs have stalled: {:?}", cluster.outcome);
        if cluster.clients.len() < JOBS_AT_ONCE {
            jobs.next().inspect(|&job| cluster.submit(job));
        }
        if cluster.outcome.attempts > next_loss {
            next_loss += cluster.chance.random_range(1..2 * tasks_per_loss);
            cluster.kill_one();
            cluster.join();
        }
        cluster.now += TICK;
        cluster.end_tasks();
        cluster.timed(Dispatcher::dispatch);
        let mut clients = std::mem::take(&mut cluster.clients);
        clients.retain_mut(|client| cluster.serve(client));
        cluster.clients = clients;
        cluster.start_tasks();
    }
    assert!(
        cluster.rows.is_empty() && cluster.running.is_empty(),
        "workers were left with work or rows"
    );
    cluster.outcome
}

#[test]
fn every_job_ends_right_on_a_thousand_workers() {
    let outcome = simulate(0, 1000, 100_000, 4000);
    assert!(
        outcome.lost_workers > 10 && outcome.failed_fetches > 0 && outcome.stopped > 0,
        "{outcome:?}"
    );
    assert!(outcome.attempts < 150_000, "{outcome:?}");
}

#[test]
fn every_job_ends_right_where_each_loss_is_a_large_one() {
    for seed in 0..20 {
        let outcome = simulate(seed, 8, 1000, 200);
        assert!(outcome.lost_workers > 1, "{outcome:?}");
    }
}

#[test]
#[ignore = "a benchmark, which scripts/acceptance runs"]
fn the_cost_of_a_task() {
    let costs = [10, 100, 1000].map(|workers| {
        let Outcome { attempts, lost_workers, time, .. } = simulate(1, workers, 100_000, 20_000);
        let each = time / attempts as u32;
        println!("{workers} workers, {lost_workers} lost, {attempts} attempts: {each:?} each");
        each
    });
    assert!(costs[2] < costs[0] * 2);
}
