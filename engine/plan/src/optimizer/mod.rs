//! Pelton's query planner: what it adds to DataFusion's optimizer, and what it leaves out.
//!
//! No rewrite here changes an answer, whatever the estimates say.

mod cost;
mod distinct;
mod estimate;
mod joins;
mod long_chains;
mod optional;
mod physical;
mod planner;
mod recursion;
mod repeats;
mod rewrite;
mod shape;

use std::sync::Arc;

use datafusion::common::{JoinType, extensions_options};
use datafusion::config::{ConfigExtension, ConfigOptions};
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

pub use self::distinct::has_distinct_values;
pub(crate) use self::optional::has_rewrites;
pub use self::shape::Shape;

extensions_options! {
    /// The `planner.*` settings.
    pub struct PlannerOptions {
        /// Order joins and choose their build sides from statistics.
        pub reorder_joins: bool, default = true
        /// Compute an aggregate that a query repeats only once.
        pub reuse_subplans: bool, default = true
        /// Keep the plan of a query that runs on the GPU, for the same query with other literals.
        pub reuse_plans: bool, default = true
        /// Compute distinct aggregates by grouping on their values, which can spill.
        pub distinct_as_groups: bool, default = false
        /// The most rounds of a recursive query.
        pub max_recursion: usize, default = 100_000
    }
}

impl ConfigExtension for PlannerOptions {
    const PREFIX: &'static str = "planner";
}

impl PlannerOptions {
    pub fn of(config: &ConfigOptions) -> Self {
        config.extensions.get::<Self>().cloned().unwrap_or_default()
    }
}

/// Adds the planner to a session whose configuration has been set.
pub fn install(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let options = builder.config().get_or_insert_default().options_mut();
    options.extensions.insert(PlannerOptions::of(options));
    options.extensions.insert(optional::OptimizerOptions::default());
    let rules = &mut builder.optimizer().get_or_insert_default().rules;
    let unions = rules.iter().position(|rule| rule.name() == "optimize_unions");
    rules.insert(unions.expect("DataFusion has that rule"), Arc::new(long_chains::FlattenUnions));
    optional::make_optional(rules);
    *builder.physical_optimizers() = Some(PhysicalOptimizer::with_rules(physical::rules()));
    builder.with_query_planner(Arc::new(planner::CostBasedPlanner))
}

pub fn gives_no_left_row_alone(join_type: JoinType) -> bool {
    use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
    matches!(join_type, Inner | Right | RightSemi | RightAnti | RightMark)
}
