//! Tells the projections that can give far more bytes than they take, as `range(0, n)` does.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::projection::ProjectionExec;

/// The functions whose result is as long as an argument's value says.
pub const EXPANDING: &[&str] = &[
    "array_repeat",
    "array_resize",
    "generate_series",
    "lpad",
    "range",
    "repeat",
    "rpad",
    "space",
];

/// Pelton's own functions that make lists of any length.
const SERIES: &[&str] = &["spark_sequence", "time_series"];

/// A constant is copied into every row.
const LARGE_CONSTANT_BYTES: usize = 1024;

pub fn can_expand(projection: &ProjectionExec) -> bool {
    let expands = |part: &Arc<dyn PhysicalExpr>| {
        let call = part.downcast_ref::<ScalarFunctionExpr>();
        let constant = part.downcast_ref::<Literal>();
        Ok(call.is_some_and(|call| EXPANDING.iter().chain(SERIES).any(|name| *name == call.name()))
            || constant.is_some_and(|constant| constant.value().size() > LARGE_CONSTANT_BYTES))
    };
    projection.expr().iter().any(|column| column.expr.exists(expands).unwrap_or(true))
}
