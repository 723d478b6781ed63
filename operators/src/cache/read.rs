//! Decodes and encodes columns on the session's threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSource;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use pelton_gpu::{Error, Query, Result};
use rayon::prelude::*;
use tokio::runtime::Handle;

use crate::transfer::{Encoder, HostColumn, Piece};

fn unreadable(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Input(Box::new(cause))
}

/// The rows of all partitions of a scan, in their order, and how many they are. Blocks.
pub(super) fn read(
    scan: FileScanConfig,
    context: &Arc<TaskContext>,
    runtime: &Handle,
    query: &Query,
) -> Result<(usize, Vec<Arc<HostColumn>>)> {
    let (scan, start) = (Arc::new(scan), Instant::now());
    let width = scan.projected_schema().map_err(unreadable)?.fields().len();
    let tasks = stream::iter(0..scan.file_groups.len()).map(|part| {
        let work = read_part(scan.clone(), part, context.clone(), query.cancelled.clone());
        async move { SpawnedTask::spawn(work).await.map_err(unreadable)?.map(|read| (part, read)) }
    });
    // More tasks than threads, since each waits for its bytes now and then.
    let at_once = 2 * context.session_config().target_partitions();
    let mut parts: Vec<_> = runtime.block_on(tasks.buffer_unordered(at_once).try_collect())?;
    parts.sort_by_key(|(part, _)| *part);

    let mut columns: Vec<Vec<Piece>> = (0..width).map(|_| Vec::new()).collect();
    let mut rows = 0;
    for (_, (part_rows, pieces)) in parts {
        rows += part_rows;
        columns.iter_mut().zip(pieces).for_each(|(column, pieces)| column.extend(pieces));
    }
    let columns = columns.into_par_iter().map(|pieces| Arc::new(HostColumn::new(pieces))).collect();
    tracing::debug!("{width} columns of {rows} rows were read in {:.1?}", start.elapsed());
    query.counters.load_nanos.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
    Ok((rows, columns))
}

async fn read_part(
    scan: Arc<FileScanConfig>,
    part: usize,
    context: Arc<TaskContext>,
    cancelled: Arc<AtomicBool>,
) -> Result<(usize, Vec<Vec<Piece>>)> {
    let mut batches = scan.open(part, context).map_err(unreadable)?;
    let mut encoders: Vec<_> =
        batches.schema().fields().iter().map(|_| Encoder::default()).collect();
    let mut rows = 0;
    while let Some(batch) = batches.try_next().await.map_err(unreadable)? {
        if cancelled.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        rows += batch.num_rows();
        encoders.iter_mut().zip(batch.columns()).try_for_each(|(to, array)| to.push(array))?;
    }
    Ok((rows, encoders.into_iter().map(Encoder::finish).collect()))
}
