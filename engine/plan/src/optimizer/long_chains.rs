//! Keeps DataFusion's rules from taking a long chain of unions or joins anew at each link.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::logical_expr::{Distinct, LogicalPlan, Union};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

/// The time of DataFusion's search for keys grows with the fourth power of a tree's joins.
const MOST_SEARCHED_JOINS: usize = 32;

/// Whether that search should be left out. Pelton's own order of joins avoids cross joins too.
pub(super) fn has_many_joins(plan: &LogicalPlan) -> Result<bool> {
    fn joins(plan: &LogicalPlan) -> usize {
        match plan {
            LogicalPlan::Join(join) => 1 + joins(&join.left) + joins(&join.right),
            LogicalPlan::Filter(filter) => joins(&filter.input),
            _ => 0,
        }
    }
    let walk = plan.apply_with_subqueries(|step| match joins(step) > MOST_SEARCHED_JOINS {
        true => Ok(TreeNodeRecursion::Stop),
        false => Ok(TreeNodeRecursion::Continue),
    })?;
    Ok(walk == TreeNodeRecursion::Stop)
}

/// Makes one union of a chain, from the top. DataFusion's rule starts at the bottom.
#[derive(Debug)]
pub(super) struct FlattenUnions;

impl OptimizerRule for FlattenUnions {
    fn name(&self) -> &str {
        "flatten_unions"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        mut plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let changed = match &mut plan {
            LogicalPlan::Union(union) => flatten(union, false),
            LogicalPlan::Distinct(Distinct::All(input)) => match Arc::make_mut(input) {
                LogicalPlan::Union(union) => flatten(union, true),
                _ => false,
            },
            _ => false,
        };
        Ok(Transformed::new_transformed(plan, changed))
    }
}

fn flatten(union: &mut Union, is_distinct: bool) -> bool {
    let before = union.inputs.len();
    let mut pending = Vec::from_iter(union.inputs.drain(..).rev());
    while let Some(input) = pending.pop() {
        let rows = match input.as_ref() {
            LogicalPlan::Distinct(Distinct::All(rows)) if is_distinct => rows,
            _ => &input,
        };
        match rows.as_ref() {
            LogicalPlan::Union(inner) => pending.extend(inner.inputs.iter().rev().cloned()),
            _ => union.inputs.push(input),
        }
    }
    union.inputs.len() > before
}
