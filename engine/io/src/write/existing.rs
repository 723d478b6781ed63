//! What a write learns, before it runs, of the table that is at its output already.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use pelton_base::Result;
use pelton_base::error::Plain;

use super::plan::{Write, unwritable};
use crate::commit::{Target, WriteMode};
use crate::listing::lakehouse_around;
use crate::{FileTable, stores};

/// The commit refuses a folder that holds such a table, but does not look above it.
pub(super) async fn refuse_lakehouse(name: &str, place: &stores::Place) -> Result<()> {
    let cause = match lakehouse_around(place).await {
        Ok(None) => return Ok(()),
        Ok(Some(format)) => {
            format!("it is in a table with a log ({format}), which plain files would corrupt")
        }
        Err(cause) => stores::cause_of(&cause),
    };
    Err(unwritable(name)(io::Error::other(cause)))
}

/// The folder's files, if the rows that replace them are computed from them.
pub(super) async fn files_at_stake(
    write: &Write,
    target: &Target,
    rows: &LogicalPlan,
    state: &SessionState,
) -> Result<Option<Arc<BTreeSet<String>>>> {
    let replaces = matches!(write.mode, WriteMode::Overwrite | WriteMode::OverwritePartitions);
    if !replaces || write.file_size.is_none() {
        return Ok(None);
    }
    for start in locations_read(rows)? {
        let place = stores::resolve(&start, state.runtime_env())?;
        if place.url == write.place.url
            && target.overlaps(&place.path).map_err(unwritable(&write.name))?
        {
            return Ok(Some(Arc::new(target.data_files().await.map_err(unwritable(&write.name))?)));
        }
    }
    Ok(None)
}

/// Each up to its first wildcard.
fn locations_read(plan: &LogicalPlan) -> Result<Vec<String>> {
    let mut starts = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Some(table) = source_as_provider(&scan.source)?.downcast_ref::<FileTable>()
        {
            starts.extend(table.source.locations.iter().filter_map(|location| location.start()));
        }
        Ok(TreeNodeRecursion::Continue)
    })
    .plain()?;
    Ok(starts)
}
