//! Lets a list of floats meet a decimal item, and the reverse.
//!
//! DataFusion refuses such a call while it plans it, before the analyzer could add the cast.

use std::ops::ControlFlow;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::planner::{
    ContextProvider, ExprPlanner, PlannerResult, RawBinaryExpr,
};
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, VisitorMut};

use super::mixed_numbers::{in_expression, unifies, unify};
use crate::Error;
use crate::sql::marks::Mark;

const CALL: Mark = Mark("list");

pub(crate) struct MarkListCalls<'a>(pub &'a dyn ContextProvider);

impl VisitorMut for MarkListCalls<'_> {
    type Break = Error;

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
        if let ast::Expr::Function(call) = expr
            && let Some(function) = self.0.get_function_meta(&call.name.to_string().to_lowercase())
            && function.name().starts_with("array_")
            && unifies(function.name())
        {
            CALL.wrap(expr, "");
        }
        ControlFlow::Continue(())
    }
}

/// Must come before DataFusion's planners.
#[derive(Debug)]
pub(crate) struct ListCalls;

impl ExprPlanner for ListCalls {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        if CALL.read(&expr.op).is_some() {
            let call = match expr.left {
                // A function that is called by another of its names.
                named @ Expr::Alias(_) => named.map_children(|call| in_expression(call, schema))?,
                call => in_expression(call, schema)?,
            };
            return Ok(PlannerResult::Planned(call.data));
        }
        let is_list = |side: &Expr| side.get_type(schema).is_ok_and(|kind| kind.is_list());
        if expr.op == BinaryOperator::StringConcat && (is_list(&expr.right) || is_list(&expr.left))
        {
            unify(vec![&mut expr.left, &mut expr.right], schema);
        }
        Ok(PlannerResult::Original(expr))
    }
}
