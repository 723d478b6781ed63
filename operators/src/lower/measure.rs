//! Aggregate functions, in terms of counts, sums and extremes.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::functions_aggregate::first_last::{FirstValue, LastValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use pelton_base::plans::is_built_in;
use pelton_gpu::ir::{Comparison, Expr, Function, Literal, Reducer, Type};

use super::scalar::Scope;
use super::statistics::{self, Statistic, as_float};
use super::types::{Typed, ir_type, limits, power_of_ten, scale};
use super::{Lowered, refuse};

#[derive(Clone, PartialEq)]
pub(super) enum Formula {
    Single(Reducer),
    Mean,
    Spread(Statistic),
    /// Of doubles. Without a share it is the median of whole numbers, which is rounded towards zero.
    Percentile {
        share: Option<f64>,
        descending: bool,
    },
    ApproxDistinct,
    /// The value of the first row in this order.
    First(Vec<(Expr, SortOptions)>),
}

pub(super) struct Measure {
    pub formula: Formula,
    /// All are null for the rows that the call leaves out.
    pub arguments: Vec<Expr>,
    pub is_distinct: bool,
    input: DataType,
    result: DataType,
}

fn formula(
    call: &AggregateFunctionExpr,
    arguments: &[Typed],
    scope: &mut Scope,
) -> Lowered<Formula> {
    let name = call.fun().name();
    // The engine's own versions of some functions say who they are in the name of their state.
    let is = |mark: &str| call.state_fields().is_ok_and(|all| all[0].name().ends_with(mark));
    let percentile = |share| Formula::Percentile { share, descending: is("[descending]") };
    let of_doubles = || is("[ascending]") || is("[descending]");
    // The optimizer makes copies of these two.
    let is_copy = call.fun().inner().is::<FirstValue>() || call.fun().inner().is::<LastValue>();
    Ok(match (name, arguments) {
        _ if !is_copy && !is_built_in(call.fun()) => {
            return refuse!("{name} is a function of the user's");
        }
        ("count", [_]) => Formula::Single(Reducer::Count),
        ("sum", [_]) => Formula::Single(Reducer::Sum),
        ("min" | "bool_and", [_]) => Formula::Single(Reducer::Min),
        ("max" | "bool_or", [_]) => Formula::Single(Reducer::Max),
        ("avg", [_]) => Formula::Mean,
        _ if let Some(statistic) = Statistic::named(name) => Formula::Spread(statistic),
        ("median", [_]) if of_doubles() => percentile(Some(0.5)),
        ("median", [value]) if value.data_type.is_decimal() => percentile(None),
        ("percentile_cont", [_, Typed { expr: Expr::Literal(Literal::Float64(bits)), .. }])
            if of_doubles() && (0.0..=1.0).contains(&f64::from_bits(*bits)) =>
        {
            percentile(Some(f64::from_bits(*bits)))
        }
        ("approx_distinct", [_]) if is("[sketch]") => Formula::ApproxDistinct,
        ("approx_distinct", [value]) if value.data_type.primitive_width() < Some(4) => {
            Formula::Single(Reducer::Count)
        }
        ("first_value" | "last_value", [_]) if !call.order_bys().is_empty() => {
            let keys = call.order_bys().iter().map(|key| {
                let options = if name == "last_value" { !key.options } else { key.options };
                Ok((scope.value(&key.expr)?.expr, options))
            });
            Formula::First(keys.collect::<Lowered<_>>()?)
        }
        ("first_value" | "last_value", _) => return refuse!("{name} on the GPU needs an ORDER BY"),
        _ => {
            let types = Vec::from_iter(arguments.iter().map(|value| value.data_type.to_string()));
            return refuse!("the GPU has no aggregate {name}({})", types.join(", "));
        }
    })
}

impl Measure {
    pub fn of(
        call: &AggregateFunctionExpr,
        filter: Option<&Arc<dyn PhysicalExpr>>,
        scope: &mut Scope,
    ) -> Lowered<Self> {
        let values = call.expressions().into_iter().map(|argument| scope.value(&argument));
        let values = values.collect::<Lowered<Vec<_>>>()?;
        let mut formula = formula(call, &values, scope)?;
        let Typed { expr: first, data_type: mut input, .. } = values[0].clone();
        let result = call.field().data_type().clone();
        ir_type(&result)?;
        let mut counts = filter.map(|filter| scope.condition(filter)).transpose()?;
        let mut require = |value: &Expr| {
            let is_known = !value.clone().is_null();
            counts = Some(counts.take().map_or(is_known.clone(), |earlier| earlier & is_known));
        };
        let mut arguments = match (&formula, &first) {
            (Formula::Single(Reducer::Count), Expr::Literal(_)) => {
                input = DataType::Int64;
                vec![Expr::Constant(1)]
            }
            (Formula::Spread(_), _) => {
                input = DataType::Float64;
                values.iter().filter(|_| values.len() > 1).for_each(|value| require(&value.expr));
                values.into_iter().map(|value| as_float(value.expr)).collect()
            }
            (Formula::First(_), _) if call.ignore_nulls() => {
                require(&first);
                vec![first]
            }
            _ => vec![first],
        };
        if let Some(counts) = counts {
            let null = Expr::Null(ir_type(&input)?);
            arguments =
                arguments.into_iter().map(|own| own.when(counts.clone(), null.clone())).collect();
            if let Formula::First(order) = &mut formula {
                let is_left_out = Expr::Constant(0).when(counts, Expr::Constant(1));
                order.insert(0, (is_left_out, SortOptions::default()));
            }
        }
        let is_distinct = match formula {
            Formula::Single(Reducer::Min | Reducer::Max) => false,
            Formula::ApproxDistinct | Formula::First(_) => false,
            _ => call.is_distinct() || call.fun().name() == "approx_distinct",
        };
        Ok(Self { formula, arguments, is_distinct, input, result })
    }

    /// Whether it reduces its argument as that is, so that groups can be merged.
    pub fn is_plain(&self) -> bool {
        matches!(self.formula, Formula::Single(_) | Formula::Mean) && !self.is_distinct
    }

    /// How its argument is reduced, if it needs no more.
    pub fn reducers(&self) -> Vec<Reducer> {
        match self.formula {
            Formula::Single(reducer) => vec![reducer],
            Formula::Mean => vec![Reducer::Sum, Reducer::Count],
            _ => Vec::new(),
        }
    }

    /// The columns of the call's partial state, given its reductions.
    pub fn state(&self, call: &AggregateFunctionExpr, reduced: &[Expr]) -> Lowered<Vec<Typed>> {
        let fields = call.state_fields()?;
        let types: Vec<_> = fields.iter().map(|field| field.data_type()).collect();
        let [first, count] = [0, reduced.len() - 1].map(|at| reduced[at].clone());
        let values = match (&self.formula, types.as_slice()) {
            _ if self.is_distinct => Vec::new(),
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

    /// The call's value, given what its pass has made of a group.
    pub fn result(&self, reduced: &[Expr]) -> Lowered<Typed> {
        let part = |at: usize| reduced[at].clone();
        let is_float = self.result.is_floating();
        let value = match self.formula {
            Formula::Single(Reducer::Sum) if !is_float => part(0).within(limits(&self.result)),
            Formula::Single(_) | Formula::First(_) => part(0),
            Formula::Mean if is_float => as_float(part(0)) / as_float(part(1)),
            Formula::Mean => {
                let factor =
                    Expr::Constant(power_of_ten(scale(&self.result) - scale(&self.input))?);
                Function::MultiplyDivide.of([part(0), factor, part(1)]).within(limits(&self.result))
            }
            Formula::Spread(statistic) => {
                let has_values = part(0).compare(Comparison::Greater, Expr::Constant(0));
                statistic.of(part(0), &reduced[1..]).when(has_values, Expr::Null(Type::Float64))
            }
            Formula::Percentile { share: Some(share), .. } => {
                let (_, fraction) = statistics::percentile_place(share, part(2));
                statistics::interpolate(part(0), part(1), fraction)
            }
            Formula::Percentile { share: None, .. } => {
                ((part(0) + part(1)) / Expr::Constant(2)).within(limits(&self.result))
            }
            Formula::ApproxDistinct => statistics::sketch_estimate(part(0), part(1)),
        };
        Ok(Typed::new(value, &self.result))
    }
}
