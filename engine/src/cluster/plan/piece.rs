//! The part of a plan that lies above the stages cut so far.

use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};
use pelton_base::plans::{PhysicalPlan, is_arbitrary};

#[derive(Clone, Debug)]
pub(super) struct Piece {
    /// One for each task, or one that is whole. Tasks that read no files of their own share theirs.
    pub plans: Vec<PhysicalPlan>,
    pub inputs: Vec<usize>,
    pub is_arbitrary: bool,
}

impl Piece {
    pub fn is_whole(&self) -> bool {
        self.plans.len() == 1
    }

    pub fn map(self, change: impl FnMut(&PhysicalPlan) -> Result<PhysicalPlan>) -> Result<Self> {
        Ok(Self { plans: once_for_each(&self.plans, change)?, ..self })
    }

    /// Puts `node` over pieces that have the same number of tasks.
    pub fn combine(node: &PhysicalPlan, pieces: Vec<Self>) -> Result<Self> {
        let plan = |task: usize| {
            let inputs = pieces.iter().map(|piece| Arc::clone(&piece.plans[task])).collect();
            let plan = replace_children_if_necessary(Arc::clone(node), inputs)?;
            // An aggregate, for one, gives up its order without a word if its input's is not known.
            match node.output_ordering() {
                Some(order)
                    if !plan.equivalence_properties().ordering_satisfy(order.clone())? =>
                {
                    internal_err!("{} would lose its order", node.name())
                }
                _ => Ok(plan),
            }
        };
        let tasks = pieces[0].plans.len();
        let plans = match pieces.iter().all(|piece| are_one(&piece.plans)) {
            true => vec![plan(0)?; tasks],
            false => (0..tasks).map(plan).collect::<Result<_>>()?,
        };
        Ok(Self {
            plans,
            inputs: pieces.iter().flat_map(|piece| &piece.inputs).copied().collect(),
            is_arbitrary: is_arbitrary(node) || pieces.iter().any(|piece| piece.is_arbitrary),
        })
    }
}

fn are_one(plans: &[PhysicalPlan]) -> bool {
    plans.iter().all(|plan| Arc::ptr_eq(plan, &plans[0]))
}

/// What `make` gives for each task's plan. It is called only once for a plan that all share.
pub(super) fn once_for_each<T: Clone>(
    plans: &[PhysicalPlan],
    mut make: impl FnMut(&PhysicalPlan) -> Result<T>,
) -> Result<Vec<T>> {
    match plans {
        [first, ..] if are_one(plans) => Ok(vec![make(first)?; plans.len()]),
        _ => plans.iter().map(make).collect(),
    }
}
