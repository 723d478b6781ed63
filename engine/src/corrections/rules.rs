//! Amends DataFusion's logical rules in place, which costs no further pass over the plan.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::{null_safe_joins, selected_tests};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;
type Rewrite = fn(&Rule, LogicalPlan, &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>>;

pub(super) fn amend(rules: &mut [Rule]) {
    for rule in rules {
        let rewrite: Rewrite = match rule.name() {
            "decorrelate_predicate_subquery" => |rule, plan, config| {
                selected_tests::join(plan, config)?
                    .transform_data(|plan| rule.rewrite(plan, config))
            },
            "extract_equijoin_predicate" => |rule, plan, config| {
                null_safe_joins::loosen(plan).transform_data(|plan| rule.rewrite(plan, config))
            },
            "eliminate_cross_join" => |rule, plan, config| {
                null_safe_joins::set_apart(plan)?.transform_data(|plan| rule.rewrite(plan, config))
            },
            "push_down_filter" => |rule, plan, config| match filters_total(&plan) {
                true => Ok(Transformed::no(plan)),
                false => rule.rewrite(plan, config),
            },
            _ => continue,
        };
        *rule = Arc::new(Amended { rule: Arc::clone(rule), rewrite });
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
        (self.rewrite)(&self.rule, plan, config)
    }
}
