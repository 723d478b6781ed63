//! Aggregate functions, in terms of counts, sums and extremes.

use std::collections::HashMap;
use std::ptr;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::AggregateUDF;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use pelton_gpu::ir::{Comparison, Expr, Function, Maths, Reducer, Type};

use super::scalar::Scope;
use super::types::{Typed, ir_type, limits, power_of_ten, scale};
use super::{Lowered, refuse};

/// Which values a measure reduces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    Plain,
    Distinct,
    /// Their distances from the group's mean.
    Deviations,
    DistinctDeviations,
}

#[derive(Clone, Copy)]
enum Formula {
    Single(Reducer),
    Mean,
    Variance { of_sample: bool, root: bool },
}

pub(super) struct Measure {
    pub pass: Pass,
    /// Null for the rows that the call leaves out.
    pub argument: Expr,
    formula: Formula,
    input: DataType,
    result: DataType,
}

pub(super) fn as_float(value: Expr) -> Expr {
    Function::ToFloat64.of([value])
}

impl Measure {
    pub fn of(
        call: &AggregateFunctionExpr,
        filter: Option<&Arc<dyn PhysicalExpr>>,
        scope: &mut Scope,
    ) -> Lowered<Self> {
        let name = call.fun().name();
        let variance = |of_sample, root| Formula::Variance { of_sample, root };
        let formula = match name {
            _ if !is_built_in(call.fun()) => return refuse!("{name} is a function of the user's"),
            "count" => Formula::Single(Reducer::Count),
            "sum" => Formula::Single(Reducer::Sum),
            "min" | "bool_and" => Formula::Single(Reducer::Min),
            "max" | "bool_or" => Formula::Single(Reducer::Max),
            "avg" => Formula::Mean,
            "var" => variance(true, false),
            "var_pop" => variance(false, false),
            "stddev" => variance(true, true),
            "stddev_pop" => variance(false, true),
            _ => return refuse!("the GPU has no aggregate {name}"),
        };
        let [argument] = &call.expressions()[..] else {
            return refuse!("the GPU's {name} takes one argument");
        };
        let Typed { expr: mut argument, data_type: mut input, .. } = scope.value(argument)?;
        let result = call.field().data_type().clone();
        ir_type(&result)?;
        let pass = match (formula, call.is_distinct()) {
            (Formula::Variance { .. }, true) => Pass::DistinctDeviations,
            (Formula::Variance { .. }, false) => Pass::Deviations,
            (Formula::Single(Reducer::Min | Reducer::Max), _) | (_, false) => Pass::Plain,
            (_, true) => Pass::Distinct,
        };
        match (formula, &argument) {
            (Formula::Single(Reducer::Count), Expr::Literal(_)) => {
                (argument, input) = (Expr::Constant(1), DataType::Int64);
            }
            (Formula::Variance { .. }, _) => {
                (argument, input) = (as_float(argument), DataType::Float64)
            }
            _ => {}
        }
        if let Some(filter) = filter {
            argument = argument.when(scope.condition(filter)?, Expr::Null(ir_type(&input)?));
        }
        Ok(Self { pass, argument, formula, input, result })
    }

    pub fn shares_pass_with(&self, other: &Self) -> bool {
        self.pass == other.pass && (self.pass == Pass::Plain || self.argument == other.argument)
    }

    /// What the device must compute of the values of its pass.
    pub fn reductions(&self, value: Expr) -> Vec<(Reducer, Expr)> {
        match self.formula {
            Formula::Single(reducer) => vec![(reducer, value)],
            Formula::Mean => vec![(Reducer::Sum, value.clone()), (Reducer::Count, value)],
            Formula::Variance { .. } => vec![
                (Reducer::Sum, value.clone()),
                (Reducer::Count, value.clone()),
                (Reducer::Sum, value.clone() * value),
            ],
        }
    }

    /// The columns of the call's partial state, given the column of its first reduction.
    pub fn state(&self, call: &AggregateFunctionExpr, start: usize) -> Lowered<Vec<Typed>> {
        let fields = call.state_fields()?;
        let types: Vec<_> = fields.iter().map(|field| field.data_type()).collect();
        let [first, count] = [0, 1].map(|offset| Expr::Column(start + offset));
        let values = match (self.formula, types.as_slice()) {
            _ if call.is_distinct() => Vec::new(),
            (Formula::Single(_), [_]) => vec![first],
            // An exact total that passes 128 bits has a carry. On the device it is an error.
            (Formula::Single(Reducer::Sum), [_, DataType::Int64]) => vec![first, Expr::Constant(0)],
            (Formula::Mean, [_, DataType::Int64]) => vec![first, count],
            (Formula::Mean, [_, DataType::Int64, _]) => vec![first, Expr::Constant(0), count],
            // Any count but null makes DataFusion divide by it.
            (Formula::Mean, [DataType::UInt64, _]) => {
                let has_values = count.clone().compare(Comparison::Greater, Expr::Constant(0));
                vec![count.when(has_values, Expr::Null(ir_type(types[0])?)), first]
            }
            _ => Vec::new(),
        };
        if values.is_empty() {
            return refuse!("the GPU cannot hand over a partial {}", call.fun().name());
        }
        let typed = |(value, data_type)| ir_type(data_type).map(|_| Typed::new(value, data_type));
        values.into_iter().zip(types).map(typed).collect()
    }

    /// The call's value, given the column of its first reduction.
    pub fn result(&self, start: usize) -> Lowered<Typed> {
        let [first, count, squares] = [0, 1, 2].map(|offset| Expr::Column(start + offset));
        let is_float = self.result.is_floating();
        let value = match self.formula {
            Formula::Single(Reducer::Sum) if !is_float => first.within(limits(&self.result)),
            Formula::Single(_) => first,
            Formula::Mean if is_float => as_float(first) / as_float(count),
            Formula::Mean => {
                let factor =
                    Expr::Constant(power_of_ten(scale(&self.result) - scale(&self.input))?);
                Function::MultiplyDivide.of([first, factor, count]).within(limits(&self.result))
            }
            Formula::Variance { of_sample, root } => {
                // The deviations add up to what rounding took from the mean.
                let spread = squares - first.clone() * first / as_float(count.clone());
                let zero = Expr::float64(0.0);
                let is_alone = count.clone().compare(Comparison::Equal, Expr::Constant(1));
                let is_flat = is_alone | spread.clone().compare(Comparison::Less, zero.clone());
                let degrees = count - Expr::Constant(of_sample.into());
                let is_defined = degrees.clone().compare(Comparison::Greater, Expr::Constant(0));
                let variance = zero.when(is_flat, spread) / as_float(degrees);
                let value =
                    if root { Function::Maths(Maths("sqrt")).of([variance]) } else { variance };
                value.when(is_defined, Expr::Null(Type::Float64))
            }
        };
        Ok(Typed::new(value, &self.result))
    }
}

/// A user's function may take the name of one of DataFusion's, but cannot share its signature.
fn is_built_in(function: &AggregateUDF) -> bool {
    static BUILT_IN: LazyLock<HashMap<String, Arc<AggregateUDF>>> = LazyLock::new(|| {
        let all = all_default_aggregate_functions().into_iter();
        all.map(|known| (known.name().into(), known)).collect()
    });
    BUILT_IN.get(function.name()).is_some_and(|own| ptr::eq(own.signature(), function.signature()))
}
