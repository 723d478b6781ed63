//! Gives the tasks that the graphs have ready to workers.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use pelton_base::jobs::AttemptState;
use pelton_base::retry::TASK_ATTEMPTS;

use super::{CLIENT, Dispatcher, Ending, failure};
use crate::protocol::{Report, Source, TaskSpec, ToClient, ToWorker, WorkerInfo};
use crate::scheduler::graph::{Graph, Ready};
use crate::scheduler::job::{ScheduledJob, TaskAttempt};

const WAIT_FOR_WORKERS: Duration = Duration::from_secs(30);
/// After several losses, a graph can be left with nothing to run.
const STALLED: Duration = Duration::from_secs(5);

impl Dispatcher {
    pub(super) async fn dispatch(&mut self) {
        let mut loads = HashMap::new();
        for run in self.jobs.values().flat_map(ScheduledJob::running) {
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
        job: &mut ScheduledJob,
        graph: &mut Graph,
        loads: &mut HashMap<String, usize>,
    ) -> Result<(), Ending> {
        for run in job.runs.values_mut() {
            if run.state == AttemptState::Running && !graph.awaits(run.slot) {
                run.end(AttemptState::Cancelled);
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
        job: &mut ScheduledJob,
        graph: &mut Graph,
        ready: Ready,
        loads: &mut HashMap<String, usize>,
    ) -> Result<(), Ending> {
        let Ready { stage, task, .. } = ready;
        let waited = job.waiting.entry((stage, task)).or_insert_with(Instant::now).elapsed();
        let chosen = self.workers.choose(job, (stage, task), waited, loads);
        chosen
            .as_ref()
            .inspect(|id| self.holdings.supply(&job.spec.artifacts, id, &mut self.workers));
        let Some(worker) = chosen.and_then(|id| self.workers.get(&id)) else { return Ok(()) };
        if !job.spec.is_repeatable && job.count((stage, task), AttemptState::Succeeded) > 0 {
            return Err(start_again());
        }
        // The task may be what kills its workers.
        if job.count((stage, task), AttemptState::Lost) >= TASK_ATTEMPTS {
            return Err(Ending::Failed(failure(format!(
                "{TASK_ATTEMPTS} workers were lost while they ran task {task} of stage {stage}. If they \
                 ran out of memory, start them with a lower --memory"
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
            TaskAttempt { stage, task, slot, source, state, started, elapsed, report, error: None },
        );
        job.tell_progress();
        Ok(())
    }

    /// The job runs on while its client fetches, so that rows lost meanwhile are made again.
    fn hand_over(job: &mut ScheduledJob, graph: &mut Graph, ready: Ready) -> Result<(), Ending> {
        let (slot, runs) = graph.start(ready, CLIENT).ok_or_else(start_again)?;
        let sources = job.sources(ready.stage - 1, &runs).ok_or_else(start_again)?;
        job.client.send(&ToClient::Ready(sources));
        job.fetching = Some((slot, runs));
        Ok(())
    }
}

fn start_again() -> Ending {
    Ending::Restart(failure("rows were lost with a worker, and the job must start again".into()))
}
