//! `VALUES` with a subquery in it, as a union of rows.
//!
//! DataFusion computes the cells of `VALUES` while it plans, when no subquery has run.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Union};

use crate::corrections::subquery_of;

pub(in crate::corrections) fn select_subqueries(
    plan: LogicalPlan,
) -> Result<Transformed<LogicalPlan>> {
    let has_subquery =
        |cell: &Expr| cell.exists(|part| Ok(subquery_of(part).is_some())).unwrap_or(false);
    let table = match plan {
        LogicalPlan::Values(table) if table.values.iter().flatten().any(has_subquery) => table,
        other => return Ok(Transformed::no(other)),
    };
    let select = |cells: Vec<Expr>| {
        let named = cells.into_iter().zip(table.schema.fields());
        let columns = named.map(|(cell, field)| cell.alias(field.name()));
        LogicalPlanBuilder::empty(true).project(columns)?.build().map(Arc::new)
    };
    let mut inputs = table.values.into_iter().map(select).collect::<Result<Vec<_>>>()?;
    Ok(Transformed::yes(match inputs.len() {
        1 => Arc::unwrap_or_clone(inputs.remove(0)),
        _ => LogicalPlan::Union(Union { inputs, schema: table.schema }),
    }))
}
