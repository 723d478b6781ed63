//! The plan node that stands for one of DataFusion's operators, and runs it within the budget.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;
use pelton_base::plans::PhysicalPlan;

use super::Guard;
use super::collecting::Collecting;
use super::expanding::Expanding;
use super::feed::{Batches, batches};
use super::grouping_sets::GroupingSets;
use super::held_sort::HeldSort;
use super::join::Join;
use super::sorted_runs::SortedRuns;
use super::top_k::TopK;
use super::window::{SlidingFrames, WholeGroups};
use crate::decimals::with_narrow_decimals;
use crate::scan::{KeySource, Routes, Sieve, own_scan};
use crate::sort::{FirstRows, ParallelMerge};

/// A way to give an operator's rows, in its partitions and its order, in less memory or less time.
pub(crate) trait Remedy: Send + Sync {
    fn execute(self: Arc<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches>;

    fn metrics(&self) -> Option<MetricsSet>;
}

fn remedy(
    operator: &PhysicalPlan,
    guard: &Guard,
    keys: Vec<Arc<KeySource>>,
    first_rows: Option<FirstRows>,
) -> Result<Option<Arc<dyn Remedy>>> {
    Ok(Some(if let Some(join) = Join::of(operator, guard, keys) {
        Arc::new(join)
    } else if let Some(merge) = ParallelMerge::of(operator, &guard.budget) {
        Arc::new(merge)
    } else if let Some(sort) = HeldSort::of(operator, guard, first_rows)? {
        Arc::new(sort)
    } else if let Some(sets) = GroupingSets::of(operator, guard)? {
        Arc::new(sets)
    } else if let Some(runs) = SortedRuns::of(operator, guard)? {
        Arc::new(runs)
    } else if let Some(sort) = TopK::of(operator, guard)? {
        Arc::new(sort)
    } else if let Some(aggregate) = Collecting::of(operator, &guard.budget)? {
        Arc::new(aggregate)
    } else if let Some(window) = WholeGroups::of(operator, guard)? {
        Arc::new(window)
    } else if let Some(window) = SlidingFrames::of(operator)? {
        Arc::new(window)
    } else if let Some(projection) = Expanding::of(operator, guard.widths.allowance / 2)? {
        Arc::new(projection)
    } else {
        return Ok(None);
    }))
}

pub(super) struct Guarded {
    operator: PhysicalPlan,
    remedy: Option<Arc<dyn Remedy>>,
    /// In a run with wide rows, each operator has its own size of batch.
    batch_rows: Option<usize>,
    /// What runs in place of a scan, or of an operator with arithmetic on decimals.
    stand_in: Option<PhysicalPlan>,
    sieves: Vec<Sieve>,
    guard: Guard,
}

impl Guarded {
    /// Leaves an operator as it is if that holds no rows, and gives a batch for each that it reads.
    pub fn wrap(mut operator: PhysicalPlan, guard: &Guard, routes: Routes) -> Result<PhysicalPlan> {
        let batch_rows = guard.widths.batch_rows(&operator);
        if let Some((filter, rows)) = operator.downcast_ref::<FilterExec>().zip(batch_rows) {
            operator = Arc::new(filter.with_batch_size(rows)?);
        }
        let mut sieves = routes.own;
        let stand_in = match operator.children()[..] {
            _ if !guard.has_rewrites => None,
            [] => own_scan(
                &operator,
                std::mem::take(&mut sieves),
                &guard.budget,
                guard.began,
                &guard.rescanned,
            ),
            _ => with_narrow_decimals(&operator)?,
        };
        let remedy =
            remedy(stand_in.as_ref().unwrap_or(&operator), guard, routes.keys, routes.first_rows)?;
        let makes_rows = operator.children().is_empty() || operator.is::<UnnestExec>();
        if remedy.is_none()
            && stand_in.is_none()
            && batch_rows.is_none()
            && !makes_rows
            && sieves.is_empty()
            && !pelton_base::preemption::waits(operator.as_ref())
        {
            return Ok(operator);
        }
        Ok(Arc::new(Self { operator, remedy, batch_rows, stand_in, sieves, guard: guard.clone() }))
    }

    fn running(&self) -> &PhysicalPlan {
        self.stand_in.as_ref().unwrap_or(&self.operator)
    }
}

fn with_batch_size(context: &TaskContext, rows: usize) -> Arc<TaskContext> {
    Arc::new(TaskContext::new(
        context.task_id(),
        context.session_id(),
        context.session_config().clone().with_batch_size(rows),
        context.scalar_functions().clone(),
        context.higher_order_functions().clone(),
        context.aggregate_functions().clone(),
        context.window_functions().clone(),
        context.runtime_env(),
    ))
}

impl fmt::Debug for Guarded {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Guarded").field(&self.operator).finish()
    }
}

impl DisplayAs for Guarded {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.operator.fmt_as(format, f)
    }
}

impl ExecutionPlan for Guarded {
    fn name(&self) -> &str {
        self.operator.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.operator.as_ref())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.operator.properties()
    }

    fn children(&self) -> Vec<&PhysicalPlan> {
        self.operator.children()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        self.operator.maintains_input_order()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.operator.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<PhysicalPlan>) -> Result<PhysicalPlan> {
        let operator = replace_children_if_necessary(Arc::clone(&self.operator), children)?;
        Self::wrap(operator, &self.guard, Routes::default())
    }

    fn reset_state(self: Arc<Self>) -> Result<PhysicalPlan> {
        Self::wrap(Arc::clone(&self.operator).reset_state()?, &self.guard, Routes::default())
    }

    /// A recursive query finds the reader of its last round so.
    fn with_new_state(&self, state: Arc<dyn Any + Send + Sync>) -> Option<PhysicalPlan> {
        Self::wrap(self.operator.with_new_state(state)?, &self.guard, Routes::default()).ok()
    }

    fn execute(&self, partition: usize, mut context: Arc<TaskContext>) -> Result<Batches> {
        let inherited = context.session_config().batch_size();
        let batch_rows = self.batch_rows.unwrap_or(inherited);
        if batch_rows != inherited {
            context = with_batch_size(&context, batch_rows);
        }
        let mut rows = match &self.remedy {
            Some(remedy) => Arc::clone(remedy).execute(partition, context)?,
            None if self.operator.children().is_empty() => {
                self.guard.readers.add(self.running().execute(partition, context)?)
            }
            None => self.running().execute(partition, context)?,
        };
        for sieve in self.sieves.clone() {
            rows = batches(rows.schema(), rows.map(move |batch| sieve.apply(batch?)));
        }
        let rows = Arc::clone(&self.guard.widths).watch(rows, batch_rows);
        Ok(self.guard.preemption.in_turns(rows))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.remedy.as_ref().map_or_else(|| self.running().metrics(), |remedy| remedy.metrics())
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.operator.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.operator.statistics_from_inputs(inputs, args)
    }
}
