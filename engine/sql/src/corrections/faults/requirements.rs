//! Adds the shuffles and sorts that operators need, by those of DataFusion's steps that are safe.
//!
//! Sorts are not pushed down: a sort would pass beneath a limit or an offset, and its own limit
//! beneath a window or a `DISTINCT`. No window is computed backwards to share another's sort, since
//! that reverses what `array_agg` gathers.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_expr::window::{StandardWindowExpr, WindowExpr};
use datafusion::physical_optimizer::enforce_distribution::{
    adjust_input_keys_ordering, ensure_distribution, reorder_join_keys_to_inputs,
};
use datafusion::physical_optimizer::enforce_sorting::replace_with_order_preserving_variants::replace_with_order_preserving_variants;
use datafusion::physical_optimizer::enforce_sorting::{
    ensure_sorting, parallelize_sorts, replace_with_partial_sort,
};
use datafusion::physical_optimizer::utils::add_sort_above;
use datafusion::physical_plan::tree_node::PlanContext;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{InputOrderMode, replace_children_if_necessary};
use pelton_base::planning::stop_if_cancelled;
use pelton_base::plans::{PhysicalPlan, windows_of};

/// An operator, and a flag whose meaning is the step's own.
type Flagged = PlanContext<bool>;

pub(in crate::corrections) fn ensure(
    plan: PhysicalPlan,
    config: &ConfigOptions,
) -> Result<PhysicalPlan> {
    let mut plan = match config.optimizer.top_down_join_key_reordering {
        true => {
            PlanContext::new_default(plan).transform_down(adjust_input_keys_ordering)?.data.plan
        }
        false => plan
            .transform_up(|plan| reorder_join_keys_to_inputs(plan).map(Transformed::yes))
            .data()?,
    };
    plan = apply(plan, |node| ensure_distribution(node, config))?;
    plan = apply(plan, ensure_sorting)?;
    if config.optimizer.repartition_sorts {
        plan = apply(plan, parallelize_sorts)?;
    }
    plan = apply(plan, |node| replace_with_order_preserving_variants(node, false, true, config))?;
    let finish = |plan| replace_with_partial_sort(plan).and_then(on_whole_partitions);
    plan.transform_up(|plan| finish(plan).map(Transformed::yes)).data()
}

/// Applies one step to every operator, and undoes its reversal of any window.
fn apply(
    plan: PhysicalPlan,
    step: impl Fn(Flagged) -> Result<Transformed<Flagged>>,
) -> Result<PhysicalPlan> {
    let order_of =
        |plan: &PhysicalPlan| windows_of(plan).first().map(|call| call.order_by().to_vec());
    let forwards = |node: Flagged| {
        stop_if_cancelled();
        let written = Arc::clone(&node.plan);
        step(node)?.map_data(|mut node| {
            if order_of(&written).is_some_and(|order| Some(order) != order_of(&node.plan))
                && let Some(order) = written.required_input_ordering().swap_remove(0)
            {
                let sorted =
                    add_sort_above(node.children.swap_remove(0), order.into_single(), None);
                node.plan = replace_children_if_necessary(written, vec![Arc::clone(&sorted.plan)])?;
                node.children.push(sorted);
            }
            Ok(node)
        })
    };
    Ok(Flagged::new_default(plan).transform_up(forwards)?.data.plan)
}

/// Whether a function with no frame may read any distance from its row, as `lead` with `IGNORE NULLS`.
fn reads_any_distance(call: &Arc<dyn WindowExpr>) -> bool {
    let standard = call.as_any().downcast_ref::<StandardWindowExpr>();
    let evaluator = standard.and_then(|call| call.get_standard_func_expr().create_evaluator().ok());
    let read = evaluator.and_then(|own| own.get_range(usize::MAX / 2, usize::MAX).ok());
    read.is_some_and(|rows| rows.start == 0 || rows.end == usize::MAX)
}

/// Row by row, `lead` with `IGNORE NULLS` stops at a run of nulls.
fn on_whole_partitions(plan: PhysicalPlan) -> Result<PhysicalPlan> {
    match plan.downcast_ref::<BoundedWindowAggExec>() {
        Some(step)
            if step.input_order_mode == InputOrderMode::Sorted
                && step.window_expr().iter().any(reads_any_distance) =>
        {
            let (calls, input) = (step.window_expr().to_vec(), Arc::clone(step.input()));
            Ok(Arc::new(WindowAggExec::try_new(calls, input, !step.partition_keys().is_empty())?))
        }
        _ => Ok(plan),
    }
}
