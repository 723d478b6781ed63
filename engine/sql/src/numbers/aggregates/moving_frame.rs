//! Aggregates of floats in a moving window frame.
//!
//! Subtracting a value that leaves the frame cannot undo a NaN, an infinity or lost digits. So the
//! frame is a queue made of two stacks, and summaries are only ever merged.

use std::fmt::Debug;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Float64Type;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::Accumulator;

/// What an aggregate keeps of some rows. The default is that of none.
pub(super) trait Summary: Copy + Debug + Default + Send + Sync + 'static {
    /// Says which aggregate is wanted.
    type Question: Copy + Debug + Send + Sync;

    /// Those of each row that has no null argument.
    fn of_rows(arguments: &[ArrayRef]) -> impl Iterator<Item = Self>;

    fn merge(self, other: Self) -> Self;

    fn answer(self, question: Self::Question) -> Option<f64>;
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct FloatSum {
    count: f64,
    total: f64,
}

impl Summary for FloatSum {
    /// Whether it is the average.
    type Question = bool;

    fn of_rows(arguments: &[ArrayRef]) -> impl Iterator<Item = Self> {
        let values = arguments[0].as_primitive::<Float64Type>().iter().flatten();
        values.map(|total| Self { count: 1.0, total })
    }

    fn merge(self, other: Self) -> Self {
        Self { count: self.count + other.count, total: self.total + other.total }
    }

    fn answer(self, is_mean: bool) -> Option<f64> {
        (self.count > 0.0).then(|| if is_mean { self.total / self.count } else { self.total })
    }
}

#[derive(Debug)]
pub(super) struct MovingFrame<S: Summary> {
    question: S::Question,
    /// Running summaries of the older rows, newest first. The last is that of them all.
    older: Vec<S>,
    newer: Vec<S>,
    all_newer: S,
}

impl<S: Summary> MovingFrame<S> {
    pub fn new(question: S::Question) -> Self {
        Self { question, older: Vec::new(), newer: Vec::new(), all_newer: S::default() }
    }
}

impl<S: Summary> Accumulator for MovingFrame<S> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for row in S::of_rows(values) {
            self.newer.push(row);
            self.all_newer = self.all_newer.merge(row);
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in S::of_rows(values) {
            if self.older.is_empty() {
                let mut running = S::default();
                self.older.extend(self.newer.drain(..).rev().map(|row| {
                    running = running.merge(row);
                    running
                }));
                self.all_newer = S::default();
            }
            self.older.pop();
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let all = self.older.last().copied().unwrap_or_default().merge(self.all_newer);
        Ok(ScalarValue::Float64(all.answer(self.question)))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window frame has no partial state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window frame has no partial state")
    }

    fn size(&self) -> usize {
        size_of::<Self>() + (self.older.capacity() + self.newer.capacity()) * size_of::<S>()
    }
}
