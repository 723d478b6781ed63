//! Computes a subplan that a query repeats only once.
//!
//! Every copy keeps its own input, so each can be optimized, or moved to the device, on its own.
//! The first copy to be read runs its input, and all of them give those rows.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{
    ExecutionPlanMetricsSet, MetricBuilder, MetricsSet, SpillMetrics,
};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::TryStreamExt;

use crate::HeldRows;

/// The rows that the copies of one subplan share.
#[derive(Debug)]
pub struct SharedRows {
    number: usize,
    rows: Arc<HeldRows>,
}

impl SharedRows {
    /// `number` tells a query's repeated subplans apart.
    pub fn new(number: usize) -> Arc<Self> {
        Arc::new(Self { number, rows: Arc::default() })
    }

    /// What `EXPLAIN` calls the subplan.
    pub fn number(&self) -> usize {
        self.number
    }
}

/// One copy of a repeated subplan. It gives the rows of its input, in no order.
#[derive(Debug)]
pub struct ReuseExec {
    input: Arc<dyn ExecutionPlan>,
    shared: Arc<SharedRows>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ReuseExec {
    /// The inputs of all copies with the same `shared` must give the same rows, and must end.
    pub fn new(input: Arc<dyn ExecutionPlan>, shared: Arc<SharedRows>) -> Self {
        // The rows may come from another copy, whose order and partitions are its own.
        let properties = PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        let metrics = ExecutionPlanMetricsSet::new();
        Self { input, shared, properties: Arc::new(properties), metrics }
    }

    /// What `EXPLAIN` calls the subplan.
    pub fn number(&self) -> usize {
        self.shared.number
    }
}

impl DisplayAs for ReuseExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => write!(f, "subplan={}", self.shared.number),
            _ => write!(f, "ReuseExec: subplan={}", self.shared.number),
        }
    }
}

impl ExecutionPlan for ReuseExec {
    fn name(&self) -> &str {
        "ReuseExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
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

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(children.remove(0), Arc::clone(&self.shared))))
    }

    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(Arc::clone(&self.input), SharedRows::new(self.shared.number))))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (input, rows) = (Arc::clone(&self.input), Arc::clone(&self.shared.rows));
        let partitions = self.properties.partitioning.partition_count();
        let output_rows = MetricBuilder::new(&self.metrics).output_rows(partition);
        let spills = SpillMetrics::new(&self.metrics, partition);
        let batches = rows.read(input, (partition, partitions), context, spills);
        let batches = batches.inspect_ok(move |batch| output_rows.add(batch.num_rows()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(None)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(match args.partition() {
            None => Arc::clone(&inputs[0]),
            Some(_) => Arc::new(Statistics::new_unknown(&self.schema())),
        })
    }
}
