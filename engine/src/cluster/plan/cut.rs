//! Cuts a plan into stages.
//!
//! The plan has `tasks × threads` partitions. Where it moves rows between partitions that belong to
//! different tasks, a stage ends. Whatever is small, or has no rule here, runs whole in one task,
//! which is always right.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, internal_err};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::UnKnownColumn;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use pelton_base::plans::{Division, PhysicalPlan, in_two_steps, is_arbitrary, scanned_bytes};
use pelton_cluster::protocol::Layout;
use pelton_io::write::wire::writes_any_partitions;

use super::facts::{can_broadcast_left, pairs_partitions};
use super::key_filters::could_filter_a_shuffle;
use super::leaves;
use super::piece::Piece;
use super::sharing::{Subquery, repeated_in};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub tasks: usize,
    pub threads: usize,
    pub single_task_bytes: u64,
    pub repeated_bytes: u64,
}

#[derive(Debug)]
pub(crate) struct Stage {
    /// One for each task.
    pub plans: Vec<PhysicalPlan>,
    pub inputs: Vec<usize>,
    pub layout: Layout,
}

/// The plan's rows are those of the last stage's tasks, one after the other.
#[derive(Debug)]
pub(crate) struct Stages {
    pub(super) shape: Shape,
    pub stages: Vec<Stage>,
    pub subqueries: Vec<Subquery>,
    /// The reader of each repeated subplan, once that has been cut.
    pub(super) repeated: HashMap<usize, Option<Piece>>,
    /// False if several tasks read rows that could be others when they are made again.
    pub is_repeatable: bool,
}

impl Shape {
    pub fn is_single_task(&self, plan: &PhysicalPlan) -> bool {
        self.tasks == 1 || scanned_bytes(plan) < self.single_task_bytes
    }
}

impl Stages {
    pub fn of(plan: &PhysicalPlan, shape: Shape) -> Self {
        let empty = || Self {
            shape,
            stages: Vec::new(),
            subqueries: Vec::new(),
            repeated: if shape.is_single_task(plan) { HashMap::new() } else { repeated_in(plan) },
            is_repeatable: true,
        };
        let mut stages = empty();
        let last = stages.cut(plan, true).unwrap_or_else(|cause| {
            tracing::debug!("a plan runs as one task: {cause}");
            stages = empty();
            Piece { plans: vec![Arc::clone(plan)], inputs: Vec::new(), is_arbitrary: false }
        });
        stages.end_stage(last, Layout::Single);
        stages
    }

    /// With `is_last`, no operator above needs its rows together, though it may need their order.
    pub(super) fn cut(&mut self, node: &PhysicalPlan, is_last: bool) -> Result<Piece> {
        let children = node.children();
        if self.shape.is_single_task(node) || children.is_empty() {
            let is_arbitrary = node.exists(|node| Ok(is_arbitrary(node)))?;
            let divided = match self.shape.is_single_task(node) {
                true => None,
                false => leaves::divide(node, self.shape.tasks)?,
            };
            return match divided {
                Some(plans) => Ok(Piece { plans, inputs: Vec::new(), is_arbitrary }),
                None => self.whole(node, is_arbitrary),
            };
        }
        if let Some(scope) = node.downcast_ref() {
            return self.after_subqueries(scope, is_last);
        } else if let Some(copy) = node.downcast_ref() {
            return self.once(copy);
        }
        let passes_on =
            is_last && (node.is::<ProjectionExec>() || writes_any_partitions(node.as_ref()));
        if is_last
            && node.output_ordering().is_none()
            && let Some(piece) = self.shares(node)?
        {
            return Ok(piece);
        }
        if let Some((partial, last)) = in_two_steps(node)
            && self.division(&partial).is_some()
        {
            return self.cut(&last, is_last);
        }
        let takes_any = node.is::<RepartitionExec>()
            || node.is::<CoalescePartitionsExec>()
            || node.is::<SortPreservingMergeExec>();
        let gives_keys = can_broadcast_left(node) && could_filter_a_shuffle(node, &self.shape);
        let pieces = children.iter().enumerate().map(|(at, child)| {
            let shares = if takes_any { self.shares(child)? } else { None };
            let piece = shares.map_or_else(|| self.cut(child, passes_on), Ok)?;
            // Only a stage that comes before the other side's can give it keys.
            Ok(if gives_keys && at == 0 { self.read_whole(child, piece, 1) } else { piece })
        });
        let mut pieces = pieces.collect::<Result<Vec<_>>>()?;

        if node.is::<RepartitionExec>() {
            return self.repartition(node, pieces.remove(0));
        }
        if pieces.iter().all(Piece::is_whole) {
            return Piece::combine(node, pieces);
        }
        if node.is::<CoalescePartitionsExec>() || node.is::<SortPreservingMergeExec>() {
            return self.merge(node, pieces.remove(0), is_last);
        }
        let same_partitions = children.len() == 1 && partitions(node) == partitions(children[0]);
        let can_broadcast = can_broadcast_left(node) && pieces[0].is_whole();
        let is_hashed = |child: &&PhysicalPlan| hash_keys(child).is_some();
        let is_paired = pairs_partitions(node) && children.iter().all(is_hashed);
        let inputs =
            children.iter().zip(pieces).enumerate().map(|(at, (child, piece))| {
                match piece.is_whole() {
                    false if same_partitions || can_broadcast || is_paired => Ok(piece),
                    false if node.is::<UnionExec>() => Ok(piece),
                    false => self.collect(child, piece),
                    true if can_broadcast => self.broadcast(child, piece),
                    true if is_paired => self.spread(child, piece),
                    true if node.is::<UnionExec>() => Ok(self.in_one_task(piece, at)),
                    true => Ok(piece),
                }
            });
        Piece::combine(node, inputs.collect::<Result<_>>()?)
    }

    fn division(&self, node: &PhysicalPlan) -> Option<Division> {
        let Shape { tasks, single_task_bytes, repeated_bytes, .. } = self.shape;
        let division = (repeated_bytes > 0).then(|| Division::of(node, tasks))??;
        (division.divided_bytes >= single_task_bytes && division.repeated_bytes < repeated_bytes)
            .then_some(division)
    }

    /// All of a plan in each task, over a share of one table, if the others are small enough.
    fn shares(&self, node: &PhysicalPlan) -> Result<Option<Piece>> {
        let Some(division) = self.division(node) else { return Ok(None) };
        let share = |task| self.narrowed(&division.share(task, self.shape.tasks)?);
        Ok(Some(Piece {
            plans: (0..self.shape.tasks).map(share).collect::<Result<_>>()?,
            inputs: Vec::new(),
            is_arbitrary: node.exists(|node| Ok(is_arbitrary(node)))?,
        }))
    }

    /// The plan for one task's threads.
    pub(super) fn narrowed(&self, plan: &PhysicalPlan) -> Result<PhysicalPlan> {
        let narrow = |node: PhysicalPlan| {
            let Some(exchange) = node.downcast_ref::<RepartitionExec>() else {
                return Ok(Transformed::no(node));
            };
            let input = Arc::clone(exchange.input());
            let partitioning = match exchange.partitioning() {
                Partitioning::Hash(keys, _) => Partitioning::Hash(keys.clone(), self.shape.threads),
                Partitioning::RoundRobinBatch(_) => {
                    return self.on_all_threads(&node, input).map(Transformed::yes);
                }
                other => return internal_err!("there is no shuffle for {other}"),
            };
            let narrow = RepartitionExec::try_new(input, partitioning)?;
            Ok(Transformed::yes(match exchange.preserve_order() {
                true => Arc::new(narrow.with_preserve_order()) as PhysicalPlan,
                false => Arc::new(narrow),
            }))
        };
        match self.shape.tasks {
            1 => Ok(Arc::clone(plan)),
            _ => Arc::clone(plan).transform_up(narrow).data(),
        }
    }

    /// What stands for a round-robin `exchange` within a task.
    pub(super) fn on_all_threads(
        &self,
        exchange: &PhysicalPlan,
        input: PhysicalPlan,
    ) -> Result<PhysicalPlan> {
        let loses_order = exchange.output_ordering().is_some() && partitions(&input) > 1;
        if partitions(&input) >= self.shape.threads || loses_order {
            return Ok(input);
        }
        let partitioning = Partitioning::RoundRobinBatch(self.shape.threads);
        Ok(Arc::new(RepartitionExec::try_new(input, partitioning)?))
    }
}

pub(super) fn partitions(node: &PhysicalPlan) -> usize {
    node.output_partitioning().partition_count()
}

/// The keys that its partitions are known by, unless some are no longer among its columns.
pub(crate) fn hash_keys(node: &PhysicalPlan) -> Option<Vec<PhysicalExprRef>> {
    match node.output_partitioning() {
        Partitioning::Hash(keys, _) if !keys.iter().any(|key| key.is::<UnKnownColumn>()) => {
            Some(keys.clone())
        }
        _ => None,
    }
}

/// All rows of an operator in one partition, in their order.
pub(crate) fn merged(node: PhysicalPlan) -> PhysicalPlan {
    match node.output_ordering().cloned() {
        Some(order) => Arc::new(SortPreservingMergeExec::new(order, node)),
        None => Arc::new(CoalescePartitionsExec::new(node)),
    }
}
