//! Spark tests the terms of `AND` and `OR` from left to right, and scripts rely on it, as in
//! `size(parts) > 1 AND parts[1] = 'a'`. Pelton's terms have no order, so what can fail in a later
//! term is put in a `CASE` of the earlier terms that test the same columns.

use std::collections::HashSet;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, when};

use super::arithmetic::{DIVIDE, is_nonzero};
use super::lists::{ELEMENT_AT, SUBSCRIPT};

/// The functions whose last argument is a divisor.
const DIVIDING: &[&str] = &["checked_div", "pmod"];

pub(super) fn guard(earlier: &Expr, is_and: bool, later: &mut Expr) -> Result<()> {
    let guarded = std::mem::take(later).transform_down(|part| {
        let is_apart =
            matches!(part, Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::Lambda(_));
        if is_apart {
            return Ok(Transformed::new(part, false, TreeNodeRecursion::Jump));
        }
        if !can_fail(&part) {
            return Ok(Transformed::no(part));
        }
        let columns = inputs(&part);
        let terms = split_binary(earlier, if is_and { Operator::And } else { Operator::Or });
        let tests = terms.into_iter().filter(|term| {
            let own = inputs(term);
            !own.is_empty() && own.is_subset(&columns) && can_be_repeated(term)
        });
        let undecided = |term: &Expr| {
            if is_and { term.clone().is_not_false() } else { term.clone().is_not_true() }
        };
        Ok(match tests.map(undecided).reduce(Expr::and) {
            Some(test) => Transformed::new(when(test, part).end()?, true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    })?;
    *later = guarded.data;
    Ok(())
}

/// The columns and the parameters of lambdas that an expression names.
fn inputs(expr: &Expr) -> HashSet<&Expr> {
    let mut found = HashSet::new();
    let _ = expr.apply(|part| {
        found.extend(matches!(part, Expr::Column(_) | Expr::LambdaVariable(_)).then_some(part));
        Ok(TreeNodeRecursion::Continue)
    });
    found
}

fn can_fail(expr: &Expr) -> bool {
    match expr {
        Expr::BinaryExpr(BinaryExpr { op: Operator::Divide | Operator::Modulo, right, .. }) => {
            !is_nonzero(right)
        }
        Expr::ScalarFunction(call) => {
            [&DIVIDE, &ELEMENT_AT, &SUBSCRIPT].iter().any(|own| own.arguments_of(expr).is_some())
                || DIVIDING.contains(&call.name()) && !call.args.last().is_some_and(is_nonzero)
        }
        _ => false,
    }
}

/// A term that can fail may hold guards itself, and would double with each further term.
fn can_be_repeated(term: &Expr) -> bool {
    let is_unfit = |part: &Expr| {
        let is_subquery = matches!(
            part,
            Expr::Exists(_)
                | Expr::InSubquery(_)
                | Expr::ScalarSubquery(_)
                | Expr::SetComparison(_)
        );
        Ok(is_subquery || part.is_volatile_node() || can_fail(part))
    };
    term.exists(is_unfit).is_ok_and(|is_unfit| !is_unfit)
}
