//! Breaks up long runs of casts and operators, where each cast doubles the time to find a physical
//! expression's type. A function keeps its own type, and so ends the search.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable};

use crate::intrinsic::Intrinsic;

const MOST_CASTS: usize = 5;

pub(in crate::corrections) static UNCHANGED: Intrinsic =
    Intrinsic::new("unchanged", |all, _| Ok(Arc::clone(&all[0])));

pub(in crate::corrections) fn break_up(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    if !matches!(expr, Expr::Cast(_)) || casts_in_a_row(&expr) <= MOST_CASTS {
        return Ok(Transformed::no(expr));
    }
    let own = expr.get_type(schema)?;
    Ok(Transformed::yes(UNCHANGED.call(vec![expr], own)))
}

fn casts_in_a_row(expr: &Expr) -> usize {
    let mut most = 0;
    if !matches!(expr, Expr::ScalarFunction(_) | Expr::HigherOrderFunction(_)) {
        _ = expr.apply_children(|child| {
            most = most.max(casts_in_a_row(child));
            Ok(TreeNodeRecursion::Continue)
        });
    }
    most + usize::from(matches!(expr, Expr::Cast(_)))
}
