//! Hands an expression to one of Pelton's planners.
//!
//! While DataFusion plans a statement, it shows expressions and their types only to the planners of
//! operators. So a mark is an operator. Its name has a space, which no statement can spell.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Value};

#[derive(Clone, Copy)]
pub(crate) struct Mark(pub &'static str);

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

pub(crate) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}
