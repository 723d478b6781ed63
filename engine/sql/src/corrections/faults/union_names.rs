//! Gives each input of a union the union's names.
//!
//! DataFusion does so only for a projection. Once the other inputs prove to be empty, it picks the last
//! one's columns by name.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

pub(in crate::corrections) fn rename_inputs(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Union(union) = &plan else { return Ok(Transformed::no(plan)) };
    let schema = Arc::clone(&union.schema);
    plan.map_children(|input| {
        if input.schema().matches_arrow_schema(schema.as_arrow()) {
            return Ok(Transformed::no(input));
        }
        let columns = input.schema().columns().into_iter().zip(schema.fields());
        let columns = columns.map(|(column, field)| Expr::Column(column).alias(field.name()));
        let renamed = Projection::try_new(columns.collect(), Arc::new(input))?;
        Ok(Transformed::yes(LogicalPlan::Projection(renamed)))
    })
}
