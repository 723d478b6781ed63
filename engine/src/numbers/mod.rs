//! What numbers mean: exact results or an error, and accurate statistics.

mod aggregates;
mod arithmetic;
mod quotients;
mod rounding;
mod whole_numbers;
pub(crate) mod wire;

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::VisitorMut;

pub(crate) use rounding::settle_places;

/// Puts Pelton's numeric functions in place of DataFusion's.
pub(crate) fn install(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    whole_numbers::replace(builder.scalar_functions().get_or_insert_default());
    builder
}

/// Adds what only Pelton's own sessions have, and not one that was given to `enable_gpu`.
pub(crate) fn install_planners(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    builder.expr_planners().get_or_insert_default().push(Arc::new(quotients::Quotients));
    builder
}

/// Corrects one node of an expression whose types have been coerced.
pub(crate) fn correct(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    arithmetic::check(expr, schema)?.transform_data(|expr| aggregates::replace(expr, schema))
}

/// Rewrites a statement just before it is planned.
pub(crate) struct Syntax;

impl VisitorMut for Syntax {
    type Break = crate::Error;
}
