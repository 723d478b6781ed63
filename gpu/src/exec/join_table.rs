//! The build side of a join, and how a row finds the rows with its keys there.
//!
//! A slot holds a row plus one. Rows with equal keys share a slot and are chained through `next`.

use super::key_filter::KeyFilter;
use super::pipeline::split;
use super::work::Work;
use super::{Pipeline, Runner};
use crate::codegen;
use crate::codegen::value::{Search, Value, all_same, hash};
use crate::column::{Batch, Encoding};
use crate::error::Result;
use crate::ir::{Comparison, Join, JoinKind};
use crate::range::Range;
use crate::runtime::Buffer;

/// The most bytes of slots, chains and their counters for each row of a hash table.
pub(super) const TABLE_BYTES_PER_ROW: usize = 24;

/// A join without keys meets so many build rows at a time, which leaves a launch enough probe rows
/// to fill a device.
const WINDOW_ROWS: usize = 1 << 14;

/// The build rows that a probe may find. Only a join without keys takes fewer than all.
pub(super) type Window = std::ops::Range<usize>;

/// An open-addressing table of rows.
pub(super) struct HashSlots {
    pub buffer: Buffer,
    mask: Value,
}

impl HashSlots {
    pub fn new(runner: &Runner, rows: usize) -> Result<Self> {
        let slots = (2 * rows).next_power_of_two();
        Ok(Self { buffer: runner.zeros(slots * 4)?, mask: Value::argument(slots as i128 - 1) })
    }

    /// Walks from the slot of `keys` to the first for which `visit` gives true, and gives the value
    /// that came with it.
    pub fn search(
        &self,
        keys: &[Value],
        visit: impl FnOnce(&Value) -> Result<(Value, Value)>,
    ) -> Result<Value> {
        let variable = Value::variable(false);
        let start = hash(keys).first_slot(&self.mask);
        let next = variable.next_slot(&self.mask);
        let (found, result) = visit(&variable)?;
        Ok(Value::search(Search { variable, start, next, found, result }))
    }
}

enum Index {
    /// There are no keys, and every row is a candidate.
    Everything,
    /// The only key filter says whether a key occurs, and nothing more is asked.
    Bitmap,
    /// A slot for each integer of the key's range.
    Direct(Buffer, Range),
    Hashed(HashSlots),
}

pub(super) struct JoinTable<'a> {
    runner: &'a Runner<'a>,
    join: &'a Join,
    pub batch: Batch,
    index: Index,
    /// Present at least if two rows have the same keys.
    next: Option<Buffer>,
    /// No key has more rows than this.
    longest_chain: usize,
    /// For the probe side's key columns.
    pub filters: Vec<KeyFilter>,
}

/// Kernels for unique keys are other kernels. Where they would gain little, or where the keys may be
/// unique by mere chance, other parameters should not have to wait for a compiler.
fn always_chains(join: &Join, rows: u128, ranges: &[Option<Range>]) -> bool {
    match (join.kind, ranges) {
        (JoinKind::Pairs { .. }, [Some(range)]) => rows >= 256 && rows * rows < 8 * range.span(),
        (JoinKind::Pairs { .. }, _) => false,
        _ => join.residual.is_some(),
    }
}

impl<'a> JoinTable<'a> {
    pub fn build(runner: &'a Runner<'a>, join: &'a Join, batch: Batch) -> Result<Self> {
        let mut table = Self {
            runner,
            join,
            batch,
            index: Index::Everything,
            next: None,
            longest_chain: 1,
            filters: Vec::new(),
        };
        if join.keys.is_empty() {
            return Ok(table);
        }
        let (rows, share) = (table.batch.rows as u128, u128::from(runner.share()));
        let mut pipeline = Pipeline::over(&table.batch);
        let mut keys = table.build_keys(&pipeline.columns)?;
        let ranges: Vec<Option<Range>> = (keys.iter())
            .map(|key| {
                match key.encoding {
                    Encoding::Int(range) if range.span() < 1 << 31 => Some(range),
                    _ => None,
                }
                .filter(|_| !(join.nulls_match && key.nullable))
            })
            .collect();
        if !join.nulls_match {
            keys = keys.iter().map(|key| pipeline.require(key)).collect();
        }

        let only_existence =
            matches!(join.kind, JoinKind::Probe(_)) && keys.len() == 1 && join.residual.is_none();
        for ((key, range), &(_, column)) in keys.iter().zip(&ranges).zip(&join.keys) {
            let Some(range) = *range else { continue };
            let bits = range.span() + 1;
            let is_useful =
                only_existence || (2 * rows <= bits && !join.keeps_unmatched_probe_rows());
            if is_useful && bits <= (rows << 18).max(1 << 26).max(share / 16) && bits <= 2 * share {
                let density = rows as f64 / bits as f64;
                let bits = runner.zeros(bits.div_ceil(32) as usize * 4)?;
                let filter = KeyFilter { column, bits, range, density };
                pipeline.effect(filter.insert(key));
                table.filters.push(filter);
            }
        }
        if only_existence && !table.filters.is_empty() {
            table.index = Index::Bitmap;
            runner.run_steps(&pipeline)?;
            return Ok(table);
        }

        let next = runner.zeros(table.batch.rows * 4)?;
        // At most half as many keys as rows can be repeated.
        let bits = (table.batch.rows / 2).next_power_of_two().ilog2();
        let counters = runner.zeros(4 << bits)?;
        let chain = |slots: &Buffer, slot: &Value| slot.chain_row(slots, &next, &counters, bits);
        table.index = match ranges[..] {
            [Some(range)] if range.span() < (128 * rows).max(1 << 25).min(share / 4) => {
                let slots = runner.zeros((range.span() as usize + 1) * 4)?;
                pipeline.effect(chain(&slots, &keys[0].position_in(range)));
                Index::Direct(slots, range)
            }
            _ => {
                let slots = HashSlots::new(runner, table.batch.rows)?;
                let shared_slot = slots.search(&keys, |slot| {
                    let occupant = slot.claim_slot(&slots.buffer);
                    let is_first = occupant.compare(Comparison::Equal, &Value::row());
                    let found = is_first.or(&table.has_keys(&occupant, &keys)?);
                    Ok((found, slot.null_if(&is_first)))
                })?;
                pipeline.effect(chain(&slots.buffer, &shared_slot));
                Index::Hashed(slots)
            }
        };
        let repeats = runner.zeros(4)?;
        runner.run_kernel(codegen::each_row(&pipeline.steps)?, &pipeline, &repeats)?;
        let must_repeat = matches!(ranges[..], [Some(range)] if rows > range.span() + 1);
        let repeats = runner.read_or_guess(&repeats, vec![u32::from(must_repeat)])?[0] as usize;
        table.longest_chain = (repeats + 1).min(table.batch.rows);
        let is_chained = repeats != 0 || always_chains(join, rows, &ranges);
        table.next = is_chained.then_some(next);
        Ok(table)
    }

    /// The keys among the build side's columns, with texts in heaps.
    pub fn build_keys(&self, columns: &[Value]) -> Result<Vec<Value>> {
        self.join.keys.iter().map(|&(key, _)| self.runner.decoded(&columns[key])).collect()
    }

    /// The same for the probe side.
    pub fn probe_keys(&self, columns: &[Value]) -> Result<Vec<Value>> {
        self.join.keys.iter().map(|&(_, key)| self.runner.decoded(&columns[key])).collect()
    }

    /// The columns of a row, or nulls if that is null.
    pub fn columns(&self, row: &Value) -> Vec<Value> {
        self.batch.columns.iter().map(|column| Value::gather(column, row)).collect()
    }

    /// A null key matches none, because the table holds no such row unless nulls match.
    fn has_keys(&self, row: &Value, keys: &[Value]) -> Result<Value> {
        Ok(all_same(&self.build_keys(&self.columns(row))?, keys))
    }

    /// Whether the key filters alone decide if a row has a match.
    pub fn is_bitmap(&self) -> bool {
        matches!(self.index, Index::Bitmap)
    }

    /// Whether a row has at most one candidate.
    pub fn is_unique(&self) -> bool {
        match self.index {
            Index::Everything => self.batch.rows <= 1,
            _ => self.next.is_none(),
        }
    }

    pub fn all_rows(&self) -> Window {
        0..self.batch.rows
    }

    /// The windows that a probe row meets in turn, if its matches can be found apart.
    pub fn windows(&self) -> Vec<Window> {
        match self.index {
            Index::Everything if self.batch.rows > WINDOW_ROWS => {
                split(self.all_rows(), WINDOW_ROWS).collect()
            }
            _ => vec![self.all_rows()],
        }
    }

    /// What it takes to try all of a row's candidates.
    pub fn work(&self, window: &Window) -> Work {
        match self.index {
            Index::Everything => Work::scan(window.len()),
            _ => Work::chain(self.longest_chain),
        }
    }

    /// The first row with these keys, or null.
    pub fn first(&self, keys: &[Value], window: &Window) -> Result<Value> {
        Ok(match &self.index {
            Index::Everything if *window == self.all_rows() => {
                Self::row_if_within(&Value::constant(0), window)
            }
            Index::Everything => {
                let start = Value::position_argument(window.start);
                Self::row_if_within(&start, window)
            }
            Index::Bitmap => Value::constant(0).null_if(&self.filters[0].contains(&keys[0]).not()),
            Index::Direct(slots, range) => keys[0].position_in(*range).linked_row(slots),
            Index::Hashed(slots) => slots.search(keys, |slot| {
                let row = slot.linked_row(&slots.buffer);
                Ok((row.is_null().or(&self.has_keys(&row.known(), keys)?), row))
            })?,
        })
    }

    /// The next row with the keys of `row`, or null.
    pub fn after(&self, row: &Value, window: &Window) -> Value {
        match &self.next {
            Some(next) => row.linked_row(next),
            None => Self::row_if_within(&row.successor(), window),
        }
    }

    fn row_if_within(row: &Value, window: &Window) -> Value {
        row.null_if(&row.compare(Comparison::GreaterOrEqual, &Value::argument(window.end as i128)))
    }
}
