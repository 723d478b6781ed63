//! What a write learns, before it runs, of the table that is at its output already.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

use super::commit::{Target, WriteMode};
use super::formats::Kind;
use super::plan::{Write, unwritable};
use crate::Result;
use crate::error::Plain;
use crate::io::listing::lakehouse_around;
use crate::io::schema::common;
use crate::io::{Declaration, FileTable, Source, stores};

/// The commit refuses a folder that holds such a table, but does not look above it.
pub(super) async fn refuse_lakehouse(name: &str, place: &stores::Place) -> Result<()> {
    let cause = match lakehouse_around(place).await {
        Ok(None) => return Ok(()),
        Ok(Some(format)) => format!("{format} tables are not supported"),
        Err(cause) => stores::cause_of(&cause),
    };
    Err(unwritable(name)(io::Error::other(cause)))
}

/// Files whose types conflict would make the whole folder unreadable. One old file stands for all.
pub(super) async fn check_types(
    write: &Write,
    target: &Target,
    new: &Schema,
    state: &SessionState,
) -> Result<()> {
    let keeps_files = matches!(write.mode, WriteMode::Append | WriteMode::OverwritePartitions);
    // An `INSERT` has the table's types, and text has none.
    if !keeps_files
        || write.statement != "COPY"
        || !matches!(write.kind, Kind::Parquet | Kind::Arrow)
    {
        return Ok(());
    }
    let files = target.data_files().await.map_err(unwritable(&write.name))?;
    let Some(last) = files.last() else { return Ok(()) };
    let start = if write.place.local_path().is_some() { "/" } else { write.place.url.as_str() };
    let path = format!("{start}{}/{last}", write.place.path);
    // It may be on the move, or in another format, which the commit will refuse.
    let opened = async { Source::new(&[path], Declaration::default())?.open(state).await };
    let Ok(old) = opened.await.map(|table| table.schema()) else { return Ok(()) };
    for field in new.fields() {
        if let Some((_, other)) = old.fields().find(field.name())
            && common(other.data_type(), field.data_type()).is_none()
        {
            return Err(unwritable(&write.name)(io::Error::other(format!(
                "the column '{}' is {} in '{last}', but would be {} in new files. Cast it",
                field.name(),
                other.data_type(),
                field.data_type()
            ))));
        }
    }
    Ok(())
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
