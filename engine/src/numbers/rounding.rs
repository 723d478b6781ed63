//! Settles the type of `round(decimal, places)`.
//!
//! It depends on `places` if that is a literal. DataFusion wraps the literal in a cast as it coerces
//! types and unwraps it later, so whatever used the result in between has the wrong type.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{Expr, lit};
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyContext};

pub(crate) fn settle_places(mut expr: Expr) -> Result<Transformed<Expr>> {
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
