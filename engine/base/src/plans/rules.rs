//! Makes rules of functions, and hooks them into DataFusion's.
//!
//! A hook names its rule. It panics if DataFusion no longer has that, so that an upgrade cannot
//! silently bring a mended fault back.

use std::fmt;
use std::sync::{Arc, LazyLock};

use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::optimizer::Optimizer;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;

use crate::planning::stop_if_cancelled;

pub type PhysicalPlan = Arc<dyn ExecutionPlan>;
pub type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

type Optimize = dyn Fn(PhysicalPlan, &ConfigOptions) -> Result<PhysicalPlan> + Send + Sync;

/// A rule that keeps the schema of a plan.
pub fn physical_rule(
    name: &str,
    optimize: impl Fn(PhysicalPlan, &ConfigOptions) -> Result<PhysicalPlan> + Send + Sync + 'static,
) -> PhysicalRule {
    Arc::new(FunctionRule { name: name.into(), keeps_schema: true, optimize: Box::new(optimize) })
}

/// Puts a function in the place of a rule. It is given that rule, and may call it.
pub fn wrap(
    rule: &mut PhysicalRule,
    hook: impl Fn(&PhysicalRule, PhysicalPlan, &ConfigOptions) -> Result<PhysicalPlan>
    + Send
    + Sync
    + 'static,
) {
    let (name, keeps_schema, inner) = (rule.name().into(), rule.schema_check(), Arc::clone(rule));
    let optimize = Box::new(move |plan, config: &ConfigOptions| hook(&inner, plan, config));
    *rule = Arc::new(FunctionRule { name, keeps_schema, optimize });
}

/// Wraps each rule of a name. A session of the caller's own may have left it out.
pub fn amend(
    rules: &mut [PhysicalRule],
    name: &str,
    hook: fn(&PhysicalRule, PhysicalPlan, &ConfigOptions) -> Result<PhysicalPlan>,
) {
    static STOCK: LazyLock<Vec<PhysicalRule>> = LazyLock::new(|| PhysicalOptimizer::new().rules);
    assert!(STOCK.iter().any(|rule| rule.name() == name), "DataFusion has no rule {name}");
    rules.iter_mut().filter(|rule| rule.name() == name).for_each(|rule| wrap(rule, hook));
}

/// Panics unless DataFusion has a logical rule of each name.
pub fn check_logical_rules<'a>(names: impl IntoIterator<Item = &'a str>) {
    let stock = Optimizer::new().rules;
    for name in names {
        assert!(stock.iter().any(|rule| rule.name() == name), "DataFusion has no rule {name}");
    }
}

struct FunctionRule {
    name: String,
    keeps_schema: bool,
    optimize: Box<Optimize>,
}

impl fmt::Debug for FunctionRule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PhysicalOptimizerRule for FunctionRule {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema_check(&self) -> bool {
        self.keeps_schema
    }

    fn optimize(&self, plan: PhysicalPlan, config: &ConfigOptions) -> Result<PhysicalPlan> {
        stop_if_cancelled();
        (self.optimize)(plan, config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic = "DataFusion has no rule Renamed"]
    fn a_hook_of_a_physical_rule_that_is_gone_fails() {
        amend(&mut [], "SanityCheckPlan", |_, plan, _| Ok(plan));
        amend(&mut [], "Renamed", |_, plan, _| Ok(plan));
    }

    #[test]
    #[should_panic = "DataFusion has no rule renamed"]
    fn a_hook_of_a_logical_rule_that_is_gone_fails() {
        check_logical_rules(["push_down_filter", "renamed"]);
    }
}
