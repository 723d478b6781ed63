//! `approx_distinct` by a HyperLogLog sketch, with the estimator of Ertl's "New cardinality estimation
//! algorithms for HyperLogLog sketches". The GPU has the same hash and formula, and so the same answer.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, UInt64Array};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Decimal128Type, Field, FieldRef, Float64Type, Int64Type, UInt64Type,
};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature,
};

use super::rows::for_each_row;

/// The low bits of a hash choose a register, which keeps the most leading zeros of the rest, plus one.
const REGISTERS: usize = 1 << 14;
const GREATEST_RANK: u32 = 51;
/// A list of more registers takes more memory than all of them do.
const MOST_LISTED: usize = REGISTERS / 8;

/// Has the stock function's name and types.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct ApproxDistinct(pub Arc<AggregateUDF>);

impl ApproxDistinct {
    /// DataFusion counts the narrower types exactly.
    pub fn takes(input: &DataType) -> bool {
        let is_whole = input.is_integer() || input.is_temporal();
        input.is_string()
            || matches!(input, DataType::Decimal128(..) | DataType::Float32 | DataType::Float64)
            || (is_whole
                && !matches!(input, DataType::Interval(_))
                && input.primitive_width() >= Some(4))
    }
}

impl AggregateUDFImpl for ApproxDistinct {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::UInt64)
    }

    fn is_nullable(&self) -> bool {
        false
    }

    fn default_value(&self, _: &DataType) -> Result<ScalarValue> {
        Ok(0_u64.into())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        // The GPU knows this function by the name.
        Ok(vec![Arc::new(Field::new(format!("{}[sketch]", args.name), DataType::Binary, true))])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Sketch::default()))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Sketches::default()))
    }
}

fn mix(hash: u64, word: u64) -> u64 {
    let mixed = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    mixed ^ mixed >> 32
}

/// For each row its register, and in the low byte its rank.
fn entries(values: &ArrayRef) -> Result<Vec<u32>> {
    let entry = |word: u64| {
        let hash = mix(1, word);
        (hash as u32 % REGISTERS as u32) << 8 | (hash.leading_zeros() + 1).min(GREATEST_RANK)
    };
    let of_number = |number: i128| {
        entry(
            number as u64
                ^ mix(0, ((number >> 64) as i64).wrapping_sub(number as i64 >> 63) as u64),
        )
    };
    let of_text = |text: &str| {
        let words = text.as_bytes().chunks(8);
        let words = words.map(|own| own.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
        entry(words.fold(text.len() as u64, mix))
    };
    Ok(match values.data_type() {
        DataType::Decimal128(..) => values
            .as_primitive::<Decimal128Type>()
            .values()
            .iter()
            .map(|&own| of_number(own))
            .collect(),
        DataType::UInt64 => values
            .as_primitive::<UInt64Type>()
            .values()
            .iter()
            .map(|&own| of_number(own.into()))
            .collect(),
        own if own.is_floating() => {
            // All NaNs are one value, and so are both zeros.
            let rank = |own: &f64| match own.abs().to_bits() {
                _ if own.is_nan() => 0x7ff8 << 48,
                magnitude if *own < 0.0 => magnitude.wrapping_neg(),
                magnitude => magnitude,
            };
            let floats = cast(values, &DataType::Float64)?;
            floats.as_primitive::<Float64Type>().values().iter().map(rank).map(entry).collect()
        }
        own if own.is_string() => {
            let texts = cast(values, &DataType::Utf8View)?;
            texts.as_string_view().iter().map(|text| of_text(text.unwrap_or_default())).collect()
        }
        _ => {
            let numbers = cast(values, &DataType::Int64)?;
            numbers
                .as_primitive::<Int64Type>()
                .values()
                .iter()
                .map(|&own| entry(own as u64))
                .collect()
        }
    })
}

#[derive(Clone, Debug, Default)]
struct Sketch {
    /// Entries, until there are many.
    listed: Vec<u32>,
    ranks: Vec<u8>,
}

impl Sketch {
    #[inline]
    fn add(&mut self, entry: u32) {
        match self.ranks.get_mut(entry as usize >> 8) {
            Some(rank) => *rank = (*rank).max(entry as u8),
            None => self.list(entry),
        }
    }

    fn list(&mut self, entry: u32) {
        if self.listed.len() == self.listed.capacity() {
            self.tidy();
            self.listed.reserve(self.listed.len());
        }
        self.listed.push(entry);
        if self.listed.len() > MOST_LISTED {
            self.ranks = vec![0; REGISTERS];
            std::mem::take(&mut self.listed).into_iter().for_each(|entry| self.add(entry));
        }
    }

    /// Leaves one entry for each register.
    fn tidy(&mut self) {
        self.listed.sort_unstable_by(|a, b| b.cmp(a));
        self.listed.dedup_by_key(|entry| *entry >> 8);
    }

    /// The ranks if there are as many bytes as registers, and else the list.
    fn bytes(&self) -> Vec<u8> {
        let listed = self.listed.iter().flat_map(|entry| entry.to_le_bytes());
        listed.chain(self.ranks.iter().copied()).collect()
    }

    fn merge(&mut self, bytes: &[u8]) {
        match bytes.len() {
            REGISTERS => {
                (0..).zip(bytes).for_each(|(at, &rank)| self.add(at << 8 | u32::from(rank)))
            }
            _ => bytes.as_chunks().0.iter().for_each(|entry| self.add(u32::from_le_bytes(*entry))),
        }
    }

    fn estimate(&mut self) -> u64 {
        self.tidy();
        let ranks = self.listed.iter().map(|&entry| entry as u8).chain(self.ranks.iter().copied());
        let weights =
            ranks.filter(|&rank| rank > 0).map(|rank| 1 << (GREATEST_RANK - u32::from(rank)));
        let (used, weight) = weights.fold((0, 0_u128), |(used, sum), own| (used + 1, sum + own));
        let all = REGISTERS as f64;
        let mut power = (all - f64::from(used)) / all;
        let mut correction = power;
        // The series has converged by then, unless no register is used.
        for term in 0..20 {
            power *= power;
            correction += power * f64::from(1 << term);
        }
        let sum = weight as f64 / (1_u64 << GREATEST_RANK) as f64 + all * correction;
        (0.5 / std::f64::consts::LN_2 * all * all / sum).round() as u64
    }

    fn heap_bytes(&self) -> usize {
        self.listed.capacity() * size_of::<u32>() + self.ranks.capacity()
    }
}

impl Accumulator for Sketch {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let rows = entries(&values[0])?.into_iter().enumerate();
        rows.filter(|(row, _)| values[0].is_valid(*row)).for_each(|(_, entry)| self.add(entry));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::Binary(Some(self.bytes()))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_binary::<i32>().iter().flatten().for_each(|bytes| self.merge(bytes));
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.estimate().into())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.heap_bytes()
    }
}

#[derive(Default)]
struct Sketches {
    groups: Vec<Sketch>,
    heap_bytes: usize,
}

impl Sketches {
    #[inline]
    fn change(&mut self, group: usize, change: impl FnOnce(&mut Sketch)) {
        let sketch = &mut self.groups[group];
        self.heap_bytes -= sketch.heap_bytes();
        change(sketch);
        self.heap_bytes += sketch.heap_bytes();
    }

    fn take(&mut self, emit_to: EmitTo) -> Vec<Sketch> {
        let groups = emit_to.take_needed(&mut self.groups);
        self.heap_bytes -= groups.iter().map(Sketch::heap_bytes).sum::<usize>();
        groups
    }
}

impl GroupsAccumulator for Sketches {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.groups.resize(group_count, Sketch::default());
        let entries = entries(&values[0])?;
        for_each_row(values, groups, filter, |row, group| {
            self.change(group, |own| own.add(entries[row]))
        });
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.groups.resize(count, Sketch::default());
        let bytes = states[0].as_binary::<i32>();
        for_each_row(states, groups, None, |row, group| {
            self.change(group, |own| own.merge(bytes.value(row)))
        });
        Ok(())
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(BinaryArray::from_iter_values(
            self.take(emit_to).iter().map(Sketch::bytes),
        ))])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let (rows, mut each) = (Vec::from_iter(0..values[0].len()), Self::default());
        each.update_batch(values, &rows, filter, rows.len())?;
        each.state(EmitTo::All)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        Ok(Arc::new(UInt64Array::from_iter_values(
            self.take(emit_to).iter_mut().map(Sketch::estimate),
        )))
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<Sketch>() + self.heap_bytes
    }
}
