//! Rows that have not been computed yet.

use std::ops::Range;

use super::work::Work;
use crate::codegen::Step;
use crate::codegen::value::{Cost, Value};
use crate::column::Batch;

/// A range of source rows, the steps that they go through, and the columns that come out.
#[derive(Clone)]
pub(super) struct Pipeline {
    pub rows: Range<usize>,
    pub steps: Vec<Step>,
    pub columns: Vec<Value>,
    /// The most rows that one source row can become.
    fan_out: u64,
    pub work: Work,
    /// Whether each row should have a work item of its own, since some take far longer than others.
    pub spreads_rows: bool,
    /// The filters from this step on may be run in any order.
    reorderable_from: usize,
}

impl Pipeline {
    pub fn new(rows: usize, columns: Vec<Value>) -> Self {
        Self {
            rows: 0..rows,
            steps: Vec::new(),
            columns,
            fan_out: 1,
            work: Work::ONE_STEP,
            spreads_rows: false,
            reorderable_from: 0,
        }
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
}

/// Cuts a range into pieces of at most `size`.
pub(super) fn split(rows: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(size).map(move |start| start..rows.end.min(start + size))
}
