//! Decodes and encodes columns on the session's threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSource;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use pelton_gpu::{Error, Query, Result};
use rayon::prelude::*;
use tokio::runtime::Handle;

use crate::transfer::{Encoder, HostColumn, Piece, unreadable};

/// Consecutive rows of some columns.
#[derive(Default)]
pub(super) struct Wave {
    pub rows: usize,
    columns: Vec<Vec<Piece>>,
}

impl Wave {
    fn append(&mut self, other: Self) {
        self.rows += other.rows;
        self.columns.resize_with(other.columns.len(), Vec::new);
        self.columns.iter_mut().zip(other.columns).for_each(|(to, pieces)| to.extend(pieces));
    }

    pub fn into_columns(self) -> Vec<HostColumn> {
        self.columns.into_par_iter().map(HostColumn::new).collect()
    }
}

/// Hands over the rows of all partitions of a scan in order, each time that they have come to
/// `wave_bytes`, while the next are being read. There is at least one wave. Blocks.
pub(super) fn read(
    scan: FileScanConfig,
    (context, runtime): (&Arc<TaskContext>, &Handle),
    query: &Query,
    wave_bytes: usize,
    consume: &mut dyn FnMut(Wave) -> Result<()>,
) -> Result<()> {
    let width = scan.projected_schema().map_err(unreadable)?.fields().len();
    let scan = Arc::new(scan);
    let tasks = stream::iter(0..scan.file_groups.len()).map(|part| {
        let work = read_part(scan.clone(), part, context.clone(), query.cancelled.clone());
        async move { SpawnedTask::spawn(work).await.map_err(unreadable)? }
    });
    // More tasks than threads, so that none is idle while a wave is taken.
    let mut parts = tasks.buffered(3 * context.session_config().target_partitions());
    let (mut wave, mut bytes) = (Wave::default(), 0);
    while let Some(part) = runtime.block_on(parts.try_next())? {
        if bytes >= wave_bytes && part.rows > 0 {
            consume(std::mem::take(&mut wave))?;
            bytes = 0;
        }
        bytes += part.columns.iter().flatten().map(Piece::bytes).sum::<usize>();
        wave.append(part);
    }
    wave.columns.resize_with(width, Vec::new);
    consume(wave)
}

async fn read_part(
    scan: Arc<FileScanConfig>,
    part: usize,
    context: Arc<TaskContext>,
    cancelled: Arc<AtomicBool>,
) -> Result<Wave> {
    let mut batches = scan.open(part, context).map_err(unreadable)?;
    let schema = batches.schema();
    let mut encoders: Vec<_> = schema.fields().iter().map(|_| Encoder::default()).collect();
    let mut rows = 0;
    while let Some(batch) = batches.try_next().await.map_err(unreadable)? {
        if cancelled.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        rows += batch.num_rows();
        encoders.iter_mut().zip(batch.columns()).try_for_each(|(to, array)| to.push(array))?;
    }
    Ok(Wave { rows, columns: encoders.into_iter().map(Encoder::finish).collect() })
}
