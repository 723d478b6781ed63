//! What dates, times and intervals mean.

mod far_timestamps;
mod zoned_timestamps;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::VisitorMut;

pub(crate) use types::{instant, named_type};

mod types;

/// Adds the rules of time to a session.
pub(crate) fn install(builder: SessionStateBuilder) -> SessionStateBuilder {
    builder
}

/// Corrects one node of an expression whose types have been coerced.
pub(crate) fn correct(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    far_timestamps::compare(expr, schema)?
        .transform_data(|expr| zoned_timestamps::convert(expr, schema))
}

/// Shows the instants of a table's scan in the session's zone.
pub(crate) fn in_session_zone(plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
    Ok(plan)
}

/// Rewrites a statement just before it is planned.
pub(crate) struct Syntax;

impl VisitorMut for Syntax {
    type Break = crate::Error;
}
