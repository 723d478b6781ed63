//! Amends DataFusion's rules in place, which costs no further pass over the plan.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use pelton_base::planning::stop_if_cancelled;
use pelton_base::plans::{Materialized, PhysicalRule, amend, check_logical_rules, physical_rule};

use super::faults::struct_fields::WhereSafe;
use super::faults::{
    dependencies, false_properties, fences, lost_orders, null_safe_joins, repeated_keys,
    requirements, stacked_totals, top_groups,
};
use super::growth::growing_filters::push_small_terms;
use super::is_volatile;
use super::meaning::guarding_filters::{compute_after_filters, guard_terms};

pub(super) type Rule = Arc<dyn OptimizerRule + Send + Sync>;
type Rewrite = fn(&Rule, LogicalPlan, &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>>;

const HOOKS: &[(&str, Rewrite)] = &[
    ("extract_equijoin_predicate", |rule, plan, config| {
        null_safe_joins::loosen(plan).transform_data(|plan| rule.rewrite(plan, config))
    }),
    ("eliminate_cross_join", |rule, plan, config| {
        null_safe_joins::set_apart(plan)?.transform_data(|plan| rule.rewrite(plan, config))
    }),
    ("replace_distinct_aggregate", |rule, plan, config| {
        rule.rewrite(repeated_keys::of_distinct(dependencies::check_inputs(plan)?), config)
    }),
    ("eliminate_duplicated_expr", |rule, plan, config| {
        repeated_keys::of_aggregates(dependencies::check_inputs(plan)?)?
            .transform_data(|plan| rule.rewrite(plan, config))
    }),
    ("push_down_filter", |rule, plan, config| match filters_total(&plan) || is_pinned(&plan) {
        true => Ok(Transformed::no(plan)),
        false => push_small_terms(plan, |plan| rule.rewrite(guard_terms(plan), config)),
    }),
    // It would drop the repeats of a row, for each of which a volatile call is made.
    ("eliminate_join", |rule, plan, config| match is_volatile(&plan)? {
        true => Ok(Transformed::no(plan)),
        false => rule.rewrite(dependencies::check_all(plan)?, config),
    }),
    ("optimize_projections", |rule, plan, config| {
        rule.rewrite(dependencies::check_all(plan)?, config)
    }),
];

const MOVING_FIELDS: [&str; 2] = ["extract_leaf_expressions", "push_down_leaf_projections"];

pub(super) fn amend_logical(rules: &mut [Rule]) {
    check_logical_rules(HOOKS.iter().map(|(name, _)| *name).chain(MOVING_FIELDS));
    for rule in rules {
        if let Some(&(_, rewrite)) = HOOKS.iter().find(|(name, _)| *name == rule.name()) {
            *rule = Arc::new(Amended { rule: Arc::clone(rule), rewrite });
        } else if MOVING_FIELDS.contains(&rule.name()) {
            *rule = Arc::new(WhereSafe(Arc::clone(rule)));
        }
    }
}

pub(super) fn amend_physical(rules: &mut Vec<PhysicalRule>) {
    // It miscounts the rows that stacked windows, `IGNORE NULLS` and negative offsets look ahead.
    amend(rules, "LimitPushPastWindows", |_, plan, _| Ok(plan));
    amend(rules, "EnsureRequirements", |_, plan, config| requirements::ensure(plan, config));
    amend(rules, "FilterPushdown", fences::around_pushdown);
    amend(rules, "FilterPushdown(Post)", fences::around_pushdown);
    amend(rules, "ProjectionPushdown", compute_after_filters);
    amend(rules, "SanityCheckPlan", lost_orders::mend_for_check);
    amend(rules, "LimitAggregation", |rule, plan, config| {
        match plan.exists(top_groups::misleads)? {
            true => Ok(plan),
            false => rule.optimize(plan, config),
        }
    });
    amend(rules, "aggregate_statistics", |rule, plan, config| {
        match plan.exists(stacked_totals::misleads)? {
            true => Ok(plan),
            false => rule.optimize(plan, config),
        }
    });
    rules.insert(0, physical_rule("false_properties", false_properties::hide));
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
