//! Finds out from an optimized plan which text it reads, so that only that is surveyed.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use pelton_base::error::Plain;
use pelton_base::{Error, Result};

use crate::refresh::{file_table, point_at};
use crate::text::Depth;
use crate::version::CHANGED;
use crate::{Extent, FileTable, Source};

/// First rows are surveyed on one thread.
const MOST_FIRST_ROWS: usize = 1_000_000;

/// What a statement allows beside leaving out the files that its filters refuse.
#[derive(Clone, Copy, Default)]
pub struct Shortcuts {
    /// To guess the types under a bare `LIMIT` from the first rows.
    pub guesses_from_first_rows: bool,
    /// To scan declared columns with no survey. Rows must then be held back until the plan has ended
    /// well. After any error, it must run again without this.
    pub skips_checks: bool,
}

/// For each table that has been surveyed only in part, what a plan reads of it.
#[derive(Default)]
pub struct Needs(Vec<(FileTable, Extent)>);

impl Needs {
    pub fn of(optimized: &LogicalPlan, shortcuts: Shortcuts) -> Result<Self> {
        let (mut scans, mut may_end_early) = (Vec::new(), false);
        let visit = |node: &LogicalPlan| {
            match node {
                LogicalPlan::TableScan(scan) => scans.extend(
                    file_table(scan)
                        .filter(FileTable::is_partial)
                        .map(|table| (table, scan.clone())),
                ),
                LogicalPlan::Limit(limit) => may_end_early |= !is_sorted(&limit.input),
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        };
        optimized.apply_with_subqueries(visit).plain()?;
        let mut needs = Self::default();
        for (table, scan) in scans {
            // Only the end of one part of a file shows that the next began at a record.
            let rest = if table.is_declared() && shortcuts.skips_checks && !may_end_early {
                Depth::Unchecked
            } else {
                Depth::Whole
            };
            let own = extent_of(
                &table,
                scan,
                rest,
                table.is_declared() || shortcuts.guesses_from_first_rows,
            );
            match needs.0.iter_mut().find(|(other, _)| Arc::ptr_eq(&other.source, &table.source)) {
                Some((_, extent)) => *extent = extent.clone().union(own, rest),
                None => needs.0.push((table, own)),
            }
        }
        Ok(needs)
    }

    pub fn extent(&self, source: &Arc<Source>) -> Extent {
        let found = self.0.iter().find(|(table, _)| Arc::ptr_eq(&table.source, source));
        found.map_or(Extent::WHOLE, |(_, extent)| extent.clone())
    }
}

fn is_sorted(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_sorted(&projection.input),
        other => matches!(other, LogicalPlan::Sort(_)),
    }
}

fn extent_of(table: &FileTable, scan: TableScan, rest: Depth, heeds_limit: bool) -> Extent {
    let (of_folders, others): (Vec<_>, Vec<_>) =
        scan.filters.into_iter().partition(|filter| table.selects_partitions(filter));
    let rows =
        scan.fetch.filter(|rows| heeds_limit && others.is_empty() && *rows <= MOST_FIRST_ROWS);
    Extent::of_scan(unnormalize_cols(of_folders), rows.map_or(rest, Depth::FirstRows))
}

/// Points each scan of an optimized plan at a table that has its rows. Also says whether any are unchecked.
pub async fn survey_what_is_read(
    plan: LogicalPlan,
    skips_checks: bool,
    state: &SessionState,
) -> Result<(LogicalPlan, bool)> {
    let mut tables = Vec::new();
    for (planned, mut extent) in
        Needs::of(&plan, Shortcuts { guesses_from_first_rows: true, skips_checks })?.0
    {
        // Fewer rows could have other types than those that the plan was made for.
        if !planned.is_declared() {
            extent = planned.snapshot.extent.clone().union(extent, Depth::Whole);
        }
        let table = match extent == planned.snapshot.extent {
            true => planned.clone(),
            false => planned.source.open_to(extent, state).await?,
        };
        if table.snapshot.schema.table_partition_cols()
            != planned.snapshot.schema.table_partition_cols()
        {
            return Err(Error::unreadable(table.source.name(), CHANGED));
        }
        tables.push(FileTable { is_sufficient: true, ..table });
    }
    if tables.is_empty() {
        return Ok((plan, false));
    }
    let pointed = plan.transform_up_with_subqueries(|mut node| {
        if let LogicalPlan::TableScan(scan) = &mut node
            && let Some(old) = file_table(scan).filter(FileTable::is_partial)
            && let Some(now) = tables.iter().find(|now| Arc::ptr_eq(&now.source, &old.source))
        {
            point_at(scan, now).map_err(Error::into_engine)?;
        }
        Ok(Transformed::yes(node))
    });
    let is_unchecked = |table: &FileTable| {
        table.snapshot.extent.depth == Depth::Unchecked && !table.snapshot.has_whole_files
    };
    Ok((pointed.plain()?.data, tables.iter().any(is_unchecked)))
}
