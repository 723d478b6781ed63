//! Says where DataFusion may move the reading of a struct's fields down to the scan.
//!
//! Its rules tell columns apart by their names alone, copy the expression that made a struct, and
//! reorder the columns of steps that count on their positions.

use std::collections::HashSet;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::corrections::is_volatile;
use crate::corrections::rules::Rule;

/// Applies one of those rules to the whole of a plan that it cannot harm.
#[derive(Debug)]
pub(in crate::corrections) struct WhereSafe(pub Rule);

impl OptimizerRule for WhereSafe {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let rewrite = |step| self.0.rewrite(step, config);
        let moved = match self.0.apply_order() {
            _ if !is_safe(&plan)? => return Ok(Transformed::no(plan)),
            Some(ApplyOrder::TopDown) => plan.transform_down_with_subqueries(rewrite),
            Some(ApplyOrder::BottomUp) => plan.transform_up_with_subqueries(rewrite),
            None => rewrite(plan),
        }?;
        // A join would go on with the order of columns that its inputs had before.
        let renew = |step: LogicalPlan| match step {
            LogicalPlan::Join(_) | LogicalPlan::SubqueryAlias(_) => {
                step.recompute_schema().map(Transformed::yes)
            }
            other => Ok(Transformed::no(other)),
        };
        if moved.transformed {
            moved.data.transform_up_with_subqueries(renew).map(|own| Transformed::yes(own.data))
        } else {
            Ok(moved)
        }
    }
}

fn is_safe(plan: &LogicalPlan) -> Result<bool> {
    use LogicalPlan::{Distinct, RecursiveQuery, Union, Unnest};
    let walk = plan.apply_with_subqueries(|step| {
        Ok(match step {
            LogicalPlan::Projection(step) if reuses_name(step) => TreeNodeRecursion::Stop,
            LogicalPlan::Join(step) if repeats_name(&step.schema) => TreeNodeRecursion::Stop,
            Distinct(_) | RecursiveQuery(_) | Union(_) | Unnest(_) => TreeNodeRecursion::Stop,
            _ => TreeNodeRecursion::Continue,
        })
    })?;
    Ok(walk != TreeNodeRecursion::Stop && !is_volatile(plan)?)
}

fn repeats_name(schema: &DFSchema) -> bool {
    let mut names = HashSet::new();
    !schema.fields().iter().all(|field| names.insert(field.name()))
}

/// Whether it gives the name of a column of its input to something else.
fn reuses_name(step: &Projection) -> bool {
    step.expr.iter().zip(step.schema.fields()).any(|(expr, field)| {
        let source = if let Expr::Alias(named) = expr { &named.expr } else { expr };
        source.try_as_col().is_none_or(|column| column.name != *field.name())
            && step.input.schema().has_column_with_unqualified_name(field.name())
    })
}
