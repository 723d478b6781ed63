//! DataFusion's physical rules, with its choice of build sides only where the planner made none, and
//! with the optional ones only under `optimizer.rewrites`.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};

use super::PlannerOptions;
use super::optional::has_rewrites;
use super::recursion::LimitRecursion;
use crate::planning::stop_if_cancelled;

type Plan = Arc<dyn ExecutionPlan>;
type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

pub fn rules() -> Vec<Rule> {
    let guarded = |rule: Rule| -> Rule {
        match rule.name() {
            "join_selection" => Arc::new(Guarded { rule, is_needed: has_unchosen_build_sides }),
            "EnsureCooperative" | "EnsureRequirements" | "OutputRequirements"
            | "SanityCheckPlan" => rule,
            _ => Arc::new(Guarded { rule, is_needed: |_, config| has_rewrites(config) }),
        }
    };
    let rules = PhysicalOptimizer::new().rules.into_iter().map(guarded);
    rules.chain([Arc::new(LimitRecursion) as Rule]).collect()
}

/// DataFusion's choice of build sides would undo the planner's.
fn has_unchosen_build_sides(plan: &Plan, config: &ConfigOptions) -> bool {
    let unchosen = |node: &Plan| {
        node.downcast_ref::<HashJoinExec>().is_some_and(|join| join.mode == PartitionMode::Auto)
    };
    let is_unordered = has_rewrites(config) && !PlannerOptions::of(config).reorder_joins;
    is_unordered || any(plan, &unchosen)
}

fn any(plan: &Plan, test: &dyn Fn(&Plan) -> bool) -> bool {
    test(plan) || plan.children().into_iter().any(|child| any(child, test))
}

#[derive(Debug)]
struct Guarded {
    rule: Rule,
    is_needed: fn(&Plan, &ConfigOptions) -> bool,
}

impl PhysicalOptimizerRule for Guarded {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        stop_if_cancelled();
        if (self.is_needed)(&plan, config) { self.rule.optimize(plan, config) } else { Ok(plan) }
    }

    fn name(&self) -> &str {
        self.rule.name()
    }

    fn schema_check(&self) -> bool {
        self.rule.schema_check()
    }
}
