//! Hides the functional dependencies that DataFusion would infer wrongly, and then rely on.
//!
//! It takes the key of a `GROUP BY` to decide all other columns, even after an `unnest`, an outer
//! join or a finer grouping. It then adds keys to groups, and drops keys of groups and sorts.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Dependency, FunctionalDependencies, Result};
use datafusion::logical_expr::{
    Aggregate, Expr, Join, LogicalPlan, Projection, SubqueryAlias, TableScan, Union, Unnest, Window,
};

/// The same rows, with no dependencies among their columns until the schema is computed again.
pub fn forget(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if plan.schema().functional_dependencies().is_empty() {
        return Ok(Transformed::no(plan));
    }
    match &mut plan {
        LogicalPlan::Aggregate(Aggregate { schema, .. })
        | LogicalPlan::Join(Join { schema, .. })
        | LogicalPlan::Projection(Projection { schema, .. })
        | LogicalPlan::SubqueryAlias(SubqueryAlias { schema, .. })
        | LogicalPlan::TableScan(TableScan { projected_schema: schema, .. })
        | LogicalPlan::Union(Union { schema, .. })
        | LogicalPlan::Unnest(Unnest { schema, .. })
        | LogicalPlan::Window(Window { schema, .. }) => {
            let none = FunctionalDependencies::empty();
            *schema = Arc::new(DFSchema::clone(schema).with_functional_dependencies(none)?);
            Ok(Transformed::yes(plan))
        }
        // The others have their input's schema.
        _ => plan.map_children(forget),
    }
}

/// Leaves the inputs of one step only the dependencies that are sure to hold.
pub(in crate::corrections) fn check_inputs(plan: LogicalPlan) -> Result<LogicalPlan> {
    let is_reader = matches!(
        plan,
        LogicalPlan::Aggregate(_)
            | LogicalPlan::Distinct(_)
            | LogicalPlan::Join(_)
            | LogicalPlan::Sort(_)
    );
    if !is_reader || plan.inputs().into_iter().all(is_sound) {
        return Ok(plan);
    }
    let check = |input| if is_sound(&input) { Ok(Transformed::no(input)) } else { forget(input) };
    Ok(plan.map_children(check)?.data)
}

/// Does the same for every step, for a rule that walks the plan by itself.
pub(in crate::corrections) fn check_all(plan: LogicalPlan) -> Result<LogicalPlan> {
    Ok(plan.transform_up_with_subqueries(|step| check_inputs(step).map(Transformed::no))?.data)
}

/// Whether its dependencies say no more than that an aggregate has one row for each whole key, or
/// are the keys that a table declares.
fn is_sound(plan: &LogicalPlan) -> bool {
    let mut dependencies = plan.schema().functional_dependencies().iter();
    dependencies.all(|dependency| {
        dependency.mode == Dependency::Single
            && has_unique_key(plan, dependency.source_indices.len(), dependency.nullable)
    })
}

fn has_unique_key(plan: &LogicalPlan, columns: usize, is_nullable: bool) -> bool {
    match plan {
        LogicalPlan::Aggregate(step) => {
            step.group_expr.len() == columns
                && !matches!(step.group_expr.first(), Some(Expr::GroupingSet(_)))
        }
        LogicalPlan::TableScan(_) => !is_nullable,
        LogicalPlan::Filter(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Projection(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::SubqueryAlias(_) => has_unique_key(plan.inputs()[0], columns, is_nullable),
        _ => false,
    }
}
