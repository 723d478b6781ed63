//! Tells a window when the filter above it keeps only the first rows of each partition.

use std::sync::Arc;

use pelton_gpu::ir::Comparison::{Equal, Less, LessOrEqual};
use pelton_gpu::ir::{Edge, Expr, Frame, Function, Operator, Plan, Window, WindowFunction};

/// The same rows, or fewer of those that fail `predicate`.
pub(super) fn with_top_rows(plan: Arc<Plan>, predicate: &Expr) -> Arc<Plan> {
    let Expr::Call(function, arguments) = predicate else { return plan };
    match (function, &arguments[..]) {
        (Function::And, [left, right]) => with_top_rows(with_top_rows(plan, left), right),
        (
            Function::Compare(Equal | Less | LessOrEqual),
            [value, most @ (Expr::Literal(_) | Expr::Parameter(..))],
        ) => bounded(&plan, value, most).unwrap_or(plan),
        _ => plan,
    }
}

/// A plan for which `value` is at most `most`, if that is a rank of its window.
fn bounded(plan: &Arc<Plan>, value: &Expr, most: &Expr) -> Option<Arc<Plan>> {
    let (column, added) = match value {
        Expr::Column(column) => (*column, 0),
        Expr::Call(Function::Within(_), inner) => return bounded(plan, &inner[0], most),
        Expr::Call(Function::Add, both)
            if let [Expr::Column(column), Expr::Constant(1)] = both[..] =>
        {
            (column, 1)
        }
        _ => return None,
    };
    match &plan.operator {
        Operator::Project(input, exprs) if added == 0 => {
            Some(bounded(input, &exprs[column], most)?.project(exprs.clone()))
        }
        Operator::Window(window) => {
            let is_rank = match window.calls[column.checked_sub(window.input.types.len())?] {
                (WindowFunction::DenseRank, _) | (WindowFunction::Rows, Frame::RUNNING) => true,
                (WindowFunction::Rows, Frame(Edge::Partition, Edge::Groups(-1))) => added == 1,
                _ => false,
            };
            let looks_back =
                |(_, Frame(_, end)): &_| matches!(end, Edge::Rows(..=0) | Edge::Groups(..=0));
            (is_rank && window.calls.iter().all(looks_back))
                .then(|| Plan::window(Window { top: Some(most.clone()), ..window.clone() }))
        }
        _ => None,
    }
}
