//! Stages whose rows several others read: scalar subqueries, and subplans that a query repeats.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::physical_planning_context::{ScalarSubqueryResults, SubqueryIndex};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use pelton_base::columns::holds_floats;
use pelton_base::plans::PhysicalPlan;
use pelton_cluster::protocol::Layout;
use pelton_cluster::shuffle::Part;
use pelton_operators::ReuseExec;

use super::Stages;
use super::exchanges::task_reader;
use super::piece::Piece;
use crate::monitor::steps::all_nodes;

/// A scalar subquery that is a stage. A task fetches its value before it reads its own plan, in which
/// the value is then a literal that can prune files.
#[derive(Debug)]
pub(crate) struct Subquery {
    results: ScalarSubqueryResults,
    index: SubqueryIndex,
    pub stage: usize,
}

impl Subquery {
    #[allow(deprecated)]
    pub fn is_read_by(&self, expr: &ScalarSubqueryExpr) -> bool {
        self.results == *expr.results() && self.index == expr.index()
    }
}

/// An empty entry for each subplan of which there are several copies.
pub(super) fn repeated_in(plan: &PhysicalPlan) -> HashMap<usize, Option<Piece>> {
    let copies = all_nodes(plan).into_iter().filter_map(|node| node.downcast_ref());
    let mut numbers = Vec::from_iter(copies.map(ReuseExec::number));
    numbers.sort_unstable();
    numbers.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| (pair[0], None)).collect()
}

impl Stages {
    pub(super) fn after_subqueries(
        &mut self,
        scope: &ScalarSubqueryExec,
        is_last: bool,
    ) -> Result<Piece> {
        let (mut stages, mut is_arbitrary) = (Vec::new(), false);
        for link in scope.subqueries() {
            let piece = self.cut(&link.plan, false)?;
            let piece = if piece.is_whole() { piece } else { self.collect(&link.plan, piece)? };
            let (results, stage) = (scope.results().clone(), self.stages.len());
            self.subqueries.push(Subquery { results, index: link.index, stage });
            is_arbitrary |= piece.is_arbitrary;
            stages.push(stage);
            self.end_stage(piece, Layout::Single);
        }
        self.is_repeatable &= !is_arbitrary;
        let mut piece = self.cut(scope.input(), is_last)?;
        piece.inputs.extend(stages);
        Ok(piece)
    }

    /// A plan for one task. Its repeated subplans are stages too, since other stages may need them.
    pub(super) fn whole(&mut self, node: &PhysicalPlan, is_arbitrary: bool) -> Result<Piece> {
        let mut inputs = Vec::new();
        let replace = |node: PhysicalPlan| match node.downcast_ref::<ReuseExec>() {
            Some(copy) if self.repeated.contains_key(&copy.number()) => {
                let mut reader = self.once(copy)?;
                inputs.extend(reader.inputs);
                Ok(Transformed::new(reader.plans.swap_remove(0), true, TreeNodeRecursion::Jump))
            }
            // Only this task will have the values of its own subqueries.
            _ if node.is::<ScalarSubqueryExec>() => {
                Ok(Transformed::new(node, false, TreeNodeRecursion::Jump))
            }
            _ => Ok(Transformed::no(node)),
        };
        let plan = Arc::clone(node).transform_down(replace).data()?;
        Ok(Piece { plans: vec![self.narrowed(&plan)?], inputs, is_arbitrary })
    }

    pub(super) fn once(&mut self, copy: &ReuseExec) -> Result<Piece> {
        let input = copy.children()[0];
        match self.repeated.get(&copy.number()) {
            None => self.cut(input, false),
            Some(Some(reader)) => Ok(reader.clone()),
            Some(None) => {
                let piece = self.cut(input, false)?;
                // Sums of floats that were made again could differ from those that one reader has used.
                let has_floats =
                    copy.schema().fields().iter().any(|own| holds_floats(own.data_type()));
                self.is_repeatable &= !(piece.is_arbitrary || has_floats);
                let (tasks, known) = (piece.plans.len(), &copy.properties().eq_properties);
                let threads = Partitioning::RoundRobinBatch(self.shape.threads);
                let reader = self.read(piece, Layout::Single, tasks, |stage| {
                    task_reader(Part::Shared { stage }, None, known, 1)
                });
                let reader = match copy.properties().partitioning.partition_count() {
                    1 => reader,
                    _ => reader.map(|rows| {
                        Ok(Arc::new(RepartitionExec::try_new(Arc::clone(rows), threads.clone())?))
                    })?,
                };
                self.repeated.insert(copy.number(), Some(reader.clone()));
                Ok(reader)
            }
        }
    }
}
