//! Sorts again where DataFusion has lost track of an order, and would refuse its own plan.
//!
//! It cannot add up the orders of a union's inputs if one of them has constant or equal keys.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::sorts::sort::SortExec;
use pelton_base::plans::{PhysicalPlan, PhysicalRule};

pub(in crate::corrections) fn mend_for_check(
    rule: &PhysicalRule,
    plan: PhysicalPlan,
    config: &ConfigOptions,
) -> Result<PhysicalPlan> {
    let checked = rule.optimize(Arc::clone(&plan), config);
    checked.or_else(|_| rule.optimize(plan.transform_up(sort_inputs).data()?, config))
}

fn sort_inputs(plan: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    let mut orders = plan.required_input_ordering().into_iter();
    plan.map_children(|input| {
        let Some(order) = orders.next().flatten().map(|choices| choices.into_single()) else {
            return Ok(Transformed::no(input));
        };
        if input.equivalence_properties().ordering_satisfy_requirement(order.clone())? {
            return Ok(Transformed::no(input));
        }
        let sort = SortExec::new(order.into(), input).with_preserve_partitioning(true);
        Ok(Transformed::yes(Arc::new(sort) as PhysicalPlan))
    })
}
