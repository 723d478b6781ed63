//! `sum`, `avg`, `min` and `max`.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature,
};

use super::moving_frame::{FloatSum, MovingFrame};
use super::total::Summation;
use super::{ADDED_PLACES, float_extreme};
use crate::numbers::decimal_types::KEPT_PLACES;
use crate::numbers::digits::{Digits, MOST_DIGITS};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Sum,
    Avg,
    Min,
    Max,
}

impl Kind {
    pub fn of(function: &AggregateUDF) -> Option<Self> {
        match function.inner() {
            stock if stock.is::<Sum>() => Some(Self::Sum),
            stock if stock.is::<Avg>() => Some(Self::Avg),
            stock if stock.is::<Min>() => Some(Self::Min),
            stock if stock.is::<Max>() => Some(Self::Max),
            _ => None,
        }
    }

    pub fn wraps(self, input: &DataType) -> bool {
        let is_exact = input.is_decimal() || matches!(input, DataType::Duration(_));
        match self {
            Self::Sum => is_exact || input.is_integer(),
            Self::Avg => is_exact,
            Self::Min | Self::Max => false,
        }
    }
}

/// Has the stock function's name and types, and accumulators of its own.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Corrected {
    pub kind: Kind,
    pub stock: Arc<AggregateUDF>,
    pub keeps_whole_digits: bool,
}

impl Corrected {
    fn summation(&self, input: &FieldRef, result: &FieldRef, distinct: bool) -> Option<Summation> {
        self.kind.wraps(input.data_type()).then(|| Summation {
            input: input.data_type().clone(),
            result: result.data_type().clone(),
            mean: self.kind == Kind::Avg,
            distinct,
        })
    }

    fn summation_of(&self, args: &AccumulatorArgs) -> Option<Summation> {
        self.summation(&args.expr_fields[0], &args.return_field, args.is_distinct)
    }
}

impl AggregateUDFImpl for Corrected {
    fn name(&self) -> &str {
        self.stock.name()
    }

    fn signature(&self) -> &Signature {
        self.stock.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.stock.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let Some(own) = Digits::of(&arguments[0]).filter(|_| self.keeps_whole_digits) else {
            return self.stock.return_type(arguments);
        };
        let places = (MOST_DIGITS - own.whole).max(KEPT_PLACES).min(own.places + ADDED_PLACES);
        Ok(Digits { places, ..own }.decimal())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        match self.summation(&args.input_fields[0], &args.return_field, args.is_distinct) {
            Some(summation) => Ok(summation.state_fields(args.name)),
            None => self.stock.state_fields(args),
        }
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match self.summation_of(&args) {
            Some(summation) => summation.accumulator(),
            None => self.stock.accumulator(args),
        }
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let adds_floats = matches!(self.kind, Kind::Sum | Kind::Avg)
            && args.return_type() == &DataType::Float64
            && !args.is_distinct;
        match self.summation_of(&args) {
            Some(summation) => summation.accumulator(),
            None if adds_floats => {
                Ok(Box::new(MovingFrame::<FloatSum>::new(self.kind == Kind::Avg)))
            }
            None => self.stock.create_sliding_accumulator(args),
        }
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        match self.summation_of(&args) {
            Some(summation) => !summation.distinct,
            None => self.stock.groups_accumulator_supported(args),
        }
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        match (self.summation_of(&args), self.is_descending()) {
            (Some(summation), _) => summation.groups_accumulator(),
            (None, Some(greatest)) if args.return_type().is_floating() => {
                Ok(float_extreme::accumulator(args.return_type(), greatest))
            }
            _ => self.stock.create_groups_accumulator(args),
        }
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn is_descending(&self) -> Option<bool> {
        self.stock.is_descending()
    }
}
