//! `median` and `percentile_cont` of doubles.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, ListArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Schema};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, EmitTo, GroupsAccumulator,
    ReversedUDAF, Signature,
};

use super::rows::{counted, for_each_row};

/// Has the stock function's name and types.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Percentile {
    pub stock: Arc<AggregateUDF>,
    pub is_descending: bool,
}

impl Percentile {
    fn position(&self, args: &AccumulatorArgs) -> Result<Position> {
        let no_rows = RecordBatch::new_empty(Arc::new(Schema::empty()));
        let share = match args.exprs.get(1).map(|share| share.evaluate(&no_rows)) {
            None => 0.5,
            Some(Ok(ColumnarValue::Scalar(ScalarValue::Float64(Some(share @ 0.0..=1.0))))) => share,
            Some(_) => return plan_err!("a percentile must be a constant between 0 and 1"),
        };
        Ok(Position { share, is_descending: self.is_descending, is_distinct: args.is_distinct })
    }
}

impl AggregateUDFImpl for Percentile {
    fn name(&self) -> &str {
        self.stock.name()
    }

    fn signature(&self) -> &Signature {
        self.stock.signature()
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let values = DataType::new_list(DataType::Float64, true);
        // The GPU knows this function and its direction by the name.
        let direction = if self.is_descending { "descending" } else { "ascending" };
        Ok(vec![Arc::new(Field::new(format!("{}[{direction}]", args.name), values, true))])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Single {
            position: self.position(&args)?,
            values: VecDeque::new(),
            moves: false,
        }))
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Single {
            position: self.position(&args)?,
            values: VecDeque::new(),
            moves: true,
        }))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Grouped { position: self.position(&args)?, groups: Vec::new(), capacity: 0 }))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }
}

#[derive(Clone, Copy, Debug)]
struct Position {
    share: f64,
    is_descending: bool,
    is_distinct: bool,
}

impl Position {
    /// Reorders the values, which have one NaN and one zero.
    fn among(self, values: &mut [f64]) -> Option<f64> {
        if self.is_distinct {
            values.sort_unstable_by(f64::total_cmp);
            let mut distinct = values.to_vec();
            distinct.dedup_by_key(|value| value.to_bits());
            return Self { is_distinct: false, ..self }.among(&mut distinct);
        }
        let order =
            |a: &f64, b: &f64| if self.is_descending { b.total_cmp(a) } else { a.total_cmp(b) };
        let place = self.share * values.len().checked_sub(1)? as f64;
        let (_, &mut before, rest) = values.select_nth_unstable_by(place as usize, order);
        let fraction = place.fract();
        Some(match rest.iter().copied().min_by(order) {
            Some(after) if fraction == 0.5 => before.midpoint(after),
            Some(after) if fraction > 0.0 && (after - before).is_finite() => {
                before + (after - before) * fraction
            }
            Some(after) if fraction > 0.0 => before * (1.0 - fraction) + after * fraction,
            _ => before,
        })
    }
}

fn doubles(array: &ArrayRef) -> impl Iterator<Item = f64> {
    array.as_primitive::<Float64Type>().iter().flatten()
}

fn lists_of(groups: &[Vec<f64>]) -> ListArray {
    let item = Arc::new(Field::new_list_field(DataType::Float64, true));
    let offsets = OffsetBuffer::from_lengths(groups.iter().map(Vec::len));
    ListArray::new(item, offsets, Arc::new(Float64Array::from(groups.concat())), None)
}

#[derive(Debug)]
struct Single {
    position: Position,
    values: VecDeque<f64>,
    /// Whether this is a moving frame, whose values must stay in the order of their rows.
    moves: bool,
}

impl Accumulator for Single {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.values.extend(doubles(&values[0]));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        self.moves
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.values.drain(..values[0].len() - values[0].null_count());
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = Vec::from(std::mem::take(&mut self.values));
        Ok(vec![ScalarValue::List(Arc::new(lists_of(&[values])))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|list| self.update_batch(&[list]))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::Float64(match self.moves {
            true => self.position.among(self.values.clone().make_contiguous()),
            false => self.position.among(self.values.make_contiguous()),
        }))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.values.capacity() * size_of::<f64>()
    }
}

struct Grouped {
    position: Position,
    groups: Vec<Vec<f64>>,
    /// That of all groups together.
    capacity: usize,
}

impl Grouped {
    #[inline]
    fn add(&mut self, group: usize, values: &[f64]) {
        let known = &mut self.groups[group];
        let before = known.capacity();
        known.extend_from_slice(values);
        self.capacity += known.capacity() - before;
    }

    fn take(&mut self, emit_to: EmitTo) -> Vec<Vec<f64>> {
        let groups = emit_to.take_needed(&mut self.groups);
        self.capacity -= groups.iter().map(Vec::capacity).sum::<usize>();
        groups
    }
}

impl GroupsAccumulator for Grouped {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.groups.resize(group_count, Vec::new());
        let numbers = values[0].as_primitive::<Float64Type>().values();
        for_each_row(&values[..1], groups, filter, |row, group| self.add(group, &[numbers[row]]));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.groups.resize(count, Vec::new());
        let lists = states[0].as_list::<i32>();
        let (numbers, ends) = (lists.values().as_primitive::<Float64Type>(), lists.value_offsets());
        for_each_row(states, groups, None, |row, group| {
            self.add(group, &numbers.values()[ends[row] as usize..ends[row + 1] as usize]);
        });
        Ok(())
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(lists_of(&self.take(emit_to)))])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let item = Arc::new(Field::new_list_field(DataType::Float64, true));
        let offsets = OffsetBuffer::from_repeated_length(1, values[0].len());
        let nulls = counted(&values[..1], filter);
        Ok(vec![Arc::new(ListArray::new(item, offsets, Arc::clone(&values[0]), nulls))])
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let groups = self.take(emit_to).into_iter();
        Ok(Arc::new(Float64Array::from_iter(groups.map(|mut own| self.position.among(&mut own)))))
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<Vec<f64>>() + self.capacity * size_of::<f64>()
    }
}
