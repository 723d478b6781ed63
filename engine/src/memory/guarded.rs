//! The plan node that stands for one of DataFusion's operators, and runs it within the budget.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use super::Plan;
use super::budget::Budget;
use super::feed::Batches;
use super::join::Join;
use super::sorted_runs::SortedRuns;
use super::window::Window;

/// A way to give an operator's rows, in its partitions and its order, in less memory.
pub(super) trait Remedy: Send + Sync {
    fn execute(self: Arc<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches>;

    fn metrics(&self) -> Option<MetricsSet>;
}

pub(super) struct Guarded {
    operator: Plan,
    remedy: Arc<dyn Remedy>,
    budget: Budget,
}

impl Guarded {
    /// Leaves an operator that has no remedy as it is.
    pub fn wrap(operator: Plan, budget: &Budget) -> Result<Plan> {
        let remedy: Arc<dyn Remedy> = if let Some(join) = Join::of(&operator, budget) {
            Arc::new(join)
        } else if let Some(runs) = SortedRuns::of(&operator, budget)? {
            Arc::new(runs)
        } else if let Some(window) = Window::of(&operator)? {
            Arc::new(window)
        } else {
            return Ok(operator);
        };
        Ok(Arc::new(Self { operator, remedy, budget: budget.clone() }))
    }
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

    fn properties(&self) -> &Arc<PlanProperties> {
        self.operator.properties()
    }

    fn children(&self) -> Vec<&Plan> {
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

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let operator = replace_children_if_necessary(Arc::clone(&self.operator), children)?;
        Self::wrap(operator, &self.budget)
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Self::wrap(Arc::clone(&self.operator).reset_state()?, &self.budget)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        Arc::clone(&self.remedy).execute(partition, context)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.remedy.metrics()
    }
}
