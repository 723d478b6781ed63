//! The operator that commits a write. It runs once, on the client.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, collect_partitioned,
};
use futures::stream;
use pelton_base::plans::PhysicalPlan;

use super::task::{Instructions, Task, Written};
use super::write_exec::from_batch;
use crate::commit::{NewFile, Output, Rules, Target, Transaction};

/// What the client needs to know of a write.
#[derive(Debug)]
pub(super) struct Commit {
    pub job: String,
    pub target: Target,
    pub rules: Rules,
    pub instructions: Arc<Instructions>,
    pub extension: String,
    /// The schema of the rows, and the folder of the file that keeps it if there are none.
    pub schema: SchemaRef,
    pub empty_folder: String,
}

/// Runs the writers below it, commits their files, and gives the count of their rows.
#[derive(Debug)]
pub(super) struct CommitExec {
    input: PhysicalPlan,
    commit: Arc<Commit>,
    properties: Arc<PlanProperties>,
}

impl CommitExec {
    pub fn new(input: PhysicalPlan, commit: Arc<Commit>) -> Self {
        let schema = Schema::new(vec![Field::new("count", DataType::UInt64, false)]);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(schema)),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            input.boundedness(),
        );
        Self { input, commit, properties: Arc::new(properties) }
    }
}

impl Commit {
    async fn run(&self, writers: PhysicalPlan, context: Arc<TaskContext>) -> Result<u64> {
        let failure = |cause| self.instructions.failure(cause);
        let begun = Transaction::begin(self.target.clone(), self.job.clone(), self.rules.clone());
        let Some(transaction) = begun.await.map_err(failure)? else { return Ok(0) };
        match self.write(writers, context).await {
            Ok((output, rows)) => {
                Ok(if transaction.commit(output).await.map_err(failure)? { rows } else { 0 })
            }
            Err(error) => {
                transaction.abandon().await;
                Err(error)
            }
        }
    }

    async fn write(
        &self,
        writers: PhysicalPlan,
        context: Arc<TaskContext>,
    ) -> Result<(Output, u64)> {
        let mut files = Vec::new();
        for batch in collect_partitioned(writers, Arc::clone(&context)).await?.iter().flatten() {
            files.extend(from_batch(batch)?);
        }
        if files.is_empty() {
            let task = Task::new(&self.instructions, &self.schema, &context)?;
            let stand_in =
                self.name(vec![task.finish_empty(self.empty_folder.clone()).await?]).pop();
            return Ok((Output { files: Vec::new(), stand_in }, 0));
        }
        if files.len() > 1 && self.instructions.file_size.is_none() {
            return internal_err!("{} tasks wrote what must be one file", files.len());
        }
        let rows = files.iter().map(|file| file.rows).sum();
        Ok((Output { files: self.name(files), stand_in: None }, rows))
    }

    /// The names in a folder sort as the files come.
    fn name(&self, files: Vec<Written>) -> Vec<NewFile> {
        let (job, extension) = (&self.job, &self.extension);
        let width = files.len().to_string().len().max(5);
        let mut counts = HashMap::new();
        let name = |Written { staged, folder, .. }| {
            let number = *counts.entry(folder.clone()).and_modify(|count| *count += 1).or_insert(0);
            NewFile { staged, path: format!("{folder}part-{number:0width$}-{job}.{extension}") }
        };
        files.into_iter().map(name).collect()
    }
}

impl DisplayAs for CommitExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let Commit { instructions, extension, rules, .. } = self.commit.as_ref();
        let facts = [
            format!("path={}", instructions.name),
            format!("format={extension}"),
            format!("mode={:?}", rules.mode),
        ];
        super::show_facts(self, &facts, format, f)
    }
}

impl ExecutionPlan for CommitExec {
    fn name(&self) -> &str {
        "CommitExec"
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

    fn with_new_children(self: Arc<Self>, mut children: Vec<PhysicalPlan>) -> Result<PhysicalPlan> {
        Ok(Arc::new(Self::new(children.remove(0), Arc::clone(&self.commit))))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (writers, commit, schema) =
            (Arc::clone(&self.input), Arc::clone(&self.commit), self.schema());
        let count = stream::once(async move {
            let count = UInt64Array::from(vec![commit.run(writers, context).await?]);
            Ok(RecordBatch::try_new(schema, vec![Arc::new(count)])?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), count)))
    }
}
