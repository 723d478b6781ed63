//! DataFusion's physical rules, with its choice of build sides only where the planner made none, and
//! with the optional ones only under `optimizer.rewrites`.

use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use pelton_base::plans::{PhysicalPlan, PhysicalRule, amend, physical_rule, wrap};

use super::PlannerOptions;
use super::optional::has_rewrites;
use super::recursion::limit_rounds;

/// A plan cannot run without these.
const NEEDED: [&str; 4] =
    ["EnsureCooperative", "EnsureRequirements", "OutputRequirements", "SanityCheckPlan"];
const BUILD_SIDES: &str = "join_selection";

pub fn rules() -> Vec<PhysicalRule> {
    let mut rules = PhysicalOptimizer::new().rules;
    for name in NEEDED {
        amend(&mut rules, name, |rule, plan, config| rule.optimize(plan, config));
    }
    amend(&mut rules, BUILD_SIDES, |rule, plan, config| {
        match has_unchosen_build_sides(&plan, config) {
            true => rule.optimize(plan, config),
            false => Ok(plan),
        }
    });
    for rule in
        rules.iter_mut().filter(|rule| rule.name() != BUILD_SIDES && !NEEDED.contains(&rule.name()))
    {
        wrap(
            rule,
            |rule, plan, config| {
                if has_rewrites(config) { rule.optimize(plan, config) } else { Ok(plan) }
            },
        );
    }
    rules.push(physical_rule("limit_recursion", limit_rounds));
    rules
}

/// DataFusion's choice of build sides would undo the planner's.
fn has_unchosen_build_sides(plan: &PhysicalPlan, config: &ConfigOptions) -> bool {
    let unchosen = |node: &PhysicalPlan| {
        node.downcast_ref::<HashJoinExec>().is_some_and(|join| join.mode == PartitionMode::Auto)
    };
    let is_unordered = has_rewrites(config) && !PlannerOptions::of(config).reorder_joins;
    is_unordered || any(plan, &unchosen)
}

fn any(plan: &PhysicalPlan, test: &dyn Fn(&PhysicalPlan) -> bool) -> bool {
    test(plan) || plan.children().into_iter().any(|child| any(child, test))
}
