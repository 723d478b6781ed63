//! Lets `||` join a list of floats to a decimal item, and the reverse.
//!
//! DataFusion refuses that while it plans it, before the analyzer could add the cast.

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::mixed_numbers::unify;

/// Must come before DataFusion's planners.
#[derive(Debug)]
pub struct JoinedLists;

impl ExprPlanner for JoinedLists {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let is_list = |side: &Expr| side.get_type(schema).is_ok_and(|kind| kind.is_list());
        if expr.op == BinaryOperator::StringConcat && (is_list(&expr.right) || is_list(&expr.left))
        {
            unify(vec![&mut expr.left, &mut expr.right], schema);
        }
        Ok(PlannerResult::Original(expr))
    }
}
