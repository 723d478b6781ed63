//! Computes a `WITH` table once for all of its readers, so that they see the same rows.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet, SpillMetrics};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::StreamExt;
use pelton_base::batch_of;
use pelton_base::plans::PhysicalPlan;
use pelton_operators::HeldRows;

use super::feed::batches;

/// One reading of the table. Its input runs only if no other reading's has.
#[derive(Debug)]
pub struct SharedTableExec {
    input: PhysicalPlan,
    table: Arc<HeldRows>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SharedTableExec {
    pub fn new(input: PhysicalPlan, table: Arc<HeldRows>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Self { input, table, properties: properties.into(), metrics: Default::default() }
    }
}

impl DisplayAs for SharedTableExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl ExecutionPlan for SharedTableExec {
    fn name(&self) -> &str {
        "SharedTableExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&PhysicalPlan> {
        vec![&self.input]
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

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<PhysicalPlan>) -> Result<PhysicalPlan> {
        Ok(Arc::new(Self::new(inputs.swap_remove(0), Arc::clone(&self.table))))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (input, metrics) = (Arc::clone(&self.input), SpillMetrics::new(&self.metrics, 0));
        let all = Arc::clone(&self.table).read(input, (0, 1), context, metrics);
        // Each reading can give the columns other names.
        let schema = self.schema();
        let rename = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            Ok(batch_of(&schema, batch.columns().to_vec(), batch.num_rows())?)
        };
        Ok(batches(self.schema(), all.map(rename)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
