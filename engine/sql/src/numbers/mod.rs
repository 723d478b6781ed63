//! What numbers mean: exact results or an error, and accurate statistics.

mod aggregates;
mod arithmetic;
mod calls;
mod decimal_types;
mod digits;
mod rounded;
mod rounding;
mod whole_numbers;
pub mod wire;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::Expr;

use crate::intrinsic::Intrinsic;

pub use arithmetic::type_of;
pub use calls::{RETYPED, float_type, retype_call};
pub use decimal_types::{plan_operator, widen_compared};
pub use digits::Digits;
pub use rounding::settle_places;

pub static INTRINSICS: &[&Intrinsic] = &[&calls::LOGARITHM, &rounding::ROUND, &rounding::TRUNCATE];

/// Puts Pelton's numeric functions in place of DataFusion's.
pub fn install(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    whole_numbers::replace(builder.scalar_functions().get_or_insert_default());
    builder
}

/// Corrects one node of an expression whose types have been coerced.
pub fn correct(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    arithmetic::check(expr, schema)?
        .transform_data(|expr| rounding::of_floats(expr, schema))?
        .transform_data(|expr| aggregates::replace(expr, schema))
}
