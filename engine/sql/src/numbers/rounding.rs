//! `round` and `trunc` to a number of places.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::compute::cast;
use arrow::compute::kernels::arity::binary;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions::math::round::RoundFunc;
use datafusion::functions::math::trunc::TruncFunc;
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyContext};

use crate::intrinsic::Intrinsic;

/// Each takes a float and the places.
pub(super) static ROUND: Intrinsic =
    Intrinsic::new("round_float", |arguments, result| to_places(arguments, result, f64::round));
pub(super) static TRUNCATE: Intrinsic =
    Intrinsic::new("trunc_float", |arguments, result| to_places(arguments, result, f64::trunc));

/// DataFusion's float overflows as it is scaled, and a negative power of ten is not exact.
pub(super) fn of_floats(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::ScalarFunction(call) = &expr else { return Ok(Transformed::no(expr)) };
    let own = match (call.func.inner(), call.args.len()) {
        (stock, 2) if stock.is::<RoundFunc>() => &ROUND,
        (stock, 2) if stock.is::<TruncFunc>() => &TRUNCATE,
        _ => return Ok(Transformed::no(expr)),
    };
    Ok(match expr.get_type(schema)? {
        result if result.is_floating() => Transformed::yes(own.call(call.args.clone(), result)),
        _ => Transformed::no(expr),
    })
}

fn to_places(arguments: &[ArrayRef], result: &DataType, whole: fn(f64) -> f64) -> Result<ArrayRef> {
    let (values, places) =
        (cast(&arguments[0], &DataType::Float64)?, cast(&arguments[1], &DataType::Int64)?);
    let (values, places) =
        (values.as_primitive::<Float64Type>(), places.as_primitive::<Int64Type>());
    let rounded: Float64Array = binary(values, places, |value, places| {
        let power = 10_f64.powi(places.unsigned_abs().min(f64::MAX_10_EXP as u64) as i32);
        let scaled = if places < 0 { value / power } else { value * power };
        match scaled.abs() < 2_f64.powi(f64::MANTISSA_DIGITS as i32 - 1) {
            true if places < 0 => whole(scaled) * power,
            true => whole(scaled) / power,
            // It has no digits that far down.
            false => value,
        }
    })?;
    Ok(cast(&(Arc::new(rounded) as ArrayRef), result)?)
}

/// Settles the type of `round(decimal, places)`, which depends on `places` if that is a literal.
/// DataFusion wraps the literal in a cast as it coerces types and unwraps it later, so whatever used
/// the result in between has the wrong type.
pub fn settle_places(mut expr: Expr) -> Result<Transformed<Expr>> {
    if let Expr::ScalarFunction(call) = &mut expr
        && call.name() == "round"
        && let [_, places] = call.args.as_mut_slice()
        && !matches!(places, Expr::Literal(ScalarValue::Int32(_), _))
        && let Some(constant) = as_constant(places)
    {
        *places = lit(constant);
        return Ok(Transformed::yes(expr));
    }
    Ok(Transformed::no(expr))
}

/// What is no whole number is left for type coercion to report.
fn as_constant(places: &Expr) -> Option<ScalarValue> {
    if places.any_column_refs() {
        return None;
    }
    let (context, schema) = (SimplifyContext::builder().build(), DFSchema::empty());
    let simplifier = ExprSimplifier::new(context);
    let value = simplifier.simplify(simplifier.coerce(places.clone(), &schema).ok()?).ok()?;
    let value =
        value.as_literal().filter(|value| value.is_null() || value.data_type().is_integer());
    value?.cast_to(&DataType::Int32).ok()
}
