//! `IS DISTINCT FROM` binds more tightly than `NOT`, `AND` and `OR`.
//!
//! The parser takes all that follows it for its right operand. So the `AND` or `OR` in that operand
//! is lifted above the test, and then above whatever else binds more tightly.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, VisitorMut};
use pelton_base::Error;

use crate::marks::take;

pub(super) struct Precedence;

impl VisitorMut for Precedence {
    type Break = Error;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        lift_looser(expr);
        ControlFlow::Continue(())
    }
}

/// How tightly an operator binds, if it is one of those in question.
fn strength(expr: &Expr) -> Option<u8> {
    match expr {
        Expr::BinaryOp { op: BinaryOperator::Or, .. } => Some(1),
        Expr::BinaryOp { op: BinaryOperator::And, .. } => Some(2),
        Expr::UnaryOp { op: UnaryOperator::Not, .. } => Some(3),
        Expr::IsDistinctFrom(..) | Expr::IsNotDistinctFrom(..) => Some(4),
        _ => None,
    }
}

/// Brackets are nodes too, so no other fault leaves a looser operator directly on the right.
fn lift_looser(expr: &mut Expr) {
    let Some(own) = strength(expr) else { return };
    let (Expr::BinaryOp { right: operand, .. }
    | Expr::UnaryOp { expr: operand, .. }
    | Expr::IsDistinctFrom(_, operand)
    | Expr::IsNotDistinctFrom(_, operand)) = expr
    else {
        return;
    };
    if strength(operand).is_none_or(|inner| inner >= own) {
        return;
    }
    match take(operand) {
        Expr::BinaryOp { left, op, right } => {
            *operand = left;
            lift_looser(expr);
            *expr = Expr::BinaryOp { left: take(expr).into(), op, right };
        }
        negation => **operand = negation,
    }
}
