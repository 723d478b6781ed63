//! The aggregates that follow from [`Moments`].

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature,
};

use super::moments::{Formula, Moments};
use super::moving_frame::{MovingFrame, Summary};
use super::rows::for_each_row;

/// Has the stock function's name and types.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Statistic {
    pub formula: Formula,
    pub stock: Arc<AggregateUDF>,
}

impl Statistic {
    fn formula_for(&self, args: &AccumulatorArgs) -> Result<Formula> {
        match args.is_distinct {
            true => not_impl_err!("DISTINCT in this use of {}", self.name()),
            false => Ok(self.formula),
        }
    }
}

impl AggregateUDFImpl for Statistic {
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
        let field = |part| Field::new(format!("{}[{part}]", args.name), DataType::Float64, true);
        Ok(Moments::PARTS.map(|part| Arc::new(field(part))).into())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Single { formula: self.formula_for(&args)?, moments: Moments::default() }))
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(MovingFrame::<Moments>::new(self.formula_for(&args)?)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Grouped { formula: self.formula_for(&args)?, groups: Vec::new() }))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }
}

fn of_states(states: &[ArrayRef]) -> impl Iterator<Item = Moments> {
    let parts: [_; 6] = std::array::from_fn(|at| states[at].as_primitive::<Float64Type>());
    (0..states[0].len()).map(move |row| Moments::from_parts(parts.map(|part| part.value(row))))
}

#[derive(Debug)]
struct Single {
    formula: Formula,
    moments: Moments,
}

impl Accumulator for Single {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.moments = Moments::of_rows(values).fold(self.moments, Moments::merge);
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(self.moments.parts().map(ScalarValue::from).into())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.moments = of_states(states).fold(self.moments, Moments::merge);
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::Float64(self.moments.answer(self.formula)))
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

struct Grouped {
    formula: Formula,
    groups: Vec<Moments>,
}

impl GroupsAccumulator for Grouped {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.groups.resize(group_count, Moments::default());
        let [y, x] = [0, values.len() - 1].map(|at| values[at].as_primitive::<Float64Type>());
        for_each_row(values, groups, filter, |row, group| {
            self.groups[group] =
                self.groups[group].merge(Moments::of_pair(y.value(row), x.value(row)));
        });
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.groups.resize(count, Moments::default());
        for (&group, moments) in groups.iter().zip(of_states(states)) {
            self.groups[group] = self.groups[group].merge(moments);
        }
        Ok(())
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let groups = emit_to.take_needed(&mut self.groups);
        let part =
            |at: usize| Float64Array::from_iter_values(groups.iter().map(|own| own.parts()[at]));
        Ok((0..Moments::PARTS.len()).map(|at| Arc::new(part(at)) as ArrayRef).collect())
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let rows = Vec::from_iter(0..values[0].len());
        let mut each = Self { formula: self.formula, groups: Vec::new() };
        each.update_batch(values, &rows, filter, rows.len())?;
        each.state(EmitTo::All)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let groups = emit_to.take_needed(&mut self.groups).into_iter();
        Ok(Arc::new(Float64Array::from_iter(groups.map(|own| own.answer(self.formula)))))
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<Moments>()
    }
}
