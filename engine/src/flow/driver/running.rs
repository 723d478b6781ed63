//! Runs one job, on this session's threads or on its cluster, and keeps the rows of its stages.

use std::sync::Arc;
use std::time::SystemTime;

use datafusion::common::DataFusionError;
use futures::{StreamExt, TryStreamExt, stream};
use pelton_base::error::Plain;
use pelton_base::jobs::{Attempt, AttemptState, StageStatus};
use pelton_base::{Error, Result};

use super::stages::Stage;
use super::{Held, read};
use crate::cluster::{Cluster, FlowJob};
use crate::monitor::Entry;
use crate::session::Job;
use crate::steps::{Raw, this_program};
use crate::task::{Environment, FlowSource, Part, Task};

/// It does nothing if another action has meanwhile made some of the rows.
pub(super) async fn run(job: &Job, stages: Vec<Stage>) -> Result<()> {
    let mut locks = Vec::from_iter(stages.iter().map(|stage| Arc::clone(&stage.need.claim.turn)));
    // Every action takes them in the same order.
    locks.sort_by_key(Arc::as_ptr);
    let _turns: Vec<_> = stream::iter(locks).then(|lock| lock.lock_owned()).collect().await;
    if stages.iter().any(|Stage { need, .. }| need.claim.missing(&need.tasks) != need.tasks) {
        return Ok(());
    }
    let name = stages.iter().map(|stage| stage.name.clone()).rfind(|name| !name.is_empty());
    let name = name.unwrap_or_default();
    let entry = job.enter(&name);
    let ended = match job.session.cluster_if_any() {
        Some(cluster) => run_on(cluster, job, name, stages, entry.clone()).await,
        None => run_here(job, stages, entry.as_deref()).await,
    };
    if let Some(entry) = entry {
        entry.end(ended.as_ref().err()).await;
    }
    ended
}

async fn run_on(
    cluster: &dyn Cluster,
    job: &Job,
    name: String,
    stages: Vec<Stage>,
    entry: Option<Arc<Entry>>,
) -> Result<()> {
    // No task of the job reads the last stage's rows.
    let is_repeatable =
        stages.iter().rev().skip(1).all(|read| read.need.claim.boundary.is_repeatable);
    let (mut submitted, mut needs) =
        (FlowJob { name, stages: Vec::new(), is_repeatable }, Vec::new());
    for Stage { name, tasks, inputs, need } in stages {
        let tasks = for_workers(job, cluster, tasks).await?;
        let sources = tasks.into_iter().map(|task| FlowSource::of_blocks(&name, task));
        submitted.stages.push((sources.collect(), inputs));
        needs.push(need);
    }
    let mut state = job.state.clone();
    entry.into_iter().for_each(|entry| state.config_mut().set_extension(entry));
    for (need, rows) in needs.into_iter().zip(cluster.keep(&state, submitted).await?) {
        need.claim.store(&need.tasks, rows.into_iter().map(Held::OnWorker).collect());
    }
    Ok(())
}

/// One stage after the other, since each can use every thread.
async fn run_here(job: &Job, stages: Vec<Stage>, entry: Option<&Entry>) -> Result<()> {
    let status = |stage: &Stage| {
        StageStatus::new(stage.tasks.len(), stage.inputs.clone(), vec![stage.name.clone()])
    };
    entry.inspect(|entry| entry.update(|job| job.stages = stages.iter().map(status).collect()));
    let mut outputs: Vec<Vec<Held>> = Vec::new();
    for (number, Stage { tasks, inputs, need, .. }) in stages.into_iter().enumerate() {
        let find = |stage: usize, task: usize, bucket| {
            Some(outputs.get(stage)?.get(task)?.part(bucket, 0..usize::MAX))
        };
        let tasks = tasks.into_iter().map(|task| task.with_inputs(find)).collect();
        inputs.iter().for_each(|&input| outputs[input].clear());
        let rows = run_stage(job, tasks, entry.map(|entry| (entry, number))).await?;
        need.claim.store(&need.tasks, rows.clone());
        outputs.push(rows);
    }
    Ok(())
}

async fn run_stage(
    job: &Job,
    tasks: Vec<Task>,
    shown: Option<(&Entry, usize)>,
) -> Result<Vec<Held>> {
    let environment = Environment::of(&job.state.task_ctx());
    let pool = job.session.buffer_pool(&job.state);
    let run = move |(at, task): (usize, Task)| {
        let (kept, started) =
            (task.keep(environment.clone(), Arc::clone(&pool)), SystemTime::now());
        async move {
            let kept = kept.await?;
            let (state, elapsed) = (AttemptState::Succeeded, started.elapsed().unwrap_or_default());
            let mut attempt = Attempt::here(at, started).with_state(state, elapsed);
            (attempt.rows, attempt.bytes) = (kept.rows, kept.bytes());
            if let Some((entry, stage)) = shown {
                entry.update(|job| job.stages[stage].attempts.push(attempt));
            }
            Ok::<_, DataFusionError>((at, Held::Here(kept.into())))
        }
    };
    let running = stream::iter(tasks).enumerate().map(run);
    let ended = running.buffer_unordered(job.state.config().target_partitions());
    let mut rows: Vec<_> = ended.try_collect().await.plain()?;
    rows.sort_by_key(|(at, _)| *at);
    Ok(rows.into_iter().map(|(_, held)| held).collect())
}

/// Sends the scheduler what the tasks need, and leaves nothing in them that only this process has.
pub(in crate::flow) async fn for_workers(
    job: &Job,
    cluster: &dyn Cluster,
    mut tasks: Vec<Task>,
) -> Result<Vec<Task>> {
    for task in &mut tasks {
        if task.recipe.has_closure() {
            let program = this_program()?;
            task.program = Some(program.hash.clone());
            task.artifacts.push(program);
        }
        for artifact in &task.artifacts {
            cluster.send(artifact).await?;
        }
        let mut inputs = vec![Vec::new(); task.inputs.len()];
        for (parts, sendable) in task.inputs.iter().zip(&mut inputs) {
            for part in parts {
                match part {
                    Part::Here(..) => {
                        let blocks = read(job, vec![part.clone()]).await?;
                        sendable.extend(blocks.into_iter().map(Raw).map(Part::Block));
                    }
                    Part::File(split) if !split.is_shared() => {
                        return Err(Error::unreadable(&split.name, "workers cannot reach it"));
                    }
                    _ => sendable.push(part.clone()),
                }
            }
        }
        task.inputs = inputs.into();
    }
    Ok(tasks)
}
