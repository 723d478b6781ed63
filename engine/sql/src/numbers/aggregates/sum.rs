//! Exact sums and averages of one group or window frame at a time.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, PrimitiveArray};
use arrow::datatypes::{ArrowPrimitiveType, Int64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Accumulator;

use super::total::{Addend, Summation, Total, Wide};

pub(super) struct PlainSum<T: Addend> {
    summation: Summation,
    total: Total<T>,
    carry: i64,
    /// After a merge, a sum only knows whether this is zero.
    count: i64,
}

impl<T: Addend> PlainSum<T> {
    pub fn new(summation: Summation) -> Self {
        Self { summation, total: Total::<T>::ZERO, carry: 0, count: 0 }
    }

    fn add(&mut self, values: impl Iterator<Item = Total<T>>) {
        let (mut total, mut carry) = (self.total, self.carry);
        values.for_each(|value| carry += total.add_carrying(value));
        (self.total, self.carry) = (total, carry);
    }
}

fn known(array: &ArrayRef) -> i64 {
    (array.len() - array.null_count()) as i64
}

impl<T: Addend> Accumulator for PlainSum<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.count += known(&values[0]);
        match values[0].as_primitive::<T>() {
            all if all.null_count() == 0 => self.add(all.values().iter().copied().map(T::widen)),
            some => self.add(some.iter().flatten().map(T::widen)),
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.count -= known(&values[0]);
        let leaving = values[0].as_primitive::<T>().iter().flatten();
        self.add(leaving.map(|value| T::widen(value).neg_wrapping()));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let total = (self.count > 0).then_some(self.total);
        let mut state = vec![ScalarValue::new_primitive::<T::State>(total, &T::State::DATA_TYPE)?];
        state.extend(self.summation.carries().then(|| self.carry.into()));
        state.extend(self.summation.mean.then(|| self.count.into()));
        Ok(state)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let sum =
            |array: &ArrayRef| array.as_primitive::<Int64Type>().iter().flatten().sum::<i64>();
        self.add(states[0].as_primitive::<T::State>().iter().flatten());
        if self.summation.carries() {
            self.carry += sum(&states[1]);
        }
        self.count +=
            if self.summation.mean { sum(&states[states.len() - 1]) } else { known(&states[0]) };
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let summation = &self.summation;
        if self.count == 0 {
            return ScalarValue::try_from(&summation.result);
        }
        let value = summation.finish::<T>(self.total, self.carry, self.count)?;
        ScalarValue::new_primitive::<T>(Some(value), &summation.result)
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

impl<T: Addend> fmt::Debug for PlainSum<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summation.fmt(f)
    }
}

pub(super) struct DistinctSum<T: Addend> {
    sum: PlainSum<T>,
    /// How often each value occurs, since a moving frame takes them out again.
    occurrences: HashMap<T::Native, u64>,
}

impl<T: Addend> DistinctSum<T> {
    pub fn new(summation: Summation) -> Self {
        Self { sum: PlainSum::new(summation), occurrences: HashMap::new() }
    }
}

impl<T: Addend> Accumulator for DistinctSum<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let first_time = |value: &T::Native| {
            *self.occurrences.entry(*value).and_modify(|times| *times += 1).or_insert(1) == 1
        };
        self.sum
            .add(values[0].as_primitive::<T>().iter().flatten().filter(first_time).map(T::widen));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<T>().iter().flatten() {
            if let Entry::Occupied(mut times) = self.occurrences.entry(value) {
                *times.get_mut() -= 1;
                if *times.get() == 0 {
                    times.remove();
                    self.sum.add([T::widen(value).neg_wrapping()].into_iter());
                }
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = PrimitiveArray::<T>::from_iter_values(self.occurrences.keys().copied())
            .with_data_type(self.sum.summation.input.clone());
        Ok(vec![SingleRowListArrayBuilder::new(Arc::new(values)).build_list_scalar()])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|list| self.update_batch(&[list]))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.sum.count = self.occurrences.len() as i64;
        self.sum.evaluate()
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.occurrences.capacity() * size_of::<(T::Native, u64)>()
    }
}

impl<T: Addend> fmt::Debug for DistinctSum<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sum.fmt(f)
    }
}
