//! Rewrites the expressions of a logical plan, and keeps the names of its columns.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::planning::stop_if_cancelled;

/// The columns that a node's expressions can name.
pub fn input_schema(plan: &LogicalPlan) -> Result<DFSchemaRef> {
    Ok(match (plan, plan.inputs().as_slice()) {
        (LogicalPlan::TableScan(scan), _) if !scan.filters.is_empty() => Arc::new(
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?,
        ),
        (LogicalPlan::Dml(dml), [input]) => {
            let mut schema = DFSchema::clone(input.schema());
            let name = dml.table_name.clone();
            schema.merge(&DFSchema::try_from_qualified_schema(name, &dml.target.schema())?);
            Arc::new(schema)
        }
        (_, []) => Arc::clone(plan.schema()),
        (_, [input]) => Arc::clone(input.schema()),
        (_, inputs) => Arc::new(merge_schema(inputs)),
    })
}

/// Applies `rule` to every part of one node's expressions, from the leaves up, and keeps the names
/// of the node's columns.
pub fn rewrite_expressions(
    plan: LogicalPlan,
    rule: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    stop_if_cancelled();
    let schema = input_schema(&plan)?;
    let names_columns = matches!(
        plan,
        LogicalPlan::Projection(_)
            | LogicalPlan::Aggregate(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Distinct(_)
    );
    let mut rewrite = |expr: Expr| {
        expr.transform_up(|expr| {
            stop_if_cancelled();
            rule(expr, &schema)
        })
    };
    plan.map_expressions(|expr| match expr {
        Expr::Column(_) | Expr::Literal(..) => Ok(Transformed::no(expr)),
        _ if names_columns => keep_name(expr, &mut rewrite),
        _ => rewrite(expr),
    })
}

/// Rewrites an expression that makes a column, or a grouping set's several, under the same name.
pub fn keep_name(
    expr: Expr,
    rewrite: &mut impl FnMut(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<Expr>> {
    if let Expr::GroupingSet(_) = expr {
        return expr.map_children(|key| keep_name(key, rewrite));
    }
    let name = NamePreserver::new_for_projection().save(&expr);
    let mut rewritten = rewrite(expr)?;
    if rewritten.transformed {
        rewritten.data = name.restore(rewritten.data);
    }
    Ok(rewritten)
}
