//! Keeps a query's result as the rows of a boundary.

use std::sync::Arc;

use pelton_base::Result;
use pelton_base::error::Plain;
use pelton_cluster::shuffle::run_and_keep;

use super::{Held, Stored};
use crate::session::{Adjustments, Executable, Job, Plans};

/// Runs a query, and deals its batches out in their order.
pub(super) async fn run(job: &Job, plans: &Plans, shares: usize) -> Result<Vec<Stored>> {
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

/// Each part of a query's result, with the number of its chunks.
async fn keep_rows(job: &Job, executable: &Executable) -> Result<Vec<(usize, Held)>> {
    let Executable { physical, context, .. } = executable;
    if let Some(cluster) = job.session.cluster_if_any()
        && let Some(rows) = cluster.keep_result(physical, context).await?
    {
        return Ok(rows.into_iter().map(|rows| (rows.chunks, Held::OnWorker(rows))).collect());
    }
    let pool = job.session.buffer_pool(&job.state);
    let kept = run_and_keep(physical, (None, None), Ok, pool, Arc::clone(context)).await.plain()?;
    Ok(vec![(kept.chunk_count(), Held::Here(kept.into()))])
}
