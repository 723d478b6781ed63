//! The ways in which one stage ends and the next reads it.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use pelton_base::plans::PhysicalPlan;
use pelton_cluster::protocol::Layout;
use pelton_cluster::shuffle::{Part, ShuffleReadExec, can_divide_by};

use super::cut::partitions;
use super::piece::Piece;
use super::{Shape, Stage, Stages, hash_keys, leaves, merged};

impl Stages {
    pub(super) fn repartition(&mut self, exchange: &PhysicalPlan, input: Piece) -> Result<Piece> {
        match exchange.output_partitioning() {
            Partitioning::Hash(..) => self.spread(exchange, input),
            Partitioning::RoundRobinBatch(_) => {
                input.map(|plan| self.on_all_threads(exchange, Arc::clone(plan)))
            }
            other => internal_err!("there is no shuffle for {other}"),
        }
    }

    /// Shuffles rows into the hash partitions and the order that `like` has.
    pub(super) fn spread(&mut self, like: &PhysicalPlan, piece: Piece) -> Result<Piece> {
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
            Ok(Arc::new(RepartitionExec::try_new(Arc::clone(plan), all)?))
        })?;
        // A task's partitions start at a multiple of their number. So rows that it hashes again,
        // as those from its GPU, fall into the partitions that they came from.
        let reader = |stage| {
            let part = Part::Buckets { stage };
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
    pub(super) fn merge(
        &mut self,
        merge: &PhysicalPlan,
        piece: Piece,
        is_last: bool,
    ) -> Result<Piece> {
        let order = merge.downcast_ref().map(SortPreservingMergeExec::expr);
        let ranged = order.filter(|order| {
            is_last && merge.fetch().is_none() && can_divide_by(order, &merge.schema())
        });
        let (runs, known) = (piece.plans.len(), merge.equivalence_properties());
        let piece = match order.is_some() || merge.fetch().is_some() {
            true => Piece::combine(merge, vec![piece])?,
            false => piece,
        };
        let rows = match ranged {
            Some(keys) => {
                self.is_repeatable &= !piece.is_arbitrary;
                let reader = |stage| task_reader(Part::Range { stage }, Some(keys), known, runs);
                self.read(piece, Layout::Sampled, runs, reader)
            }
            None => self.read(piece, Layout::Single, 1, |stage| {
                task_reader(Part::Tasks { stage }, None, known, runs)
            }),
        };
        Piece::combine(merge, vec![rows])
    }

    /// All the rows of `like` in one task, with its order and its keys.
    pub(super) fn collect(&mut self, like: &PhysicalPlan, piece: Piece) -> Result<Piece> {
        let whole = self.merge(&merged(Arc::clone(like)), piece, false)?;
        let Some(keys) = hash_keys(like) else { return Ok(whole) };
        let own = Partitioning::Hash(keys, self.shape.threads);
        whole.map(|plan| Ok(Arc::new(RepartitionExec::try_new(Arc::clone(plan), own.clone())?)))
    }

    /// All the rows of `like` in every task. Each computes them itself if that is as cheap.
    pub(super) fn broadcast(&mut self, like: &PhysicalPlan, piece: Piece) -> Result<Piece> {
        let plan = Arc::clone(&piece.plans[0]);
        let is_kept = plan.is::<CoalescePartitionsExec>()
            && plan.fetch().is_none()
            && plan.children()[0].is::<ShuffleReadExec>();
        self.is_repeatable &= !piece.is_arbitrary;
        if is_kept || (!piece.is_arbitrary && self.shape.is_single_task(like)) {
            return Ok(Piece { plans: vec![plan; self.shape.tasks], ..piece });
        }
        Ok(self.read_whole(like, piece, self.shape.tasks))
    }

    /// Makes a stage of a whole piece, of which each of so many tasks reads all.
    pub(super) fn read_whole(&mut self, like: &PhysicalPlan, piece: Piece, tasks: usize) -> Piece {
        self.read(piece, Layout::Single, tasks, |stage| {
            task_reader(Part::Tasks { stage }, None, like.equivalence_properties(), 1)
        })
    }

    pub(super) fn in_one_task(&self, piece: Piece, task: usize) -> Piece {
        let mut plans = vec![leaves::no_rows_like(&piece.plans[0]); self.shape.tasks];
        plans[task % self.shape.tasks] = Arc::clone(&piece.plans[0]);
        Piece { plans, ..piece }
    }

    /// Ends a stage, and starts the next with so many tasks of its reader.
    pub(super) fn read(
        &mut self,
        piece: Piece,
        layout: Layout,
        tasks: usize,
        reader: impl FnOnce(usize) -> PhysicalPlan,
    ) -> Piece {
        let (stage, is_arbitrary) = (self.stages.len(), piece.is_arbitrary);
        self.end_stage(piece, layout);
        Piece { plans: vec![reader(stage); tasks], inputs: vec![stage], is_arbitrary }
    }

    pub(super) fn end_stage(&mut self, piece: Piece, layout: Layout) {
        let inputs = BTreeSet::from_iter(piece.inputs).into_iter().collect();
        self.stages.push(Stage { plans: piece.plans, inputs, layout });
    }
}

/// A reader with a partition for each task.
pub(super) fn task_reader(
    part: Part,
    keys: Option<&LexOrdering>,
    known: &EquivalenceProperties,
    tasks: usize,
) -> PhysicalPlan {
    let partitioning = Partitioning::UnknownPartitioning(tasks);
    Arc::new(ShuffleReadExec::new(part, keys.cloned(), known.clone(), partitioning))
}
