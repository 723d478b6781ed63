//! Questions about an expression that rules of several kinds ask.

use datafusion::logical_expr::{Expr, Operator};

/// The name of the scalar, aggregate or window function that an expression calls.
pub fn call_name(expr: &Expr) -> &str {
    match expr {
        Expr::ScalarFunction(call) => call.name(),
        Expr::AggregateFunction(call) => call.func.name(),
        Expr::WindowFunction(call) => call.fun.name(),
        _ => "",
    }
}

pub fn call_arguments(expr: &mut Expr) -> &mut [Expr] {
    match expr {
        Expr::ScalarFunction(call) => &mut call.args,
        Expr::AggregateFunction(call) => &mut call.params.args,
        Expr::WindowFunction(call) => &mut call.params.args,
        _ => &mut [],
    }
}

pub fn is_comparison(operator: Operator) -> bool {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}
