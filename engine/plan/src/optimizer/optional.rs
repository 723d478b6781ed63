//! The `optimizer.rewrites` setting, which leaves only the rules that a plan needs in order to run.
//!
//! A query that answers differently without the other rules has met a fault in one of them.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, extensions_options};
use datafusion::config::{ConfigExtension, ConfigOptions};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use pelton_base::planning::stop_if_cancelled;
use pelton_base::plans::{check_logical_rules, input_schema, rewrite_expressions};

use super::long_chains::has_many_joins;

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

extensions_options! {
    /// The `optimizer.*` settings.
    pub struct OptimizerOptions {
        /// Rewrite plans to make them faster. Without this, a query runs as it is written.
        pub rewrites: bool, default = true
    }
}

impl ConfigExtension for OptimizerOptions {
    const PREFIX: &'static str = "optimizer";
}

pub(crate) fn has_rewrites(config: &ConfigOptions) -> bool {
    config.extensions.get::<OptimizerOptions>().is_none_or(|options| options.rewrites)
}

/// These put operators that can run in the place of those that cannot.
const NEEDED: &[&str] = &[
    "decorrelate_lateral_join",
    "decorrelate_predicate_subquery",
    "eliminate_duplicated_expr",
    "extract_equijoin_predicate",
    "replace_distinct_aggregate",
    "rewrite_set_comparison",
    "scalar_subquery_to_join",
];

pub(super) fn make_optional(rules: &mut [Rule]) {
    let hooked = ["eliminate_cross_join", "optimize_projections", "simplify_expressions"];
    check_logical_rules(NEEDED.iter().copied().chain(hooked));
    for rule in rules.iter_mut().filter(|rule| !NEEDED.contains(&rule.name())) {
        *rule = Arc::new(Optional(Arc::clone(rule)));
    }
}

#[derive(Debug)]
struct Optional(Rule);

impl OptimizerRule for Optional {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        stop_if_cancelled();
        match self.name() {
            "eliminate_cross_join" if has_many_joins(&plan)? => Ok(Transformed::no(plan)),
            _ if has_rewrites(&config.options()) => self.0.rewrite(plan, config),
            "simplify_expressions" => expand_functions(plan, config),
            // A subquery that has become a join can have more columns than the steps above it know.
            "optimize_projections" => plan
                .transform_up_with_subqueries(|step| step.recompute_schema().map(Transformed::yes)),
            _ => Ok(Transformed::no(plan)),
        }
    }
}

/// The part of simplification that a plan needs. Functions such as `coalesce` and `now` only stand
/// for other expressions, and many arguments must be literals.
fn expand_functions(
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let context = SimplifyContext::builder()
        .with_schema(input_schema(&plan)?)
        .with_config_options(config.options())
        .with_query_execution_start_time(config.query_execution_start_time())
        .build();
    let simplifier = ExprSimplifier::new(context.clone());
    rewrite_expressions(plan, |expr, _| match expr {
        constant if has_only_literals(&constant)? => {
            simplifier.simplify(constant).map(Transformed::yes)
        }
        Expr::ScalarFunction(call) => Ok(match call.func.simplify(call.args, &context)? {
            ExprSimplifyResult::Simplified(expanded) => Transformed::yes(expanded),
            ExprSimplifyResult::Original(arguments) => Transformed::no(call.func.call(arguments)),
        }),
        other => Ok(Transformed::no(other)),
    })
}

fn has_only_literals(expr: &Expr) -> Result<bool> {
    let is_other =
        |part: &Expr| Ok(!std::ptr::eq(part, expr) && !matches!(part, Expr::Literal(..)));
    Ok(!matches!(expr, Expr::Column(_) | Expr::Literal(..)) && !expr.exists(is_other)?)
}
