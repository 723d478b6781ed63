//! Exact sums of many groups at once.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, AsArray, BooleanArray, Int64Array, PrimitiveArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowPrimitiveType, Int64Type};
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::NullState;

use super::total::{Addend, Summation, Total, Wide};

pub(super) struct GroupedSum<T: Addend> {
    summation: Summation,
    totals: Vec<Total<T>>,
    /// Empty until a total wraps, which is rare.
    carries: Vec<i64>,
    seen: NullState,
}

impl<T: Addend> GroupedSum<T> {
    pub fn new(summation: Summation) -> Self {
        Self { summation, totals: Vec::new(), carries: Vec::new(), seen: NullState::new() }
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

    /// Removes the totals and carries of the groups that are emitted.
    fn take(&mut self, emit_to: EmitTo) -> (PrimitiveArray<T::State>, Vec<i64>) {
        let totals = emit_to.take_needed(&mut self.totals);
        let carries = self.carries.drain(..totals.len().min(self.carries.len())).collect();
        (PrimitiveArray::new(totals.into(), self.seen.build(emit_to)), carries)
    }

    fn state_of(&self, totals: PrimitiveArray<T::State>, mut carries: Vec<i64>) -> Vec<ArrayRef> {
        if !self.summation.carries() {
            return vec![Arc::new(totals)];
        }
        carries.resize(totals.len(), 0);
        vec![Arc::new(totals), Arc::new(Int64Array::from(carries))]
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
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.add(states[0].as_primitive::<T::State>(), groups, None, count, |total| total);
        if let Some(carries) = states.get(1) {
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
        Ok(self.state_of(totals, carries))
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
        Ok(self.state_of(PrimitiveArray::new(totals, NullBuffer::union_many(nulls)), Vec::new()))
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let (totals, carries) = self.take(emit_to);
        let result = &self.summation.result;
        let sums = totals.try_unary::<_, T, ()>(|total| T::narrow(total, result).ok_or(()));
        match sums {
            Ok(sums) if carries.iter().all(|&carry| carry == 0) => {
                Ok(Arc::new(sums.with_data_type(result.clone())))
            }
            _ => Err(self.summation.overflow()),
        }
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<Total<T>>()
            + self.carries.capacity() * size_of::<i64>()
            + self.seen.size()
    }
}
