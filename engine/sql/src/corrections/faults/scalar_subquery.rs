//! A scalar subquery that gives no row is null.
//!
//! DataFusion takes it to be no more nullable than its column, and so would fold
//! `(SELECT 1 FROM t WHERE ...) IS NULL` to false.

use std::sync::Arc;

use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions::expr_fn::nullif;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery, lit};
use datafusion::sql::sqlparser::ast;

use super::early_types;
use crate::marks::{Mark, take};

const SCALAR: Mark = Mark("scalar");

/// The parts of the expression are marked already.
pub(in crate::corrections) fn mark(expr: &mut ast::Expr) {
    match expr {
        ast::Expr::Subquery(_) => SCALAR.wrap(expr, ""),
        // This one is a set of values.
        ast::Expr::AnyOp { right, .. } | ast::Expr::AllOp { right, .. } => {
            if let ast::Expr::BinaryOp { left, op, .. } = &mut **right
                && SCALAR.read(op).is_some()
            {
                **right = take(left);
            }
        }
        _ => {}
    }
}

#[derive(Debug)]
pub struct ScalarSubqueries;

impl ExprPlanner for ScalarSubqueries {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        _: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        Ok(match expr {
            RawBinaryExpr { left: Expr::ScalarSubquery(rows), op, .. }
                if SCALAR.read(&op).is_some() =>
            {
                PlannerResult::Planned(value_of(rows)?)
            }
            other => PlannerResult::Original(other),
        })
    }
}

/// `nullif(x, NULL)` is `x`, is always taken to be nullable, and runs on the GPU.
fn value_of(mut rows: Subquery) -> Result<Expr> {
    rows.subquery = early_types::of_unions(Arc::unwrap_or_clone(rows.subquery))?.into();
    let data_type = rows.subquery.schema().fields().first().map(|field| field.data_type());
    let null = match data_type {
        Some(data_type) if !data_type.is_null() && !has_a_row(&rows.subquery) => {
            ScalarValue::try_new_null(data_type)?
        }
        _ => return Ok(Expr::ScalarSubquery(rows)),
    };
    Ok(nullif(Expr::ScalarSubquery(rows), lit(null)))
}

fn has_a_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Aggregate(step) => step.group_expr.is_empty(),
        LogicalPlan::EmptyRelation(nothing) => nothing.produce_one_row,
        LogicalPlan::Projection(step) => has_a_row(&step.input),
        LogicalPlan::SubqueryAlias(step) => has_a_row(&step.input),
        _ => false,
    }
}
