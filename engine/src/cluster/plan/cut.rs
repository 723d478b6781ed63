//! Cuts a plan into stages.
//!
//! The plan has `tasks × threads` partitions. Where it moves rows between partitions that belong to
//! different tasks, a stage ends. Whatever is small, or has no rule here, runs whole in one task,
//! which is always right.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, internal_err};
use datafusion::physical_expr::expressions::UnKnownColumn;
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering, PhysicalExprRef};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    ExecutionPlanProperties, Partitioning, replace_children_if_necessary,
};
use pelton_base::plans::{Division, PhysicalPlan, in_two_steps, is_arbitrary, scanned_bytes};
use pelton_cluster::protocol::Layout;
use pelton_cluster::shuffle::{Part, ShuffleReadExec, can_divide_by};
use pelton_io::write::wire::writes_any_partitions;

use super::facts::{can_broadcast_left, pairs_partitions};
use super::leaves;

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
    shape: Shape,
    pub stages: Vec<Stage>,
    /// False if several tasks read rows that could be others when they are made again.
    pub is_repeatable: bool,
}

/// The part of a plan that lies above the stages cut so far.
struct Piece {
    /// One for each task, or one that is whole.
    plans: Vec<PhysicalPlan>,
    inputs: Vec<usize>,
    is_arbitrary: bool,
}

impl Piece {
    fn is_whole(&self) -> bool {
        self.plans.len() == 1
    }

    fn map(self, change: impl FnMut(PhysicalPlan) -> Result<PhysicalPlan>) -> Result<Self> {
        Ok(Self { plans: self.plans.into_iter().map(change).collect::<Result<_>>()?, ..self })
    }
}

impl Shape {
    pub fn is_single_task(&self, plan: &PhysicalPlan) -> bool {
        self.tasks == 1 || scanned_bytes(plan) < self.single_task_bytes
    }
}

impl Stages {
    pub fn of(plan: &PhysicalPlan, shape: Shape) -> Self {
        let empty = || Self { shape, stages: Vec::new(), is_repeatable: true };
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
    fn cut(&mut self, node: &PhysicalPlan, is_last: bool) -> Result<Piece> {
        let children = node.children();
        if self.shape.is_single_task(node) || children.is_empty() {
            let is_arbitrary = node.exists(|node| Ok(is_arbitrary(node)))?;
            let divided = match self.shape.is_single_task(node) {
                true => None,
                false => leaves::divide(node, self.shape.tasks)?,
            };
            let plans = divided.map_or_else(|| self.narrowed(node).map(|plan| vec![plan]), Ok)?;
            return Ok(Piece { plans, inputs: Vec::new(), is_arbitrary });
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
        let pieces = children.iter().map(|child| {
            let shares = if takes_any { self.shares(child)? } else { None };
            shares.map_or_else(|| self.cut(child, passes_on), Ok)
        });
        let mut pieces = pieces.collect::<Result<Vec<_>>>()?;

        if node.is::<RepartitionExec>() {
            return self.repartition(node, pieces.remove(0));
        }
        if pieces.iter().all(Piece::is_whole) {
            return combine(node, pieces);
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
        combine(node, inputs.collect::<Result<_>>()?)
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
    fn narrowed(&self, plan: &PhysicalPlan) -> Result<PhysicalPlan> {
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
    fn on_all_threads(&self, exchange: &PhysicalPlan, input: PhysicalPlan) -> Result<PhysicalPlan> {
        let loses_order = exchange.output_ordering().is_some() && partitions(&input) > 1;
        if partitions(&input) >= self.shape.threads || loses_order {
            return Ok(input);
        }
        let partitioning = Partitioning::RoundRobinBatch(self.shape.threads);
        Ok(Arc::new(RepartitionExec::try_new(input, partitioning)?))
    }

    fn repartition(&mut self, exchange: &PhysicalPlan, input: Piece) -> Result<Piece> {
        match exchange.output_partitioning() {
            Partitioning::Hash(..) => self.spread(exchange, input),
            Partitioning::RoundRobinBatch(_) => {
                input.map(|plan| self.on_all_threads(exchange, plan))
            }
            other => internal_err!("there is no shuffle for {other}"),
        }
    }

    /// Shuffles rows into the hash partitions and the order that `like` has.
    fn spread(&mut self, like: &PhysicalPlan, piece: Piece) -> Result<Piece> {
        let Some(keys) = hash_keys(like) else { return internal_err!("the rows have no keys") };
        let Shape { tasks, threads, .. } = self.shape;
        let keeps_order = piece.is_whole() && partitions(&piece.plans[0]) == 1;
        let sort = like.output_ordering().filter(|_| !keeps_order);
        let mut known = like.equivalence_properties().clone();
        if sort.is_some() {
            known.clear_orderings();
        }
        self.is_repeatable &= !piece.is_arbitrary;
        let hashed = piece.map(|plan| {
            let all = Partitioning::Hash(keys.clone(), tasks * threads);
            Ok(Arc::new(RepartitionExec::try_new(plan, all)?))
        })?;
        // A task's partitions start at a multiple of their number. So rows that it hashes again,
        // as those from its GPU, fall into the partitions that they came from.
        let reader = |stage, task| {
            let part = Part::Buckets { stage, first: task * threads };
            let own = Partitioning::Hash(keys.clone(), threads);
            let rows = Arc::new(ShuffleReadExec::new(part, None, known.clone(), own));
            match sort {
                Some(order) => {
                    Arc::new(SortExec::new(order.clone(), rows).with_preserve_partitioning(true))
                }
                None => rows as PhysicalPlan,
            }
        };
        Ok(self.read(hashed, Layout::Hashed, tasks, reader))
    }

    /// Each task merges its own partitions. One task, or one for each range, then merges theirs.
    fn merge(&mut self, merge: &PhysicalPlan, piece: Piece, is_last: bool) -> Result<Piece> {
        let order = merge.downcast_ref().map(SortPreservingMergeExec::expr);
        let ranged = order.filter(|order| {
            is_last && merge.fetch().is_none() && can_divide_by(order, &merge.schema())
        });
        let (runs, known) = (piece.plans.len(), merge.equivalence_properties());
        let piece = match order.is_some() || merge.fetch().is_some() {
            true => combine(merge, vec![piece])?,
            false => piece,
        };
        let rows = match ranged {
            Some(keys) => {
                self.is_repeatable &= !piece.is_arbitrary;
                let reader = |stage, index| {
                    task_reader(Part::Range { stage, index }, Some(keys), known, runs)
                };
                self.read(piece, Layout::Sampled, runs, reader)
            }
            None => self.read(piece, Layout::Single, 1, |stage, _| {
                task_reader(Part::Tasks { stage }, None, known, runs)
            }),
        };
        combine(merge, vec![rows])
    }

    /// All the rows of `like` in one task, with its order and its keys.
    fn collect(&mut self, like: &PhysicalPlan, piece: Piece) -> Result<Piece> {
        let whole = self.merge(&merged(Arc::clone(like)), piece, false)?;
        let Some(keys) = hash_keys(like) else { return Ok(whole) };
        let own = Partitioning::Hash(keys, self.shape.threads);
        whole.map(|plan| Ok(Arc::new(RepartitionExec::try_new(plan, own.clone())?)))
    }

    /// All the rows of `like` in every task. Each computes them itself if that is as cheap.
    fn broadcast(&mut self, like: &PhysicalPlan, piece: Piece) -> Result<Piece> {
        let plan = Arc::clone(&piece.plans[0]);
        let is_kept = plan.is::<CoalescePartitionsExec>()
            && plan.fetch().is_none()
            && plan.children()[0].is::<ShuffleReadExec>();
        self.is_repeatable &= !piece.is_arbitrary;
        if is_kept || (!piece.is_arbitrary && self.shape.is_single_task(like)) {
            return Ok(Piece { plans: vec![plan; self.shape.tasks], ..piece });
        }
        Ok(self.read(piece, Layout::Single, self.shape.tasks, |stage, _| {
            task_reader(Part::Tasks { stage }, None, like.equivalence_properties(), 1)
        }))
    }

    fn in_one_task(&self, piece: Piece, task: usize) -> Piece {
        let mut plans = vec![leaves::no_rows_like(&piece.plans[0]); self.shape.tasks];
        plans[task % self.shape.tasks] = Arc::clone(&piece.plans[0]);
        Piece { plans, ..piece }
    }

    /// Ends a stage, and starts the next with a reader for each of its tasks.
    fn read(
        &mut self,
        piece: Piece,
        layout: Layout,
        tasks: usize,
        reader: impl Fn(usize, usize) -> PhysicalPlan,
    ) -> Piece {
        let (stage, is_arbitrary) = (self.stages.len(), piece.is_arbitrary);
        self.end_stage(piece, layout);
        let plans = (0..tasks).map(|task| reader(stage, task)).collect();
        Piece { plans, inputs: vec![stage], is_arbitrary }
    }

    fn end_stage(&mut self, piece: Piece, layout: Layout) {
        self.stages.push(Stage { plans: piece.plans, inputs: piece.inputs, layout });
    }
}

/// Puts `node` over pieces that have the same number of tasks.
fn combine(node: &PhysicalPlan, pieces: Vec<Piece>) -> Result<Piece> {
    let plan = |task: usize| {
        let inputs = pieces.iter().map(|piece| Arc::clone(&piece.plans[task])).collect();
        let plan = replace_children_if_necessary(Arc::clone(node), inputs)?;
        // An aggregate, for one, gives up its order without a word if its input's is not known.
        match node.output_ordering() {
            Some(order) if !plan.equivalence_properties().ordering_satisfy(order.clone())? => {
                internal_err!("{} would lose its order", node.name())
            }
            _ => Ok(plan),
        }
    };
    Ok(Piece {
        plans: (0..pieces[0].plans.len()).map(plan).collect::<Result<_>>()?,
        inputs: pieces.iter().flat_map(|piece| &piece.inputs).copied().collect(),
        is_arbitrary: is_arbitrary(node) || pieces.iter().any(|piece| piece.is_arbitrary),
    })
}

/// A reader with a partition for each task.
fn task_reader(
    part: Part,
    keys: Option<&LexOrdering>,
    known: &EquivalenceProperties,
    tasks: usize,
) -> PhysicalPlan {
    let partitioning = Partitioning::UnknownPartitioning(tasks);
    Arc::new(ShuffleReadExec::new(part, keys.cloned(), known.clone(), partitioning))
}

fn partitions(node: &PhysicalPlan) -> usize {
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
