//! Gives expressions of numbers and time Pelton's types, while a statement is planned.
//!
//! An analyzer rule would be too late: by then subqueries, `VALUES` and recursive queries have noted
//! DataFusion's types.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::planner::{
    ContextProvider, ExprPlanner, PlannerResult, RawBinaryExpr,
};
use datafusion::logical_expr::{Expr, Operator};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, TypedString, UnaryOperator, VisitorMut,
};
use pelton_base::Error;

use crate::expressions::call_name;
use crate::marks::{Mark, take};
use crate::resolver::Resolver;
use crate::{numbers, spark, time};

const RETYPE: Mark = Mark("retype");
const CALL: &str = "call";
const CAST: &str = "cast";
const NEGATION: &str = "negation";
const ZONE: &str = "zone";

/// Marks what [`Typing`] must see besides operators.
pub(super) struct MarkRetyped<'a>(pub &'a dyn ContextProvider, pub &'a dyn Resolver);

impl MarkRetyped<'_> {
    fn is_retyped(&self, call: &ast::Function) -> bool {
        let Some(name) = call.name.0.last().and_then(|part| part.as_ident()) else { return false };
        let name = name.value.to_lowercase();
        let is_listed =
            |name: &str| time::RETYPED.contains(&name) || numbers::RETYPED.contains(&name);
        if let Some(function) = self.0.get_function_meta(&name).filter(|_| call.over.is_none()) {
            return is_listed(function.name())
                && !self.1.is_users_function(function.inner().as_ref());
        }
        match self.0.get_aggregate_meta(&name) {
            Some(function) => {
                is_listed(function.name()) && !self.1.is_users_function(function.inner().as_ref())
            }
            None => is_listed(&name),
        }
    }
}

impl VisitorMut for MarkRetyped<'_> {
    type Break = Error;

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
        use ast::Expr::{Array, AtTimeZone, Cast, Ceil, Extract, Floor, Function, Nested};
        match expr {
            Function(call) if self.is_retyped(call) => RETYPE.wrap(expr, CALL),
            Array(_) | Ceil { .. } | Floor { .. } | Extract { .. } => RETYPE.wrap(expr, CALL),
            Cast { data_type: DataType::Timestamp(None, _), .. }
            | ast::Expr::TypedString(TypedString {
                data_type: DataType::Timestamp(None, _), ..
            }) => RETYPE.wrap(expr, CAST),
            // DataFusion refuses to negate a duration. The sign of a number belongs to its literal.
            ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr: operand }
                if !matches!(**operand, ast::Expr::Value(_)) =>
            {
                RETYPE.wrap(operand, NEGATION);
                *expr = take(operand);
            }
            AtTimeZone { timestamp, time_zone } if !matches!(**time_zone, ast::Expr::Value(_)) => {
                *expr = spark::at_zone(take(timestamp), take(time_zone));
            }
            AtTimeZone { timestamp, .. } => {
                // DataFusion plans an operator here only within brackets.
                **timestamp = Nested(take(timestamp).into());
                RETYPE.wrap(expr, ZONE);
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

#[derive(Debug)]
pub(super) struct Typing(pub Arc<ConfigOptions>);

impl Typing {
    fn call(&self, call: Expr, schema: &DFSchema) -> Result<Expr> {
        // A function that is called by another of its names.
        if let Expr::Alias(_) = call {
            return Ok(call
                .map_children(|call| self.call(call, schema).map(Transformed::yes))?
                .data);
        }
        let name = call_name(&call).to_owned();
        let call = match numbers::RETYPED.contains(&name.as_str()) {
            true => numbers::retype_call(call, schema, &self.0)?,
            false => call,
        };
        match time::RETYPED.contains(&name.as_str()) && call_name(&call) == name {
            true => time::retype_call(call, schema, &self.0),
            false => Ok(call),
        }
    }

    fn operator(&self, raw: &RawBinaryExpr, schema: &DFSchema) -> Option<Expr> {
        let operator = match raw.op {
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            _ => return None,
        };
        let operands = [&raw.left, &raw.right];
        let [left, right] = operands.map(|operand| numbers::type_of(operand, schema).ok());
        let types = [&left?, &right?];
        numbers::plan_operator(operands, operator, types, &self.0)
            .or_else(|| time::plan_operator(operands, operator, types, schema, &self.0))
    }
}

impl ExprPlanner for Typing {
    fn plan_binary_op(
        &self,
        raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        Ok(PlannerResult::Planned(match RETYPE.read(&raw.op) {
            Some(CAST) => time::retype_cast(raw.left, schema, &self.0)?,
            Some(NEGATION) => time::negate(raw.left, schema)?,
            Some(ZONE) => time::at_time_zone(raw.left, schema)?,
            Some(_) => self.call(raw.left, schema)?,
            None if let Some(planned) = self.operator(&raw, schema) => planned,
            None => return Ok(PlannerResult::Original(raw)),
        }))
    }
}
