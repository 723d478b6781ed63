//! Keeps a filter above the columns that would make it much larger.
//!
//! A filter moves beneath a computed column by taking a copy of its expression for each use. In a
//! chain of steps that each use the last one's column several times, it multiplies with every step.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan};

/// A term of a filter may grow to this size. A larger one moves only if it gains under a tenth.
const MOST_NODES: usize = 200;

/// Applies `push_down` to the terms of a filter that stay small.
pub(in crate::corrections) fn push_small_terms(
    plan: LogicalPlan,
    push_down: impl FnOnce(LogicalPlan) -> Result<Transformed<LogicalPlan>>,
) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Filter(filter) = &plan else { return push_down(plan) };
    let (mut terms, mut input) = (split_conjunction(&filter.predicate), &filter.input);
    while let LogicalPlan::Filter(inner) = input.as_ref() {
        terms.extend(split_conjunction(&inner.predicate));
        input = &inner.input;
    }
    let definitions = match input.as_ref() {
        LogicalPlan::Projection(step) => &step.expr,
        LogicalPlan::Aggregate(step) => &step.group_expr,
        _ => return push_down(plan),
    };
    let computed = input.schema().fields().iter().zip(definitions);
    let computed =
        computed.map(|(field, expr)| (field.name().as_str(), nodes(expr, &HashMap::new())));
    let sizes: HashMap<_, _> = computed.filter(|(_, size)| *size > 1).collect();
    let grows = |term: &&Expr| {
        let (before, after) = (nodes(term, &HashMap::new()), nodes(term, &sizes));
        after > MOST_NODES && after - before > before / 10
    };
    let (large, small): (Vec<_>, Vec<_>) = terms.into_iter().partition(grows);
    let [large, small] = [large, small].map(|terms| conjunction(terms.into_iter().cloned()));
    match (large, small) {
        (None, _) => push_down(plan),
        (Some(large), Some(small)) if Arc::ptr_eq(input, &filter.input) => {
            let pushed = push_down(LogicalPlan::Filter(Filter::try_new(small, input.clone())?))?;
            if !pushed.transformed {
                return Ok(Transformed::no(plan));
            }
            Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(large, pushed.data.into())?)))
        }
        _ => Ok(Transformed::no(plan)),
    }
}

/// The size of an expression in which some columns stand for so many nodes.
fn nodes(expr: &Expr, columns: &HashMap<&str, usize>) -> usize {
    let mut count = 0;
    _ = expr.apply(|part| {
        count += match part {
            Expr::Alias(_) => 0,
            Expr::Column(column) => columns.get(column.name()).copied().unwrap_or(1),
            _ => 1,
        };
        Ok(TreeNodeRecursion::Continue)
    });
    count
}
