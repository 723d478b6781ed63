//! Writes one stream of rows into a folder on every core. It is cut into runs of neighbouring rows,
//! each of which becomes files of its own, so the files keep the order of the rows.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool};
use futures::{Stream, StreamExt, TryStreamExt};
use pelton_base::machine::budget_of;
use tokio::sync::mpsc;

use super::formats::joined;
use super::rows::bytes_of;
use super::task::{Task, Written};

/// The memory of a run's rows. Shorter runs would make small files.
const RUN_BYTES: std::ops::RangeInclusive<usize> = 64 << 20..=256 << 20;

/// The length of a run and how many are written at once, unless there is too little memory for three.
pub(super) fn plan_runs(context: &TaskContext) -> Option<(usize, usize)> {
    let (memory, threads) =
        (budget_of(context.memory_pool()) / 4, context.session_config().target_partitions());
    let bytes = (memory / threads).clamp(*RUN_BYTES.start(), *RUN_BYTES.end());
    Some((bytes, threads.min(memory / bytes))).filter(|(_, at_once)| *at_once > 2)
}

pub(super) async fn write_in_runs(
    batches: impl Stream<Item = Result<RecordBatch>>,
    (run_bytes, at_once): (usize, usize),
    pool: &Arc<dyn MemoryPool>,
    new_task: impl Fn() -> Result<Task>,
) -> Result<Vec<Written>> {
    let mut batches = Box::pin(batches.fuse());
    let memory = MemoryConsumer::new("WriteExec's runs").register(pool);
    let (mut running, mut written) = (VecDeque::new(), Vec::new());
    while let Some(first) = batches.try_next().await? {
        // If the sort below needs the memory, fewer runs wait for their cores.
        while let Some(oldest) = {
            let count = running.len();
            running.pop_front_if(|_| {
                count >= at_once || memory.try_resize((count + 1) * run_bytes).is_err()
            })
        } {
            written.extend(joined(oldest.await)?);
        }
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let mut task = new_task()?;
        running.push_back(SpawnedTask::spawn(async move {
            while let Some(batch) = receiver.recv().await {
                task.push(&batch).await?;
            }
            task.finish().await
        }));
        let (mut bytes, mut next) = (0, Some(first));
        while let Some(batch) = next.take() {
            bytes += bytes_of(&batch);
            if sender.send(batch).is_err() {
                // Its task has failed.
                return joined(running.pop_back().expect("it was just added").await);
            }
            if bytes < run_bytes {
                next = batches.try_next().await?;
            }
        }
    }
    drop(batches);
    for task in running {
        written.extend(joined(task.await)?);
    }
    Ok(written)
}
