//! What Spark's dialect changes in a statement's whole plan.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{LogicalPlan, WriteOp};

use super::characters;

pub fn settle(plan: LogicalPlan) -> Result<LogicalPlan> {
    // These need their table's scan as it is.
    let changes_rows = plan.exists(|node| {
        Ok(matches!(node, LogicalPlan::Dml(own) if !matches!(own.op, WriteOp::Insert(_))))
    })?;
    let padded = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Dml(mut change) => {
            characters::on_write(&mut change)?;
            Ok(Transformed::yes(LogicalPlan::Dml(change)))
        }
        other if changes_rows => Ok(Transformed::no(other)),
        other => characters::on_read(other),
    })?;
    Ok(padded.data)
}
