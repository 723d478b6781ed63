//! Stops the filters that DataFusion would push down a physical plan wrongly.
//!
//! It follows a filter's columns by their names, which a join of two tables can have twice. So while
//! its rule runs, fences stand in the plan, and each turns back the filters that use certain names.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterDescription, FilterDescription, FilterPushdownPhase,
};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use itertools::Itertools;
use pelton_base::plans::{PhysicalPlan, PhysicalRule};

pub(in crate::corrections) fn around_pushdown(
    rule: &PhysicalRule,
    plan: PhysicalPlan,
    config: &ConfigOptions,
) -> Result<PhysicalPlan> {
    let fenced = plan.transform_down(fence_inputs).data()?;
    remove_all(rule.optimize(fenced, config)?)
}

/// A fence that stops no filter. Like every fence, it stops projections.
pub(in crate::corrections) fn over(input: PhysicalPlan) -> PhysicalPlan {
    Arc::new(Fence { input, names: HashSet::new() })
}

pub(in crate::corrections) fn remove_all(plan: PhysicalPlan) -> Result<PhysicalPlan> {
    let remove = |plan: PhysicalPlan| match plan.downcast_ref::<Fence>() {
        Some(fence) => Ok(Transformed::yes(Arc::clone(&fence.input))),
        None => Ok(Transformed::no(plan)),
    };
    plan.transform_up(remove).data()
}

fn fence_inputs(plan: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    if plan.is::<Fence>() {
        return Ok(Transformed::no(plan));
    }
    let mut positions = 0..;
    Arc::clone(&plan).map_children(|input| {
        let mut names = misleading_names(&plan, positions.next().unwrap_or_default(), &input);
        // An operator that takes a filter in looks for its columns in its own input.
        for holder in input.children().into_iter().chain([&input]) {
            let schema = holder.schema();
            names.extend(schema.fields().iter().map(|field| field.name()).duplicates().cloned());
        }
        // A filter would take a volatile call with it, and make that call again.
        if has_volatile_call(&input)? {
            names.extend(input.schema().fields().iter().map(|field| field.name().clone()));
        }
        // A filter would take a copy of the expression, and so multiply in a chain of such steps.
        if let Some(projection) = input.downcast_ref::<ProjectionExec>() {
            let multiplying = projection.expr().iter().filter(|own| column_uses(&own.expr) > 1);
            names.extend(multiplying.map(|own| own.alias.clone()));
        }
        Ok(match names.is_empty() {
            true => Transformed::no(input),
            false => Transformed::yes(Arc::new(Fence { input, names }) as PhysicalPlan),
        })
    })
}

fn column_uses(expr: &Arc<dyn PhysicalExpr>) -> usize {
    usize::from(expr.is::<Column>()) + expr.children().into_iter().map(column_uses).sum::<usize>()
}

fn has_volatile_call(plan: &PhysicalPlan) -> Result<bool> {
    let walk = plan.apply_expressions(&mut |expr| {
        Ok(if is_volatile(expr) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    Ok(walk == TreeNodeRecursion::Stop)
}

/// The names under which a filter would reach one input of `plan`, and be untrue of it.
fn misleading_names(plan: &PhysicalPlan, position: usize, input: &PhysicalPlan) -> HashSet<String> {
    let name_of = |expr: &Arc<dyn PhysicalExpr>| {
        expr.downcast_ref::<Column>().map(|column| column.name().to_owned())
    };
    let names =
        |plan: &PhysicalPlan| plan.schema().fields().iter().map(|f| f.name().clone()).collect_vec();
    // Each column's name above, and that of its values in the input.
    let pairs: Vec<(String, Option<String>)> =
        if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
            let keys = aggregate.group_expr().expr();
            // The filter of its bounds so far overlooks each `min` or `max` that has no bound.
            if keys.is_empty() && aggregate.aggr_expr().len() > 1 {
                return names(input).into_iter().collect();
            }
            keys.iter().map(|(key, name)| (name.clone(), name_of(key))).collect()
        } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
            // A filter of the keys also goes to the side that a semi join only tests.
            let pair = |(left, right): &(_, _)| match (join.join_type(), position) {
                (JoinType::LeftSemi, 1) => Some((name_of(left)?, name_of(right))),
                (JoinType::RightSemi, 0) => Some((name_of(right)?, name_of(left))),
                _ => None,
            };
            join.on().iter().filter_map(pair).collect()
        } else if plan.is::<UnionExec>() {
            names(plan).into_iter().zip(names(input).into_iter().map(Some)).collect()
        } else {
            Vec::new()
        };
    let renamed = pairs.into_iter().filter(|(above, below)| Some(above) != below.as_ref());
    renamed.map(|(above, _)| above).collect()
}

#[derive(Debug)]
struct Fence {
    input: PhysicalPlan,
    names: HashSet<String>,
}

impl DisplayAs for Fence {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl ExecutionPlan for Fence {
    fn name(&self) -> &str {
        "Fence"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&PhysicalPlan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<PhysicalPlan>) -> Result<PhysicalPlan> {
        Ok(Arc::new(Self { input: inputs.swap_remove(0), names: self.names.clone() }))
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("a fence was left in the plan")
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        let (barred, free): (Vec<_>, Vec<_>) = (filters.iter().flat_map(collect_columns))
            .partition(|column| self.names.contains(column.name()));
        let allowed = free.iter().map(Column::index);
        let allowed = allowed.filter(|&at| barred.iter().all(|column| column.index() != at));
        let passed = ChildFilterDescription::from_child_with_allowed_indices(
            &filters,
            allowed.collect(),
            &self.input,
        );
        Ok(FilterDescription::new().with_child(passed?))
    }
}
