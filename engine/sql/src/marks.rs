//! Helps to rewrite a syntax tree, and hands an expression in it to one of Pelton's planners.
//!
//! While DataFusion plans a statement, it shows expressions and their types only to the planners of
//! operators. So a mark is an operator. Its name has a space, which no statement can spell.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Value};
use pelton_base::{Error, Result};

#[derive(Clone, Copy)]
pub struct Mark(pub &'static str);

impl Mark {
    pub fn join(self, left: Expr, detail: &str, right: Expr) -> Expr {
        let op = BinaryOperator::Custom(format!("{} {detail}", self.0));
        Expr::BinaryOp { left: left.into(), op, right: right.into() }
    }

    /// Makes the expression the mark's left operand.
    pub fn wrap(self, expr: &mut Expr, detail: &str) {
        *expr = self.join(take(expr), detail, Expr::value(Value::Null));
    }

    /// The detail, if the operator is this mark.
    pub fn read(self, op: &BinaryOperator) -> Option<&str> {
        let BinaryOperator::Custom(name) = op else { return None };
        name.strip_prefix(self.0)?.strip_prefix(' ')
    }
}

pub fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

pub fn outcome(flow: ControlFlow<Error>) -> Result<()> {
    flow.break_value().map_or(Ok(()), Err)
}

pub fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
}
