//! Join ordering: `graph` takes a tree of joins apart, `model` prices its pieces, `search`
//! picks a new tree and `assemble` makes a plan of it. Every join's left input is its build side.

mod assemble;
mod fixed;
mod graph;
mod model;
mod search;
mod sized;

use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

pub use fixed::choose_build_side;
pub use graph::is_join_tree;
pub use sized::SizedJoin;

use super::rewrite::{Estimated, Rewriter};

/// Reorders a plan for which [`is_join_tree`] holds.
pub fn reorder(tree: &LogicalPlan, rewriter: &Rewriter) -> Result<Estimated> {
    let graph = graph::Graph::new(tree, rewriter)?;
    let model = model::Model::new(&graph);
    let cheapest = search::cheapest_tree(&model, graph.relations.len())?;
    let plan =
        assemble::Assembler { graph: &graph, model: &model }.plan(&cheapest, tree.schema())?;
    Ok(Estimated { plan, profile: model.profile(cheapest.joined.size.rows) })
}
