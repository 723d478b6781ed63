//! `sum`, `avg`, `min` and `max` for the types on which DataFusion's go wrong.
//!
//! | Function | Types | DataFusion's fault |
//! | --- | --- | --- |
//! | `sum` | integers, decimals, durations | wraps |
//! | `avg` | durations, 256-bit decimals | wraps |
//! | `sum`, `avg` | floats, in a moving frame | a NaN or a large value taints later frames |
//! | `min`, `max` | floats, in groups | loses NaN and the infinities |

mod float_extreme;
mod grouped_sum;
mod moving_float_sum;
mod sum;
mod total;

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::functions_aggregate::average::{Avg, avg_udaf};
use datafusion::functions_aggregate::min_max::{Max, Min, max_udaf, min_udaf};
use datafusion::functions_aggregate::sum::{Sum, sum_udaf};
use datafusion::logical_expr::expr::WindowFunctionDefinition;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, ExprSchemable, GroupsAccumulator,
    ReversedUDAF, Signature,
};

use moving_float_sum::MovingFloatSum;
use total::Summation;

/// Swaps one of DataFusion's own aggregates for the corrected one, where its argument needs that.
pub(super) fn replace(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let (function, arguments, in_window) = match &mut expr {
        Expr::AggregateFunction(call) => (&mut call.func, &call.params.args, false),
        Expr::WindowFunction(call) => match &mut call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => (function, &call.params.args, true),
            WindowFunctionDefinition::WindowUDF(_) => return Ok(Transformed::no(expr)),
        },
        _ => return Ok(Transformed::no(expr)),
    };
    let (Some(kind), [argument]) = (Kind::of(function), arguments.as_slice()) else {
        return Ok(Transformed::no(expr));
    };
    let input = argument.get_type(schema)?;
    let extreme = matches!(kind, Kind::Min | Kind::Max);
    let needed = kind.wraps(&input) || (input.is_floating() && extreme != in_window);
    if needed {
        let corrected = Corrected { kind, stock: Arc::clone(function) };
        *function = Arc::new(AggregateUDF::new_from_impl(corrected));
    }
    Ok(Transformed::new_transformed(expr, needed))
}

pub(super) fn is_corrected(function: &AggregateUDF) -> bool {
    function.inner().is::<Corrected>()
}

/// The corrected aggregate of this name.
pub(super) fn corrected(name: &str) -> Option<Arc<AggregateUDF>> {
    let mut all = [sum_udaf(), avg_udaf(), min_udaf(), max_udaf()].into_iter();
    let stock = all.find(|stock| stock.name() == name)?;
    Some(Arc::new(Corrected { kind: Kind::of(&stock)?, stock }.into()))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Sum,
    Avg,
    Min,
    Max,
}

impl Kind {
    fn of(function: &AggregateUDF) -> Option<Self> {
        match function.inner() {
            stock if stock.is::<Sum>() => Some(Self::Sum),
            stock if stock.is::<Avg>() => Some(Self::Avg),
            stock if stock.is::<Min>() => Some(Self::Min),
            stock if stock.is::<Max>() => Some(Self::Max),
            _ => None,
        }
    }

    fn wraps(self, input: &DataType) -> bool {
        match input {
            DataType::Duration(_) | DataType::Decimal256(..) => {
                matches!(self, Self::Sum | Self::Avg)
            }
            _ => self == Self::Sum && (input.is_integer() || input.is_decimal()),
        }
    }
}

/// Has the stock function's name and types, and accumulators of its own.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Corrected {
    kind: Kind,
    stock: Arc<AggregateUDF>,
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
        self.stock.return_type(arguments)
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
            None if adds_floats => Ok(Box::new(MovingFloatSum::new(self.kind == Kind::Avg))),
            None => self.stock.create_sliding_accumulator(args),
        }
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        match self.summation_of(&args) {
            Some(summation) => !summation.distinct && !summation.mean,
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
