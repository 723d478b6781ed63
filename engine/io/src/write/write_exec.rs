//! The operator that writes files. It runs wherever its input does, and any number of times.

use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, UInt64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{
    EquivalenceProperties, LexOrdering, OrderingRequirements, PhysicalExpr,
};
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, Partitioning, PlanProperties,
};
use futures::{TryStreamExt, stream};
use pelton_base::plans::PhysicalPlan;

use super::runs::{plan_runs, write_in_runs};
use super::task::{Instructions, Task, Written};

static FILES: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(vec![
        Field::new("staged", DataType::Utf8, false),
        Field::new("folder", DataType::Utf8, false),
        Field::new("rows", DataType::UInt64, false),
    ]))
});

/// Each partition writes its rows into files that no reader sees yet, and gives a row for each file.
#[derive(Debug)]
pub(super) struct WriteExec {
    input: PhysicalPlan,
    pub instructions: Arc<Instructions>,
    /// The order that the optimizer must keep.
    order: Option<LexOrdering>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl WriteExec {
    pub fn new(
        input: PhysicalPlan,
        instructions: Arc<Instructions>,
        order: Option<LexOrdering>,
    ) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&FILES)),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Final,
            input.boundedness(),
        );
        Self {
            input,
            instructions,
            order,
            properties: Arc::new(properties),
            metrics: Default::default(),
        }
    }

    pub fn is_single(&self) -> bool {
        self.instructions.file_size.is_none() || self.instructions.is_single_task
    }
}

fn to_batch(files: &[Written]) -> Result<RecordBatch> {
    let columns: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from_iter_values(files.iter().map(|file| &file.staged))),
        Arc::new(StringArray::from_iter_values(files.iter().map(|file| &file.folder))),
        Arc::new(UInt64Array::from_iter_values(files.iter().map(|file| file.rows))),
    ];
    Ok(RecordBatch::try_new(Arc::clone(&FILES), columns)?)
}

pub(super) fn from_batch(batch: &RecordBatch) -> Result<Vec<Written>> {
    let (staged, folder) =
        (cast(batch.column(0), &DataType::Utf8)?, cast(batch.column(1), &DataType::Utf8)?);
    let file = |row| Written {
        staged: staged.as_string::<i32>().value(row).into(),
        folder: folder.as_string::<i32>().value(row).into(),
        rows: batch.column(2).as_primitive::<UInt64Type>().value(row),
    };
    Ok((0..batch.num_rows()).map(file).collect())
}

impl DisplayAs for WriteExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let (keys, file_size) = (self.instructions.key_names(), self.instructions.file_size);
        let mut facts =
            vec![file_size.map_or("single_file=true".into(), |size| format!("file_size={size}"))];
        facts.extend((!keys.is_empty()).then(|| format!("partitioned_by=[{}]", keys.join(", "))));
        super::show_facts(self, &facts, format, f)
    }
}

impl ExecutionPlan for WriteExec {
    fn name(&self) -> &str {
        "WriteExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&PhysicalPlan> {
        vec![&self.input]
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![match self.is_single() || self.order.is_some() {
            true => Distribution::SinglePartition,
            false => Distribution::UnspecifiedDistribution,
        }])
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        vec![self.order.clone().map(Into::into)]
    }

    /// Dealing rows out would only make more and smaller files.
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
        Ok(Arc::new(Self::new(
            children.remove(0),
            Arc::clone(&self.instructions),
            self.order.clone(),
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (instructions, schema) = (Arc::clone(&self.instructions), self.input.schema());
        let has_one_stream = self.properties.partitioning.partition_count() == 1;
        let is_cut = has_one_stream && !self.is_single() && instructions.keys.is_empty();
        let rows_written = MetricBuilder::new(&self.metrics).counter("rows_written", partition);
        let files_written = MetricBuilder::new(&self.metrics).counter("files_written", partition);
        let batches = self.input.execute(partition, Arc::clone(&context))?;
        let mut batches = batches.inspect_ok(move |batch| rows_written.add(batch.num_rows()));
        let files = stream::once(async move {
            let new_task = || Task::new(&instructions, &schema, &context);
            let files = if let Some(runs) = plan_runs(&context).filter(|_| is_cut) {
                write_in_runs(batches, runs, context.memory_pool(), new_task).await?
            } else {
                let mut task = new_task()?;
                while let Some(batch) = batches.try_next().await? {
                    task.push(&batch).await?;
                }
                drop(batches);
                task.finish().await?
            };
            files_written.add(files.len());
            to_batch(&files)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), files)))
    }
}
