//! Rows that have not been computed yet.

use std::ops::Range;

use crate::codegen::{Step, TILE_ROWS};
use crate::column::Batch;
use crate::value::{Cost, Value};

/// About as many rows and pairs as one launch should look at, so that cancelling is quick.
const WORK_PER_LAUNCH: u64 = 1 << 34;

/// A range of source rows, the steps that they go through, and the columns that come out.
#[derive(Clone)]
pub(super) struct Pipeline {
    pub rows: Range<usize>,
    pub steps: Vec<Step>,
    pub columns: Vec<Value>,
    /// The most rows that one source row can become.
    fan_out: u64,
    /// About how many pairs are tried for one source row.
    work: u64,
    /// The filters from this step on may be run in any order.
    reorderable_from: usize,
}

impl Pipeline {
    pub fn new(rows: usize, columns: Vec<Value>) -> Self {
        Self { rows: 0..rows, steps: Vec::new(), columns, fan_out: 1, work: 1, reorderable_from: 0 }
    }

    /// The rows of a batch.
    pub fn over(batch: &Batch) -> Self {
        Self::new(batch.rows, batch.columns.iter().map(Value::scan).collect())
    }

    /// Adds a filter, before those that cost more.
    pub fn filter(&mut self, condition: Value) {
        let is_costlier = |step: &Step| matches!(step, Step::Filter(f) if f.cost > condition.cost);
        let free = &self.steps[self.reorderable_from..];
        let at = self.reorderable_from + free.iter().position(is_costlier).unwrap_or(free.len());
        self.steps.insert(at, Step::Filter(condition));
    }

    /// Keeps the rows for which `value` is not null, and gives it as one that never is. Later
    /// filters stay behind this one, since they may rely on that.
    pub fn require(&mut self, value: &Value) -> Value {
        if value.nullable {
            self.push(Step::Filter(value.is_not_null()));
        }
        value.known()
    }

    pub fn effect(&mut self, effect: Value) {
        debug_assert!(effect.cost == Cost::Effect);
        self.push(Step::Effect(effect));
    }

    /// See [`Step::Expand`]. A row becomes at most `most` rows.
    pub fn expand(&mut self, variable: &Value, start: Value, next: Value, most: usize) {
        self.push(Step::Expand { variable: variable.clone(), start, next });
        self.fan_out = self.fan_out.saturating_mul(most.max(1) as u64);
    }

    /// Notes that each row is tried against about so many others.
    pub fn add_work(&mut self, pairs: usize) {
        self.work = self.work.saturating_mul(pairs.max(1) as u64);
    }

    fn push(&mut self, step: Step) {
        self.steps.push(step);
        self.reorderable_from = self.steps.len();
    }

    /// The most rows that can come out.
    pub fn max_rows(&self) -> u64 {
        self.fan_out.saturating_mul(self.rows.len() as u64)
    }

    /// The bytes that a row takes when it is stored.
    pub fn row_bytes(&self) -> usize {
        self.columns.iter().map(|value| value.encoding.width() + usize::from(value.nullable)).sum()
    }

    /// The source rows, cut into launches.
    pub fn launches(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        split(self.rows.clone(), ((WORK_PER_LAUNCH / self.work) as usize).max(TILE_ROWS))
    }
}

/// Cuts a range into pieces of at most `size`.
pub(super) fn split(rows: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(size).map(move |start| start..rows.end.min(start + size))
}
