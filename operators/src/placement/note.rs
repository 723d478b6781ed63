//! Tells `EXPLAIN` why an operator runs where it does.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;
use pelton_base::plans::PhysicalPlan;

use super::payoff::Ledger;

/// Gives the rows of its input.
#[derive(Clone, Debug)]
pub struct Note {
    input: PhysicalPlan,
    name: &'static str,
    reason: String,
    charge_to: Option<Arc<Ledger>>,
}

impl Note {
    /// `name` says where its input runs.
    pub fn new(input: PhysicalPlan, name: &'static str, reason: String) -> Self {
        Self { input, name, reason, charge_to: None }
    }

    pub(super) fn on_cpu(
        input: PhysicalPlan,
        reason: String,
        charge_to: Option<Arc<Ledger>>,
    ) -> Self {
        Self { charge_to, ..Self::new(input, "OnCpu", reason) }
    }
}

impl DisplayAs for Note {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => write!(f, "reason={}", self.reason),
            _ => write!(f, "{}: {}", self.name, self.reason),
        }
    }
}

impl ExecutionPlan for Note {
    fn name(&self) -> &str {
        self.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&PhysicalPlan> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<PhysicalPlan>) -> Result<PhysicalPlan> {
        Ok(Arc::new(Self { input: children.remove(0), ..Arc::unwrap_or_clone(self) }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batches = self.input.execute(partition, context)?;
        // The partitions run side by side, so one stands for all.
        let Some(ledger) = self.charge_to.clone().filter(|_| partition == 0) else {
            return Ok(batches);
        };
        let (mut batches, mut since) = (batches, Instant::now());
        let timed = futures::stream::poll_fn(move |context| {
            let next = batches.poll_next_unpin(context);
            if next.is_ready() {
                ledger.charge(std::mem::replace(&mut since, Instant::now()).elapsed());
            }
            next
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), timed)))
    }
}
