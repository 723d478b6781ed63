//! Exact sums and averages of many groups at once.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, AsArray, BooleanArray, Int64Array, PrimitiveArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowPrimitiveType, Int64Type};
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::NullState;

use super::rows::for_each_row;
use super::total::{Addend, Summation, Total, Wide};

pub(super) struct GroupedSum<T: Addend> {
    summation: Summation,
    totals: Vec<Total<T>>,
    /// Empty until a total wraps, which is rare.
    carries: Vec<i64>,
    /// Empty unless this is an average.
    counts: Vec<i64>,
    seen: NullState,
}

impl<T: Addend> GroupedSum<T> {
    pub fn new(summation: Summation) -> Self {
        Self {
            summation,
            totals: Vec::new(),
            carries: Vec::new(),
            counts: Vec::new(),
            seen: NullState::new(),
        }
    }

    fn add<V: ArrowPrimitiveType + Send>(
        &mut self,
        values: &PrimitiveArray<V>,
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
        widen: impl Fn(V::Native) -> Total<T> + Send + Sync,
    ) {
        self.totals.resize(group_count, Total::<T>::ZERO);
        let (totals, carries) = (self.totals.as_mut_slice(), &mut self.carries);
        self.seen.accumulate(groups, values, filter, group_count, |group, value| {
            let carry = totals[group].add_carrying(widen(value));
            if carry != 0 {
                add_carry(carries, group, carry);
            }
        });
    }

    fn take_counts(&mut self, emit_to: EmitTo) -> Vec<i64> {
        if self.summation.mean { emit_to.take_needed(&mut self.counts) } else { Vec::new() }
    }

    /// Removes the totals and carries of the groups that are emitted.
    fn take(&mut self, emit_to: EmitTo) -> (PrimitiveArray<T::State>, Vec<i64>) {
        let totals = emit_to.take_needed(&mut self.totals);
        let carries = self.carries.drain(..totals.len().min(self.carries.len())).collect();
        (PrimitiveArray::new(totals.into(), self.seen.build(emit_to)), carries)
    }

    fn state_of(
        &self,
        totals: PrimitiveArray<T::State>,
        mut carries: Vec<i64>,
        counts: Vec<i64>,
    ) -> Vec<ArrayRef> {
        let groups = totals.len();
        let mut state: Vec<ArrayRef> = vec![Arc::new(totals)];
        if self.summation.carries() {
            carries.resize(groups, 0);
            state.push(Arc::new(Int64Array::from(carries)));
        }
        if self.summation.mean {
            state.push(Arc::new(Int64Array::from(counts)));
        }
        state
    }
}

#[cold]
fn add_carry(carries: &mut Vec<i64>, group: usize, carry: i64) {
    carries.resize(carries.len().max(group + 1), 0);
    carries[group] += carry;
}

impl<T: Addend> GroupsAccumulator for GroupedSum<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.add(values[0].as_primitive::<T>(), groups, filter, group_count, T::widen);
        if self.summation.mean {
            self.counts.resize(group_count, 0);
            for_each_row(values, groups, filter, |_, group| self.counts[group] += 1);
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.add(states[0].as_primitive::<T::State>(), groups, None, count, |total| total);
        if self.summation.mean {
            self.counts.resize(count, 0);
            let counts = states[states.len() - 1].as_primitive::<Int64Type>();
            groups
                .iter()
                .zip(counts)
                .for_each(|(&group, own)| self.counts[group] += own.unwrap_or(0));
        }
        if let Some(carries) = states.get(1).filter(|_| self.summation.carries()) {
            for (&group, &carry) in groups.iter().zip(carries.as_primitive::<Int64Type>().values())
            {
                if carry != 0 {
                    add_carry(&mut self.carries, group, carry);
                }
            }
        }
        Ok(())
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let (totals, carries) = self.take(emit_to);
        let counts = self.take_counts(emit_to);
        Ok(self.state_of(totals, carries, counts))
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let (_, totals, nulls) =
            values[0].as_primitive::<T>().unary::<_, T::State>(T::widen).into_parts();
        let passing = filter.map(|filter| NullBuffer::new(filter.values().clone()));
        let nulls = [nulls.as_ref(), passing.as_ref(), filter.and_then(Array::nulls)];
        let totals = PrimitiveArray::new(totals, NullBuffer::union_many(nulls));
        let rows = if self.summation.mean { totals.len() } else { 0 };
        let counts = (0..rows).map(|row| totals.is_valid(row).into()).collect();
        Ok(self.state_of(totals, Vec::new(), counts))
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let (totals, carries) = self.take(emit_to);
        let counts = self.take_counts(emit_to);
        let values = totals.values().iter().enumerate().map(|(group, &total)| {
            let [carry, count] =
                [&carries, &counts].map(|own| own.get(group).copied().unwrap_or(0));
            match totals.is_valid(group) {
                true => self.summation.finish::<T>(total, carry, count),
                false => Ok(T::Native::default()),
            }
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        let values = PrimitiveArray::<T>::new(values.into(), totals.nulls().cloned());
        Ok(Arc::new(values.with_data_type(self.summation.result.clone())))
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<Total<T>>()
            + (self.carries.capacity() + self.counts.capacity()) * size_of::<i64>()
            + self.seen.size()
    }
}
