//! Looks after the file tables inside a finished plan.

use std::sync::Arc;
use std::time::Instant;

use datafusion::catalog::TableProvider;
use datafusion::common::DataFusionError;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use datafusion::physical_plan::execute_stream;
use futures::{FutureExt, TryStreamExt};
use itertools::Itertools;
use pelton_base::error::{Plain, catching};
use pelton_base::{Error, ErrorKind, Result};

use crate::binary::{WRONG_LENGTHS, damaged};
use crate::contents::Scanner;
use crate::format::Format;
use crate::logged::LoggedTable;
use crate::table::FileTable;

pub(crate) fn file_table(scan: &TableScan) -> Option<FileTable> {
    source_as_provider(&scan.source).ok()?.downcast_ref::<FileTable>().cloned()
}

/// Each scan of files, with the columns that it reads.
fn file_scans(plan: &LogicalPlan) -> Result<Vec<(FileTable, Option<Vec<usize>>)>> {
    let mut scans = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            scans.extend(file_table(scan).map(|table| (table, scan.projection.clone())));
        }
        Ok(TreeNodeRecursion::Continue)
    })
    .plain()?;
    Ok(scans)
}

pub(crate) fn logged_table(scan: &TableScan) -> Option<LoggedTable> {
    source_as_provider(&scan.source).ok()?.downcast_ref::<LoggedTable>().cloned()
}

/// Each scan of a table with a log.
pub(crate) fn logged_scans(plan: &LogicalPlan) -> Result<Vec<LoggedTable>> {
    let mut tables = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            tables.extend(logged_table(scan));
        }
        Ok(TreeNodeRecursion::Continue)
    })
    .plain()?;
    Ok(tables)
}

/// Whether a scan of files gives the same rows again at little cost, as long as its plan is refreshed
/// with this `since`. Text is listed again for its survey.
pub fn is_steady(scan: &TableScan, since: Instant) -> bool {
    file_table(scan).is_some_and(|own| own.listed > since && !own.snapshot.format.is_text())
        || logged_table(scan).is_some_and(|own| own.opened.is_none_or(|opened| opened > since))
}

/// One version of a table that lies in files.
pub enum StoredTable {
    Files(FileTable),
    Logged(LoggedTable),
}

impl StoredTable {
    pub fn is_same_version(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Files(own), Self::Files(other)) => own.is_same_version(other),
            (Self::Logged(own), Self::Logged(other)) => own.is_same_version(other),
            _ => false,
        }
    }

    /// Whether a plan over it can serve again. Otherwise each has text to survey, or a warning to give.
    pub fn is_settled(&self) -> bool {
        !matches!(self, Self::Files(own) if own.is_partial() || own.skipped_records().is_some())
    }

    /// Whether a scan chooses among its files by the literals of a filter, as it is planned.
    pub fn selects_by_literals(&self) -> bool {
        match self {
            Self::Files(own) => own.selects_by_literals(),
            Self::Logged(own) => own.selects_by_literals(),
        }
    }

    pub fn likely_rows(&self) -> usize {
        match self {
            Self::Files(own) => own.likely_rows(),
            Self::Logged(own) => own.likely_rows(),
        }
    }
}

/// The tables of a plan's scans, if all lie in files.
pub fn stored_tables(plan: &LogicalPlan) -> Option<Vec<StoredTable>> {
    let mut tables = Vec::new();
    let walk = plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            let logged = || logged_table(scan).map(StoredTable::Logged);
            tables.push(file_table(scan).map(StoredTable::Files).or_else(logged));
        }
        Ok(TreeNodeRecursion::Continue)
    });
    walk.ok().and(tables.into_iter().collect())
}

/// The warnings of the files that a plan reads, unless it reads none.
pub fn warnings_of(plan: &LogicalPlan) -> Result<Option<Vec<String>>> {
    let scans = file_scans(plan)?;
    let warnings = scans.iter().flat_map(|(table, _)| table.warnings()).unique();
    Ok((!scans.is_empty()).then(|| warnings.collect()))
}

/// Points the scans of an older plan at the files as they are now, or were at any time `since`.
pub async fn refresh_plan(
    plan: LogicalPlan,
    state: &SessionState,
    since: Instant,
) -> Result<LogicalPlan> {
    let plan = refresh_logs(plan, since).await?;
    let mut current: Vec<FileTable> = Vec::new();
    let same_source = |a: &FileTable, b: &FileTable| Arc::ptr_eq(&a.source, &b.source);
    let mut stale = false;
    for (table, _) in file_scans(&plan)? {
        if !current.iter().any(|now| same_source(now, &table)) {
            let is_fresh = table.listed > since;
            current.push(if is_fresh {
                table.clone()
            } else {
                table.source.open_to(table.snapshot.extent.clone(), state).await?
            });
        }
        stale |= !current.iter().any(|now| Arc::ptr_eq(&now.snapshot, &table.snapshot));
    }
    if !stale {
        return Ok(plan);
    }
    let refreshed = plan.transform_up_with_subqueries(|mut node| {
        if let LogicalPlan::TableScan(scan) = &mut node
            && let Some(old) = file_table(scan)
            && let Some(now) = current.iter().find(|now| same_source(now, &old))
        {
            point_at(scan, now).map_err(Error::into_engine)?;
        }
        Ok(Transformed::yes(node))
    });
    Ok(refreshed.plain()?.data)
}

/// All scans of one table get one version of it.
async fn refresh_logs(plan: LogicalPlan, since: Instant) -> Result<LogicalPlan> {
    let same_log = |a: &LoggedTable, b: &LoggedTable| {
        a.opened.and(b.opened).is_some() && a.contents().folder.is_same(&b.contents().folder)
    };
    let (mut current, mut is_stale) = (Vec::new(), false);
    for table in logged_scans(&plan)? {
        let Some(opened) = table.opened else { continue };
        if !current.iter().any(|now| same_log(now, &table)) {
            current.push(if opened > since { table.clone() } else { table.latest().await? });
        }
        is_stale |= !current.iter().any(|now| now.is_same_version(&table));
    }
    if !is_stale {
        return Ok(plan);
    }
    let refreshed = plan.transform_up_with_subqueries(|mut node| {
        if let LogicalPlan::TableScan(scan) = &mut node
            && let Some(old) = logged_table(scan)
            && let Some(now) = current.iter().find(|now| same_log(now, &old))
        {
            repoint(scan, Arc::new(now.clone()), &now.contents().folder.name)
                .map_err(Error::into_engine)?;
        }
        Ok(Transformed::yes(node))
    });
    Ok(refreshed.plain()?.data)
}

pub(crate) fn point_at(scan: &mut TableScan, table: &FileTable) -> Result<()> {
    repoint(scan, Arc::new(table.clone()), &table.source.name())
}

/// The scan keeps its columns, so the new files must still have them.
fn repoint(scan: &mut TableScan, table: Arc<dyn TableProvider>, name: &str) -> Result<()> {
    let schema = table.schema();
    let positions = scan.projected_schema.fields().iter().map(|old| {
        let found = schema.fields().find(old.name()).filter(|(_, new)| {
            new.data_type() == old.data_type() && (old.is_nullable() || !new.is_nullable())
        });
        found.map(|(position, _)| position).ok_or_else(|| {
            Error::input(format!(
                "the column '{}' of '{name}' has changed or gone since the DataFrame over it \
                 was made. Make that again",
                old.name()
            ))
        })
    });
    scan.projection = Some(positions.collect::<Result<_>>()?);
    scan.source = provider_as_source(table);
    Ok(())
}

/// Adds the file to an error from a decoder, which does not know it, by reading them one by one.
pub async fn name_unreadable_file(error: Error, plan: &LogicalPlan, state: &SessionState) -> Error {
    if error.kind() != ErrorKind::Input && !error.is_internal() {
        return error;
    }
    for (table, projection) in file_scans(plan).unwrap_or_default() {
        // Pelton's own readers name their file.
        for file in
            table.files().filter(|_| matches!(table.snapshot.scanner, Scanner::Parquet { .. }))
        {
            let read = async {
                let scan = table.scan_file(file, projection.clone(), state)?;
                let mut batches = execute_stream(scan, state.task_ctx())?;
                while batches.try_next().await?.is_some() {}
                Ok::<_, DataFusionError>(())
            };
            match catching(read.map(Plain::plain)).await {
                Err(cause) if cause.is_internal() => {
                    return damaged(&table.name_of(file), Format::Parquet, WRONG_LENGTHS);
                }
                Err(cause) => return Error::unreadable(table.name_of(file), cause),
                Ok(()) => {}
            }
        }
    }
    error
}
