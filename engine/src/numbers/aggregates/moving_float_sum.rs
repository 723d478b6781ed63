//! The sum or average of floats in a moving window frame.
//!
//! Subtracting a value that leaves the frame cannot undo a NaN, an infinity or lost digits. So the
//! frame is a queue made of two stacks, and values are only ever added.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Float64Type;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::Accumulator;

#[derive(Debug, Default)]
pub(super) struct MovingFloatSum {
    mean: bool,
    /// Running sums of the older values, newest first. The last is the sum of them all.
    older: Vec<f64>,
    newer: Vec<f64>,
    newer_sum: f64,
}

impl MovingFloatSum {
    pub fn new(mean: bool) -> Self {
        Self { mean, ..Self::default() }
    }
}

impl Accumulator for MovingFloatSum {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Float64Type>().iter().flatten() {
            self.newer.push(value);
            self.newer_sum += value;
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in values[0].null_count()..values[0].len() {
            if self.older.is_empty() {
                let mut sum = 0.0;
                self.older.extend(self.newer.drain(..).rev().map(|value| {
                    sum += value;
                    sum
                }));
                self.newer_sum = 0.0;
            }
            self.older.pop();
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let count = self.older.len() + self.newer.len();
        let sum = self.older.last().unwrap_or(&0.0) + self.newer_sum;
        let value = if self.mean { sum / count as f64 } else { sum };
        Ok(ScalarValue::Float64((count > 0).then_some(value)))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window frame has no partial state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window frame has no partial state")
    }

    fn size(&self) -> usize {
        size_of::<Self>() + (self.older.capacity() + self.newer.capacity()) * size_of::<f64>()
    }
}
