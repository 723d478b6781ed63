//! Sees each table of a statement's `FROM` clauses as it is planned.

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{SetExpr, TableFactor, Values};
use pelton_base::planning::stop_if_cancelled;
use pelton_base::plans::Materialized;

use super::common_tables::Reading;
use super::has_clauses;
use crate::corrections::{UnionTypes, forget_dependencies, is_volatile};

#[derive(Debug, Default)]
pub(super) struct Relations(UnionTypes);

impl RelationPlanner for Relations {
    fn plan_relation(
        &self,
        table: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        stop_if_cancelled();
        if let TableFactor::Derived { subquery, alias: None, .. } = &table
            && let SetExpr::Values(values) = subquery.body.as_ref()
            && !has_clauses(subquery)
        {
            let plan = with_own_types(values, context)?;
            return Ok(RelationPlanning::Planned(PlannedRelation::new(plan, None).into()));
        }
        let reading = Reading::of(&table);
        let mut planning = self.0.plan_relation(table, context)?;
        if let RelationPlanning::Planned(planned) = &mut planning {
            let mut plan = forget_dependencies(std::mem::take(&mut planned.plan))?.data;
            if let Some(Reading { table, is_materialized }) = reading
                && (is_materialized || is_volatile(&plan)?)
                && !plan.exists(|step| Ok(step.contains_outer_reference()))?
            {
                plan = Materialized::reading(table, plan);
            }
            planned.plan = plan;
        }
        Ok(planning)
    }
}

fn with_own_types(
    values: &Values,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let no_columns = DFSchema::empty();
    let rows = values.rows.iter().map(|row| {
        row.iter().map(|value| context.sql_to_expr(value.clone(), &no_columns)).collect()
    });
    LogicalPlanBuilder::values(rows.collect::<Result<_>>()?)?.build()
}
