//! Amends DataFusion's rules in place, which costs no further pass over the plan.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DataFusionError, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

use super::growing_filters::push_small_terms;
use super::guarding_filters::{ComputeAfterFilters, guard_terms};
use super::requirements::Requirements;
use super::struct_fields::WhereSafe;
use super::{
    dependencies, is_volatile, null_safe_joins, repeated_keys, selected_tests, stacked_totals,
    top_groups,
};
use crate::error::NO_SUCH_SUBQUERY;
use crate::optimizer::Materialized;
use crate::planning::stop_if_cancelled;

pub(super) type Rule = Arc<dyn OptimizerRule + Send + Sync>;
type Rewrite = fn(&Rule, LogicalPlan, &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>>;

pub(super) fn amend(rules: &mut [Rule]) {
    for rule in rules {
        let rewrite: Rewrite = match rule.name() {
            "decorrelate_predicate_subquery" => |rule, plan, config| {
                selected_tests::join(plan, config)?
                    .transform_data(|plan| decorrelate(rule, plan, config))
            },
            "scalar_subquery_to_join" | "decorrelate_lateral_join" => decorrelate,
            "extract_equijoin_predicate" => |rule, plan, config| {
                null_safe_joins::loosen(plan).transform_data(|plan| rule.rewrite(plan, config))
            },
            "eliminate_cross_join" => |rule, plan, config| {
                null_safe_joins::set_apart(plan)?.transform_data(|plan| rule.rewrite(plan, config))
            },
            "replace_distinct_aggregate" => |rule, plan, config| {
                rule.rewrite(repeated_keys::of_distinct(dependencies::check_inputs(plan)?), config)
            },
            "eliminate_duplicated_expr" => |rule, plan, config| {
                repeated_keys::of_aggregates(dependencies::check_inputs(plan)?)?
                    .transform_data(|plan| rule.rewrite(plan, config))
            },
            "push_down_filter" => |rule, plan, config| match filters_total(&plan)
                || is_lifted(&plan)
                || is_pinned(&plan)
            {
                true => Ok(Transformed::no(plan)),
                false => push_small_terms(plan, |plan| rule.rewrite(guard_terms(plan), config)),
            },
            // It would drop the repeats of a row, for each of which a volatile call is made.
            "eliminate_join" => |rule, plan, config| match is_volatile(&plan)? {
                true => Ok(Transformed::no(plan)),
                false => rule.rewrite(dependencies::check_all(plan)?, config),
            },
            "optimize_projections" => {
                |rule, plan, config| rule.rewrite(dependencies::check_all(plan)?, config)
            }
            "extract_leaf_expressions" | "push_down_leaf_projections" => {
                *rule = Arc::new(WhereSafe(Arc::clone(rule)));
                continue;
            }
            _ => continue,
        };
        *rule = Arc::new(Amended { rule: Arc::clone(rule), rewrite });
    }
}

pub(super) fn amend_physical(rules: &mut Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>>) {
    // It miscounts the rows that stacked windows, `IGNORE NULLS` and negative offsets look ahead.
    rules.retain(|rule| rule.name() != "LimitPushPastWindows");
    for rule in rules {
        match rule.name() {
            "EnsureRequirements" => *rule = Arc::new(Requirements),
            "ProjectionPushdown" => *rule = Arc::new(ComputeAfterFilters(Arc::clone(rule))),
            "LimitAggregation" => *rule = Arc::new(Unless(Arc::clone(rule), top_groups::misleads)),
            "aggregate_statistics" => {
                *rule = Arc::new(Unless(Arc::clone(rule), stacked_totals::misleads))
            }
            _ => {}
        }
    }
}

type Plan = Arc<dyn ExecutionPlan>;

/// Skips a rule for a plan that has a step at which it would go wrong.
#[derive(Debug)]
struct Unless(Arc<dyn PhysicalOptimizerRule + Send + Sync>, fn(&Plan) -> Result<bool>);

impl PhysicalOptimizerRule for Unless {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if plan.exists(self.1)? { Ok(plan) } else { self.0.optimize(plan, config) }
    }
}

/// The user's names have been found by now, so one that is missing was lost on its way up.
fn decorrelate(
    rule: &Rule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    rule.rewrite(plan, config).map_err(|error| match error.find_root() {
        DataFusionError::SchemaError(..) | DataFusionError::Plan(_) => {
            DataFusionError::Plan(NO_SUCH_SUBQUERY.into())
        }
        _ => error,
    })
}

/// A filter that names the outer query must stay above the columns that were made for it.
fn is_lifted(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Filter(filter) if filter.predicate.contains_outer())
}

/// A volatile condition holds for the rows that it is written over. The readings of a materialized
/// table must all have the same plan.
fn is_pinned(plan: &LogicalPlan) -> bool {
    let is_volatile = |condition: Option<&Expr>| condition.is_some_and(Expr::is_volatile);
    match plan {
        LogicalPlan::Filter(filter) => filter.predicate.is_volatile() || is_pinned(&filter.input),
        LogicalPlan::Join(join) => is_volatile(join.filter.as_ref()),
        other => Materialized::is(other),
    }
}

/// Whether it filters an aggregate that gives a row even if its input has none. DataFusion would move
/// a term that names no column, such as `NULL` or a subquery, beneath that.
fn filters_total(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Filter(filter) => filters_total(&filter.input),
        LogicalPlan::Aggregate(step) => {
            matches!(step.group_expr.first(), None | Some(Expr::GroupingSet(_)))
        }
        _ => false,
    }
}

#[derive(Debug)]
struct Amended {
    rule: Rule,
    rewrite: Rewrite,
}

impl OptimizerRule for Amended {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        stop_if_cancelled();
        (self.rewrite)(&self.rule, plan, config)
    }
}
