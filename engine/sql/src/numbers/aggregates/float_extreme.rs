//! The least or greatest float of many groups, where NaN is greater than any number.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowNativeTypeOp, AsArray, BooleanArray, PrimitiveArray};
use arrow::compute::{not, nullif, prep_null_mask_filter};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float16Type, Float32Type, Float64Type};
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::NullState;

/// Its input must be canonical floats.
pub(super) fn accumulator(float: &DataType, greatest: bool) -> Box<dyn GroupsAccumulator> {
    match float {
        DataType::Float16 => FloatExtreme::<Float16Type>::boxed(greatest),
        DataType::Float32 => FloatExtreme::<Float32Type>::boxed(greatest),
        _ => FloatExtreme::<Float64Type>::boxed(greatest),
    }
}

struct FloatExtreme<T: ArrowPrimitiveType> {
    better: Ordering,
    start: T::Native,
    best: Vec<T::Native>,
    seen: NullState,
}

impl<T: ArrowPrimitiveType + Send> FloatExtreme<T> {
    fn boxed(greatest: bool) -> Box<dyn GroupsAccumulator> {
        let (better, start) = match greatest {
            true => (Ordering::Greater, T::Native::MIN_TOTAL_ORDER),
            false => (Ordering::Less, T::Native::MAX_TOTAL_ORDER),
        };
        Box::new(Self { better, start, best: Vec::new(), seen: NullState::new() })
    }
}

impl<T: ArrowPrimitiveType + Send> GroupsAccumulator for FloatExtreme<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.best.resize(group_count, self.start);
        let values = values[0].as_primitive::<T>();
        self.seen.accumulate(groups, values, filter, group_count, |group, value| {
            if value.compare(self.best[group]) == self.better {
                self.best[group] = value;
            }
        });
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.update_batch(states, groups, None, count)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let Some(filter) = filter else { return Ok(values.to_vec()) };
        let rejected = match arrow::array::Array::nulls(filter) {
            Some(_) => not(&prep_null_mask_filter(filter))?,
            None => not(filter)?,
        };
        Ok(vec![nullif(&values[0], &rejected)?])
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let best = emit_to.take_needed(&mut self.best);
        Ok(Arc::new(PrimitiveArray::<T>::new(best.into(), self.seen.build(emit_to))))
    }

    fn size(&self) -> usize {
        self.best.capacity() * size_of::<T::Native>() + self.seen.size()
    }
}
