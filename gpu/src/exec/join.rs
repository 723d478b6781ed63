//! Joins. The build side is stored in a table, and probing it becomes steps of the probe side's
//! pipelines.
//!
//! A build side that does not fit is taken in chunks, each of which meets the whole probe side.
//! Where a probe row's fate depends on all build rows, both sides are partitioned instead.

use super::join_table::{JoinTable, TABLE_BYTES_PER_ROW, Window};
use super::key_filter::KeyFilter;
use super::partition::{Outcome, Partition};
use super::row_buffer::RowBuffer;
use super::stream::filtered;
use super::work::{MOST_DEPTH, Work};
use super::{Consumer, Pipeline, Runner};
use crate::codegen::value::{Search, Value};
use crate::column::{Batch, Encoding};
use crate::error::{Error, Result};
use crate::ir::{Existence, Join, JoinKind};
use crate::runtime::Buffer;

/// Storing a probe row costs little beside trying so many candidates for it.
const WORTH_STORING: u64 = 256;
/// Each launch lasts at least as long as its longest walk along a chain.
const MANY_LAUNCHES: u64 = 4;

impl Join {
    pub(super) fn keeps_unmatched_probe_rows(&self) -> bool {
        use {Existence::*, JoinKind::*};
        matches!(self.kind, Pairs { keep_probe: true, .. } | Probe(Anti | Mark))
    }

    /// Whether a probe row can meet the build rows a part at a time.
    fn finds_matches_apart(&self) -> bool {
        !self.keeps_unmatched_probe_rows() && !matches!(self.kind, JoinKind::Probe(_))
    }

    /// Whether it looks beyond a probe row's first candidate.
    fn tries_all_candidates(&self) -> bool {
        self.residual.is_some() || matches!(self.kind, JoinKind::Pairs { .. })
    }

    fn keeps_unmatched_build_rows(&self) -> bool {
        use {Existence::*, JoinKind::*};
        matches!(self.kind, Pairs { keep_build: true, .. } | Build(Anti | Mark))
    }
}

/// The filters on a join's output, by where they can be applied.
#[derive(Default)]
struct Routes {
    build: Vec<KeyFilter>,
    probe: Vec<KeyFilter>,
    output: Vec<KeyFilter>,
}

impl Routes {
    fn new(join: &Join, filters: Vec<KeyFilter>) -> Self {
        let (build_width, probe_width) = (join.build.types.len(), join.probe.types.len());
        // The output columns of each side, unless the join pads that side with nulls.
        let (build, probe) = match join.kind {
            JoinKind::Pairs { keep_build, keep_probe } => (
                if keep_probe { 0..0 } else { 0..build_width },
                if keep_build { 0..0 } else { build_width..build_width + probe_width },
            ),
            JoinKind::Build(_) => (0..build_width, 0..0),
            JoinKind::Probe(_) => (0..0, 0..probe_width),
        };
        let mut routes = Self::default();
        for filter in filters {
            if build.contains(&filter.column) {
                routes.build.push(filter);
            } else if probe.contains(&filter.column) {
                let column = filter.column - probe.start;
                let partner = join.keys.iter().find(|(_, key)| *key == column);
                routes.build.extend(partner.map(|(key, _)| filter.on(*key)));
                routes.probe.push(filter.on(column));
            } else {
                routes.output.push(filter);
            }
        }
        routes
    }
}

impl Runner<'_> {
    pub fn join(&self, join: &Join, filters: Vec<KeyFilter>, consume: Consumer) -> Result<bool> {
        let Routes { build, probe, output } = Routes::new(join, filters);
        let consume = &mut filtered(output, consume);
        let build_keys: Vec<usize> = join.keys.iter().map(|(key, _)| *key).collect();
        let in_chunks = join.finds_matches_apart();
        self.in_partitions(!build_keys.is_empty(), &mut |partition| {
            let mut buffer = RowBuffer::new(self, &join.build.types, TABLE_BYTES_PER_ROW);
            let mut meet = |rows: Batch| self.join_batch(join, rows, &probe, partition, consume);
            let ended = self.stream(&join.build, build.clone(), &mut |mut rows| {
                self.restrict(&mut rows, &build_keys, partition)?;
                buffer.add(&rows, &mut |buffer| Ok(in_chunks && meet(buffer.take()?)?))
            })?;
            Ok(match (ended, in_chunks) {
                (true, _) => Outcome::Done(meet(buffer.take()?)?),
                (false, true) => Outcome::Done(false),
                (false, false) => Outcome::TooLarge,
            })
        })
    }

    /// Joins some build rows with the probe side.
    fn join_batch(
        &self,
        join: &Join,
        rows: Batch,
        inherited: &[KeyFilter],
        partition: Partition,
        consume: Consumer,
    ) -> Result<bool> {
        if rows.rows == 0 && !join.keeps_unmatched_probe_rows() {
            return Ok(true);
        }
        let table = JoinTable::build(self, join, rows)?;
        let own = if join.keeps_unmatched_probe_rows() { &[] } else { &table.filters[..] };
        // The build side has passed the inherited filters on its keys, so its own imply those.
        let is_implied = |filter: &&KeyFilter| {
            let partner = join.keys.iter().filter(|(_, key)| *key == filter.column);
            partner.count() == 1 && own.iter().any(|own| own.column == filter.column)
        };
        let filters = inherited.iter().filter(|f| !is_implied(f)).chain(own).cloned().collect();
        let marks_rows =
            matches!(join.kind, JoinKind::Build(_)) || join.keeps_unmatched_build_rows();
        let matched = marks_rows.then(|| self.zeros(table.batch.rows)).transpose()?;
        let prober =
            Prober { runner: self, join, table: &table, matched, window: table.all_rows() };
        let windows = match join.finds_matches_apart() && join.tries_all_candidates() {
            true => table.windows(),
            false => vec![table.all_rows()],
        };

        let probe_keys: Vec<usize> = join.keys.iter().map(|(_, key)| *key).collect();
        let mut padding: Vec<Value> = join.probe.types.iter().map(|&t| Value::null(t)).collect();
        let more = self.stream(&join.probe, filters, &mut |mut pipeline| {
            self.restrict(&mut pipeline, &probe_keys, partition)?;
            if join.keeps_unmatched_build_rows() {
                // With the same encodings as the matched rows, both can go into one table of groups.
                padding =
                    pipeline.columns.iter().map(|c| Value::null_of(c.encoding.clone())).collect();
            }
            prober.meet(pipeline, &windows, consume)
        })?;
        match prober.build_rows(padding)? {
            Some(pipeline) if more => consume(pipeline),
            _ => Ok(more),
        }
    }
}

#[derive(Clone)]
struct Prober<'a> {
    runner: &'a Runner<'a>,
    join: &'a Join,
    table: &'a JoinTable<'a>,
    /// A byte for each build row, if the join needs to know which have a match.
    matched: Option<Buffer>,
    window: Window,
}

fn keep_by(existence: Existence, has_match: Value, pipeline: &mut Pipeline) {
    match existence {
        Existence::Semi => pipeline.filter(has_match),
        Existence::Anti => pipeline.filter(has_match.not()),
        Existence::Mark => pipeline.columns.push(has_match),
    }
}

impl Prober<'_> {
    fn work(&self, window: &Window) -> Work {
        if self.join.tries_all_candidates() { self.table.work(window) } else { Work::ONE_STEP }
    }

    /// Joins some probe rows with each window of the table. The first window is the largest.
    fn meet(&self, rows: Pipeline, windows: &[Window], consume: Consumer) -> Result<bool> {
        let (runner, work) = (self.runner, self.work(&windows[0]));
        if work.depth > MOST_DEPTH {
            return Err(Error::Unsupported(
                "one row of a join has more candidates than a launch can try".into(),
            ));
        }
        // Launches are sized as if every earlier step did its worst. Once the rows are stored, only
        // those that exist count, and each has a work item of its own.
        let both = rows.work.around(work);
        let steps = both.steps.saturating_mul((rows.rows.len() * windows.len()) as u64);
        let is_long = work.steps >= WORTH_STORING
            && steps / runner.profile().steps_per_launch >= MANY_LAUNCHES;
        if both.depth > MOST_DEPTH || (is_long && !rows.steps.is_empty()) {
            return runner.collect(&rows, runner.rows_in_share(rows.row_bytes()), &mut |batch| {
                let mut stored = Pipeline::over(&batch);
                stored.spreads_rows = true;
                self.meet(stored, windows, consume)
            });
        }
        for window in windows {
            let mut pipeline = rows.clone();
            Self { window: window.clone(), ..self.clone() }.probe(&mut pipeline)?;
            match self.join.kind {
                JoinKind::Build(_) => runner.run_steps(&pipeline)?,
                _ => {
                    if !consume(pipeline)? {
                        return Ok(false);
                    }
                }
            }
        }
        Ok(true)
    }

    fn probe(&self, pipeline: &mut Pipeline) -> Result<()> {
        let table = self.table;
        let first = table.first(&table.probe_keys(&pipeline.columns)?, &self.window)?;
        pipeline.work = pipeline.work.around(self.work(&self.window));
        match self.join.kind {
            // Its key filter has done the work.
            JoinKind::Probe(Existence::Semi) if table.is_bitmap() => {}
            JoinKind::Probe(existence) => {
                let has_match = self.matching(&first, &pipeline.columns)?.is_not_null();
                keep_by(existence, has_match, pipeline);
            }
            JoinKind::Build(_) if self.join.residual.is_none() => self.mark(&first, pipeline),
            JoinKind::Build(_) => {
                let row = self.each_match(&first, pipeline)?;
                self.mark(&row, pipeline);
            }
            JoinKind::Pairs { keep_build, keep_probe } => {
                let row = match keep_probe {
                    true => self.each_match_or_null(&first, pipeline)?,
                    false => self.each_match(&first, pipeline)?,
                };
                self.mark(&row, pipeline);
                let pad = |column: &Value| {
                    if keep_build { column.with_null_flag() } else { column.clone() }
                };
                let mut columns = table.columns(&row);
                if !keep_probe {
                    self.spare_gathers(&mut columns, &pipeline.columns);
                }
                columns.extend(pipeline.columns.iter().map(pad));
                pipeline.columns = columns;
            }
        }
        Ok(())
    }

    /// A matched row's integer keys are those of the probe row, which are at hand.
    fn spare_gathers(&self, build: &mut [Value], probe: &[Value]) {
        for &(own, partner) in self.join.keys.iter().filter(|_| !self.join.nulls_match) {
            if let Encoding::Int(_) = build[own].encoding {
                let key = probe[partner].known().assume(build[own].encoding.clone());
                build[own] = if build[own].nullable { key.with_null_flag() } else { key };
            }
        }
    }

    fn mark(&self, row: &Value, pipeline: &mut Pipeline) {
        if let Some(matched) = &self.matched {
            pipeline.effect(row.set_flag(matched));
        }
    }

    fn residual(&self, row: &Value, probe: &[Value]) -> Result<Option<Value>> {
        let columns = [&self.table.columns(row), probe].concat();
        Ok(self.runner.bind_all(&self.join.residual, &columns, None)?.pop())
    }

    /// The first of the candidates from `start` on that meets the residual condition, or null.
    fn matching(&self, start: &Value, probe: &[Value]) -> Result<Value> {
        let variable = Value::variable(false);
        let Some(found) = self.residual(&variable, probe)? else { return Ok(start.clone()) };
        let next = match self.table.is_unique() {
            true => Value::null_of(variable.encoding.clone()),
            false => self.table.after(&variable, &self.window),
        };
        let result = variable.clone();
        Ok(Value::search(Search { variable, start: start.clone(), next, found, result }))
    }

    /// Repeats the row for each match, and gives that.
    fn each_match(&self, first: &Value, pipeline: &mut Pipeline) -> Result<Value> {
        let mut row = pipeline.require(first);
        if !self.table.is_unique() {
            let variable = Value::variable(false);
            pipeline.expand(
                &variable,
                row,
                self.table.after(&variable, &self.window),
                self.window.len(),
            );
            row = variable;
        }
        if let Some(condition) = self.residual(&row, &pipeline.columns)? {
            pipeline.filter(condition);
        }
        Ok(row)
    }

    /// The same, but a row with no match stays, with null.
    fn each_match_or_null(&self, first: &Value, pipeline: &mut Pipeline) -> Result<Value> {
        let first = self.matching(first, &pipeline.columns)?;
        if self.table.is_unique() {
            return Ok(first);
        }
        let variable = Value::variable(true);
        let next = self.matching(&self.table.after(&variable, &self.window), &pipeline.columns)?;
        pipeline.expand(&variable, first, next, self.window.len());
        Ok(variable)
    }

    /// The build rows that come out once the probe side has ended.
    fn build_rows(&self, padding: Vec<Value>) -> Result<Option<Pipeline>> {
        let Some(matched) = &self.matched else { return Ok(None) };
        let mut pipeline = Pipeline::over(&self.table.batch);
        // Without a residual condition, only the first row of a chain was marked.
        let marks_first =
            matches!(self.join.kind, JoinKind::Build(_)) && self.join.residual.is_none();
        let marked_row = match marks_first && !self.table.is_unique() {
            true => self.table.first(&self.table.build_keys(&pipeline.columns)?, &self.window)?,
            false => Value::row(),
        };
        let has_match = marked_row.has_flag(matched).or_zero();
        match self.join.kind {
            JoinKind::Build(existence) => keep_by(existence, has_match, &mut pipeline),
            _ => {
                pipeline.filter(has_match.not());
                pipeline.columns.extend(padding);
            }
        }
        Ok(Some(pipeline))
    }
}
