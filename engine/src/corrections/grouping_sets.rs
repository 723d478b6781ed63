//! Hides what is known of an aggregate's input from its grouping sets.
//!
//! DataFusion takes a key that is constant, sorted or equal to another in the input to be so in the
//! output, where some sets make it null. A union with no further rows has none of these properties.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::union::UnionExec;

type Plan = Arc<dyn ExecutionPlan>;

/// Must run before the rules that leave out sorts and shuffles.
#[derive(Debug)]
pub(super) struct GroupingSets;

impl PhysicalOptimizerRule for GroupingSets {
    fn name(&self) -> &str {
        "grouping_sets"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let hide = |input: Plan| {
            let nothing = Arc::new(EmptyExec::new(input.schema()));
            UnionExec::try_new(vec![input, nothing]).map(Transformed::yes)
        };
        let corrected = plan.transform_up(|plan| match plan.downcast_ref::<AggregateExec>() {
            Some(step)
                if step.mode().input_mode() == AggregateInputMode::Raw
                    && step.group_expr().groups().iter().any(|nulls| nulls.contains(&true)) =>
            {
                plan.map_children(hide)
            }
            _ => Ok(Transformed::no(plan)),
        });
        corrected.data()
    }
}
