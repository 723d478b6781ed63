//! Lets a query be cancelled while a join pairs every row with every other.
//!
//! DataFusion yields only where it reads rows, and such a join can give billions between two reads.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{CrossJoinExec, NestedLoopJoinExec};
use pelton_operators::GpuExec;

type Plan = Arc<dyn ExecutionPlan>;

/// For a plan that has been placed, and is about to run.
pub(crate) fn yield_after_joins(plan: Plan) -> Result<Plan> {
    rewrite(plan).data()
}

fn multiplies(node: &Plan) -> bool {
    node.is::<CrossJoinExec>() || node.is::<NestedLoopJoinExec>()
}

fn rewrite(plan: Plan) -> Result<Transformed<Plan>> {
    match plan.downcast_ref::<GpuExec>() {
        Some(offloaded) if plan.exists(|node| Ok(multiplies(node)))? => {
            Ok(Transformed::yes(Arc::new(offloaded.map_cpu_plans(yield_after_joins)?)))
        }
        Some(_) => Ok(Transformed::no(plan)),
        None => plan.map_children(rewrite)?.transform_data(|plan| {
            Ok(match multiplies(&plan) {
                true => Transformed::yes(Arc::new(CooperativeExec::new(plan)) as Plan),
                false => Transformed::no(plan),
            })
        }),
    }
}
