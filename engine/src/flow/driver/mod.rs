//! Turns the rows that a result lacks into jobs.
//!
//! Within a job, a cluster's scheduler decides what runs when and what runs again. The driver only
//! knows which rows earlier jobs have left, and forgets those that a worker has lost.

mod bind;
mod query;
mod running;
mod stages;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use pelton_base::{Error, Result};
use pelton_cluster::shuffle::TaskOutput;
use pelton_io::write::PartsWrite;

use self::bind::{Binder, Need, Planned};
pub(super) use self::running::for_workers;
use super::lineage::{Claim, Kind, Making, Node};
use super::{Flow, Read};
use crate::cluster::Retained;
use crate::session::Job;
use crate::task;
use crate::task::{Environment, Fault, Output, Part, Task};

/// More than so many are never made unless they are asked for.
const MAX_PARALLELISM: usize = 1000;

/// The rows of one task.
#[derive(Clone)]
pub(crate) enum Held {
    Here(Arc<TaskOutput>),
    OnWorker(Retained),
}

/// The chunks that stand in one task's place.
pub(super) type Stored = Vec<(Held, Range<usize>)>;

impl Held {
    fn part(&self, bucket: usize, chunks: Range<usize>) -> Part {
        match self {
            Self::Here(kept) => Part::Here(Arc::clone(kept), bucket, chunks),
            Self::OnWorker(rows) => Part::OnWorker(rows.source.clone(), bucket, chunks),
        }
    }

    fn is_lost(&self) -> bool {
        matches!(self, Self::OnWorker(rows) if rows.is_lost())
    }
}

/// How many tasks can run at once.
pub(crate) async fn parallelism(job: &Job) -> Result<usize> {
    let threads = match job.session.cluster_if_any() {
        Some(cluster) => cluster.threads(&job.state).await?,
        None => job.state.config().target_partitions(),
    };
    Ok(threads.min(MAX_PARALLELISM))
}

/// The bytes of some partitions of a flow of [`Block`](crate::steps::Block)s.
pub(crate) async fn collect(
    job: &Job,
    flow: &Flow,
    partitions: Range<usize>,
) -> Result<Vec<Bytes>> {
    fetch(job, &flow.keep(Read::Own), partitions).await
}

/// Writes each partition of a flow of blocks as a file, and commits them.
pub(crate) async fn write_parts(job: &Job, flow: &Flow, write: PartsWrite) -> Result<()> {
    let written = flow.end(Output::File(write.files.clone()), Read::Own);
    write.commit(fetch(job, &written, 0..flow.partitions())).await
}

async fn fetch(job: &Job, kept: &Flow, partitions: Range<usize>) -> Result<Vec<Bytes>> {
    let mut retries = job.session.retries();
    loop {
        let fetching = async {
            let tasks = bind(job, kept, partitions.clone()).await?;
            let parts = tasks.iter().flat_map(|task| task.inputs.concat()).collect();
            read(job, parts).await
        };
        match fetching.await {
            Err(_) if retries.has_new_loss() => {}
            outcome => return outcome,
        }
    }
}

async fn read(job: &Job, parts: Vec<Part>) -> Result<Vec<Bytes>> {
    let (mut environment, cluster) =
        (Environment::of(&job.state.task_ctx()), job.session.cluster_if_any());
    environment.fetcher = cluster.map(|cluster| cluster.fetcher());
    task::read(parts, environment).try_collect().await.map_err(|fault| match fault {
        Fault::Failed(error) => error,
        Fault::Lost(lost) => {
            cluster.inspect(|cluster| cluster.losses().note(&lost.worker));
            Error::cluster(lost.message)
        }
    })
}

/// The tasks of a flow's last stage, once all the rows that they read are there.
pub(super) async fn bind(job: &Job, flow: &Flow, partitions: Range<usize>) -> Result<Vec<Task>> {
    if job.session.has_had_losses() {
        forget_lost(&flow.node);
    }
    loop {
        let bound = Binder::new(Output::Buckets(1), flow.attempts, Planned::new())
            .bind(&flow.node, partitions.clone());
        match bound {
            Ok(tasks) => return Ok(tasks),
            Err(needs) => make(job, needs).await?,
        }
    }
}

/// A loop with a stack of its own, since a lineage can be as long as a program likes.
async fn make(job: &Job, needs: Vec<Need>) -> Result<()> {
    let mut stack = needs;
    while let Some(need) = stack.last() {
        let claim = Arc::clone(&need.claim);
        let tasks = claim.missing(&need.tasks);
        if tasks.is_empty() {
            stack.pop();
        } else if let Making::Query(plans) = &claim.boundary.making {
            let _turn = claim.turn.lock().await;
            if !claim.missing(&tasks).is_empty() {
                let shares = query::run(job, plans, claim.boundary.tasks).await?;
                *claim.stored.lock() = shares.into_iter().map(Some).collect();
            }
        } else {
            match stages::plan(Need { claim, tasks }) {
                Ok(stages) => running::run(job, stages).await?,
                Err(earlier) => stack.extend(earlier),
            }
        }
    }
    Ok(())
}

impl Claim {
    fn missing(&self, tasks: &[usize]) -> Vec<usize> {
        let stored = self.stored.lock();
        tasks.iter().copied().filter(|&task| stored[task].is_none()).collect()
    }

    fn store(&self, tasks: &[usize], rows: Vec<Held>) {
        let mut stored = self.stored.lock();
        for (&task, rows) in tasks.iter().zip(rows) {
            stored[task] = Some(vec![(rows, 0..usize::MAX)]);
        }
        if stored.iter().all(Option::is_some) {
            self.inputs.lock().clear();
        }
    }
}

/// Rows that could be others when they are made again must not be mixed with the old ones. So if
/// any of that kind are lost, all go.
fn forget_lost(last: &Node) {
    let (mut pending, mut seen, mut claims) = (vec![last], HashSet::new(), Vec::new());
    while let Some(node) = pending.pop() {
        match &node.kind {
            _ if !seen.insert(std::ptr::from_ref(node)) => {}
            Kind::Source(_) => {}
            Kind::Step(step) => pending.extend(step.inputs.iter().map(Arc::as_ref)),
            Kind::Read(boundary, _) => {
                claims.extend(boundary.claimed());
                if let Making::Tasks { last, .. } = &boundary.making {
                    pending.push(last);
                }
            }
        }
    }
    let mut must_start_over = false;
    for claim in &claims {
        for stored in claim.stored.lock().iter_mut() {
            let lost = stored.take_if(|pieces| pieces.iter().any(|(held, _)| held.is_lost()));
            must_start_over |= lost.is_some() && !claim.boundary.is_repeatable;
        }
    }
    for claim in claims.iter().filter(|claim| must_start_over && !claim.boundary.is_repeatable) {
        claim.stored.lock().fill(None);
    }
}
