//! Marks the expressions of a statement that the corrections must see while it is planned.

use std::ops::ControlFlow;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::planner::{
    ContextProvider, ExprPlanner, PlannerResult, RawBinaryExpr,
};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::ast::VisitorMut;
use pelton_base::Error;

use super::mixed_numbers::{in_expression, unifies};
use super::quantifiers;
use crate::marks::Mark;

const UNIFY: Mark = Mark("unify");

pub struct Marking<'a>(pub &'a dyn ContextProvider);

impl Marking<'_> {
    /// Whether its operands need their casts before the analyzer runs. DataFusion would refuse a list
    /// of floats with a decimal item, and give a `CASE` the wrong type.
    fn needs_early_casts(&self, expr: &ast::Expr) -> bool {
        let ast::Expr::Function(call) = expr else { return matches!(expr, ast::Expr::Case { .. }) };
        let function = self.0.get_function_meta(&call.name.to_string().to_lowercase());
        function.is_some_and(|known| known.name().starts_with("array_") && unifies(known.name()))
    }
}

impl VisitorMut for Marking<'_> {
    type Break = Error;

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
        if self.needs_early_casts(expr) {
            UNIFY.wrap(expr, "");
        }
        quantifiers::mark(expr);
        ControlFlow::Continue(())
    }
}

#[derive(Debug)]
pub struct EarlyCasts;

impl ExprPlanner for EarlyCasts {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        if UNIFY.read(&expr.op).is_none() {
            return Ok(PlannerResult::Original(expr));
        }
        let unified = match expr.left {
            // A function that is called by another of its names.
            named @ Expr::Alias(_) => named.map_children(|call| in_expression(call, schema))?,
            other => in_expression(other, schema)?,
        };
        Ok(PlannerResult::Planned(unified.data))
    }
}
