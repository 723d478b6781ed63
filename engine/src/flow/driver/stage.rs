//! Runs one stage, on this session's threads or on its cluster, and keeps its rows.

use std::sync::Arc;
use std::time::SystemTime;

use datafusion::common::DataFusionError;
use futures::{StreamExt, TryStreamExt, stream};
use pelton_base::error::Plain;
use pelton_base::jobs::{Attempt, AttemptState, StageStatus};
use pelton_base::{Error, Result};
use pelton_cluster::shuffle::run_and_keep;

use super::{Held, Stored, read};
use crate::cluster::Cluster;
use crate::flow::recipe::Recipe;
use crate::flow::task::{Site, Task};
use crate::flow::{Entry, FlowSource, Part, Raw, this_program};
use crate::monitor;
use crate::session::{Adjustments, Executable, Job, Plans};

pub(super) struct Stage {
    pub name: String,
    pub tasks: Vec<Task>,
}

impl Stage {
    pub async fn run(self, job: &Job) -> Result<Vec<Held>> {
        let entry = job.session.enter(&self.name, &job.state);
        let rows = match job.session.cluster_if_any() {
            Some(cluster) => self.run_on(cluster, job, entry.clone()).await,
            None => self.run_here(job, entry.as_deref()).await,
        };
        entry.inspect(|entry| entry.end(rows.as_ref().err()));
        rows
    }

    async fn run_on(
        self,
        cluster: &Cluster,
        job: &Job,
        entry: Option<Arc<monitor::Entry>>,
    ) -> Result<Vec<Held>> {
        let tasks = for_workers(job, cluster, self.tasks).await?;
        let sources = tasks.into_iter().map(|task| FlowSource::of_blocks(&self.name, task));
        let mut state = job.state.clone();
        entry.into_iter().for_each(|entry| state.config_mut().set_extension(entry));
        let rows = cluster.keep(&state, &self.name, sources.collect()).await?;
        Ok(rows.into_iter().map(Held::OnWorker).collect())
    }

    async fn run_here(self, job: &Job, entry: Option<&monitor::Entry>) -> Result<Vec<Held>> {
        let (site, pool) = (Site::of(&job.state.task_ctx()), job.session.buffer_pool(&job.state));
        let (tasks, operators) = (self.tasks.len(), vec![self.name]);
        let stage = StageStatus::new(tasks, Vec::new(), operators);
        entry.inspect(|entry| entry.update(|job| job.stages = vec![stage]));
        let run = move |(at, task): (usize, Task)| {
            let (kept, started) = (task.keep(site.clone(), Arc::clone(&pool)), SystemTime::now());
            async move {
                let kept = kept.await?;
                let (state, elapsed) =
                    (AttemptState::Succeeded, started.elapsed().unwrap_or_default());
                let mut attempt = Attempt::here(at, started).with_state(state, elapsed);
                attempt.bytes = kept.bytes();
                entry.inspect(|entry| entry.update(|job| job.stages[0].attempts.push(attempt)));
                Ok::<_, DataFusionError>((at, Held::Here(kept.into())))
            }
        };
        let running = stream::iter(self.tasks).enumerate().map(run);
        let ended = running.buffer_unordered(job.state.config().target_partitions());
        let mut rows: Vec<_> = ended.try_collect().await.plain()?;
        rows.sort_by_key(|(at, _)| *at);
        Ok(rows.into_iter().map(|(_, held)| held).collect())
    }
}

/// Sends the scheduler what the tasks need, and leaves nothing in them that only this process has.
pub(in crate::flow) async fn for_workers(
    job: &Job,
    cluster: &Cluster,
    mut tasks: Vec<Task>,
) -> Result<Vec<Task>> {
    for task in &mut tasks {
        if has_closure(&task.recipe) {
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

fn has_closure(recipe: &Recipe) -> bool {
    matches!(recipe, Recipe::Step { entry, inputs, .. }
        if matches!(entry, Entry::Closure(_)) || inputs.iter().any(has_closure))
}

/// Each part of a query's result, with the number of its chunks.
async fn keep_rows(job: &Job, executable: &Executable) -> Result<Vec<(usize, Held)>> {
    let Executable { physical, context, .. } = executable;
    if let Some(rows) = Cluster::keep_result(physical, context).await? {
        return Ok(rows.into_iter().map(|rows| (rows.chunks, Held::OnWorker(rows))).collect());
    }
    let pool = job.session.buffer_pool(&job.state);
    let kept = run_and_keep(physical, (None, None), pool, Arc::clone(context)).await.plain()?;
    Ok(vec![(kept.chunk_count(), Held::Here(kept.into()))])
}

/// Runs a query, and deals its batches out in their order.
pub(super) async fn run_query(job: &Job, plans: &Plans, shares: usize) -> Result<Vec<Stored>> {
    let mut executable = job.make_physical(plans, Adjustments::default()).await?;
    let rows = loop {
        match keep_rows(job, &executable).await {
            Err(error) if let Some(adjustments) = executable.adjustments_after(&error) => {
                executable = job.make_physical(plans, adjustments).await?;
            }
            kept => break kept?,
        }
    };
    let all: usize = rows.iter().map(|(chunks, _)| chunks).sum();
    let share = |share: usize| {
        let (mut start, mut end) = (share * all / shares, (share + 1) * all / shares);
        let pieces = rows.iter().filter_map(|&(chunks, ref held)| {
            let own = start.min(chunks)..end.min(chunks);
            (start, end) = (start.saturating_sub(chunks), end.saturating_sub(chunks));
            (!own.is_empty()).then(|| (held.clone(), own))
        });
        pieces.collect()
    };
    Ok((0..shares).map(share).collect())
}
