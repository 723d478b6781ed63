//! Hides the orders, constants and keys that DataFusion would infer wrongly, and then rely on.

use std::sync::Arc;

use datafusion::common::Constraint::{PrimaryKey, Unique};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::SetMonotonicity;
use datafusion::physical_expr::expressions::{CastExpr, Column, case, lit};
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, WindowExpr,
};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{
    HashJoinExec, NestedLoopJoinExec, PiecewiseMergeJoinExec, SortMergeJoinExec,
};
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, PhysicalExpr};
use pelton_base::plans::{PhysicalPlan, windows_of};

/// Must run before the rules that leave out sorts and shuffles.
pub(in crate::corrections) fn hide(plan: PhysicalPlan, _: &ConfigOptions) -> Result<PhysicalPlan> {
    plan.transform_up(|plan| {
        let plan = of_grouping_sets(plan)?.transform_data(of_outer_joins)?;
        plan.transform_data(of_moved_keys)?.transform_data(of_windows)
    })
    .data()
}

/// A key that is constant, sorted or equal to another in the input is taken to be so in the output,
/// where some sets make it null.
fn of_grouping_sets(plan: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    let makes_nulls = plan.downcast_ref::<AggregateExec>().is_some_and(|step| {
        step.mode().input_mode() == AggregateInputMode::Raw
            && step.group_expr().groups().iter().any(|nulls| nulls.contains(&true))
    });
    if !makes_nulls {
        return Ok(Transformed::no(plan));
    }
    plan.map_children(without_properties)
}

/// A column of the optional side that is constant, or equal to something computed, is taken to stay
/// so, though it is null where no row matches.
fn of_outer_joins(plan: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    let join_type = (plan.downcast_ref().map(HashJoinExec::join_type).copied())
        .or(plan.downcast_ref().map(NestedLoopJoinExec::join_type).copied())
        .or(plan.downcast_ref().map(SortMergeJoinExec::join_type))
        .or(plan.downcast_ref().map(PiecewiseMergeJoinExec::join_type));
    let mut are_optional = match join_type {
        Some(JoinType::Left) => [false, true],
        Some(JoinType::Right) => [true, false],
        Some(JoinType::Full) => [true, true],
        _ => return Ok(Transformed::no(plan)),
    }
    .into_iter();
    plan.map_children(|input| {
        let mut classes = input.equivalence_properties().eq_group().iter();
        let has_constants = !input.equivalence_properties().constants().is_empty();
        let is_misleading = has_constants || classes.any(|class| !class.iter().all(is_column));
        match are_optional.next() == Some(true) && is_misleading {
            true => without_properties(input),
            false => Ok(Transformed::no(input)),
        }
    })
}

/// The key of an aggregate is taken to stay in its place, whatever a projection puts there. Rows that
/// are in the order of that column then seem to be in any longer order too.
fn of_moved_keys(plan: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    let sorts_first = plan.required_input_ordering().iter().any(Option::is_some);
    if !sorts_first && !plan.is::<SortExec>() {
        return Ok(Transformed::no(plan));
    }
    plan.map_children(|input| {
        match (sorts_first || input.output_ordering().is_some()) && has_moved_key(&input) {
            true => without_properties(input),
            false => Ok(Transformed::no(input)),
        }
    })
}

fn has_moved_key(plan: &PhysicalPlan) -> bool {
    let keys = plan.equivalence_properties().constraints();
    let Some(input) = plan.children().pop().filter(|_| !keys.is_empty()) else { return false };
    let has_moved = match plan.downcast_ref::<ProjectionExec>() {
        Some(projection) => {
            let stays = |&at: &usize| {
                projection.expr()[at].expr.downcast_ref().map(Column::index) == Some(at)
            };
            keys != input.equivalence_properties().constraints()
                || !keys.iter().flat_map(|(PrimaryKey(own) | Unique(own))| own).all(stays)
        }
        None => plan.downcast_ref().map(FilterExec::projection).is_some_and(Option::is_some),
    };
    has_moved || has_moved_key(input)
}

fn is_column(expr: &Arc<dyn PhysicalExpr>) -> bool {
    expr.downcast_ref::<CastExpr>().map_or(expr, CastExpr::expr).is::<Column>()
}

/// Nothing is known of a union with no further rows.
fn without_properties(rows: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    let nothing = Arc::new(EmptyExec::new(rows.schema()));
    UnionExec::try_new(vec![rows, nothing]).map(Transformed::yes)
}

/// A running `min`, `max` or `count` is taken to be sorted, even if it starts with nulls or its frame
/// slides. Nothing is known of the order of a `CASE`.
fn of_windows(plan: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    let windows = windows_of(&plan);
    if !windows.iter().any(seems_sorted) {
        return Ok(Transformed::no(plan));
    }
    let schema = plan.schema();
    let first = schema.fields().len() - windows.len();
    let columns = schema.fields().iter().enumerate().map(|(at, field)| {
        let mut value: Arc<dyn PhysicalExpr> = Arc::new(Column::new(field.name(), at));
        if at >= first && seems_sorted(&windows[at - first]) {
            value = case(None, vec![(lit(true), Arc::clone(&value))], Some(value))?;
        }
        Ok(ProjectionExpr::new(value, field.name()))
    });
    let columns = columns.collect::<Result<Vec<_>>>()?;
    Ok(Transformed::yes(Arc::new(ProjectionExec::try_new(columns, plan)?)))
}

fn seems_sorted(window: &Arc<dyn WindowExpr>) -> bool {
    let window = window.as_any();
    let growing = window.downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
    let sliding = window.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr);
    growing.or(sliding).is_some_and(|call| call.set_monotonicity() != SetMonotonicity::NotMonotonic)
}
