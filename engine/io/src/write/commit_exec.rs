//! The operator that commits a write. It runs once, on the client.

use std::collections::HashMap;
use std::sync::Arc;
use std::{fmt, io};

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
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
use crate::commit::{NewFile, Output, Rules, Target, Transaction, WriteMode};
use crate::{Partition, PartitionRegistry};

/// What makes the files of a write its output.
#[async_trait]
pub(super) trait Committer: fmt::Debug + Send + Sync {
    /// Runs the writers, and gives the count of the rows that it has committed.
    async fn run(&self, writers: PhysicalPlan, context: Arc<TaskContext>) -> Result<u64>;

    /// For `EXPLAIN`.
    fn facts(&self) -> Vec<String>;
}

pub(super) async fn written_by(
    writers: PhysicalPlan,
    context: &Arc<TaskContext>,
) -> Result<Vec<Written>> {
    let mut files = Vec::new();
    for batch in collect_partitioned(writers, Arc::clone(context)).await?.iter().flatten() {
        files.extend(from_batch(batch)?);
    }
    Ok(files)
}

/// What the client needs to know of a write to plain files.
#[derive(Debug)]
pub(super) struct Commit {
    pub job: String,
    pub target: Target,
    pub rules: Rules,
    pub instructions: Arc<Instructions>,
    pub extension: String,
    /// The schema of the rows, and the folder of the file that keeps it if there are none.
    pub schema: SchemaRef,
    pub empty_folder: Option<String>,
    /// The catalog that lists the table's partitions, and the table's location and keys.
    pub registry: Option<(Arc<dyn PartitionRegistry>, String, Vec<String>)>,
}

/// Runs the writers below it, commits their files, and gives the count of their rows.
#[derive(Debug)]
pub(super) struct CommitExec {
    input: PhysicalPlan,
    commit: Arc<dyn Committer>,
    properties: Arc<PlanProperties>,
}

impl CommitExec {
    pub fn new(input: PhysicalPlan, commit: Arc<dyn Committer>) -> Self {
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

#[async_trait]
impl Committer for Commit {
    fn facts(&self) -> Vec<String> {
        vec![
            format!("path={}", self.instructions.name),
            format!("format={}", self.extension),
            format!("mode={:?}", self.rules.mode),
        ]
    }

    async fn run(&self, writers: PhysicalPlan, context: Arc<TaskContext>) -> Result<u64> {
        let failure = |cause| self.instructions.failure(cause);
        let begun = Transaction::begin(self.target.clone(), self.job.clone(), self.rules.clone());
        let Some(transaction) = begun.await.map_err(failure)? else { return Ok(0) };
        match self.write(writers, context).await {
            Ok((output, rows)) => {
                let paths = Vec::from_iter(output.files.iter().map(|file| file.path.clone()));
                if !transaction.commit(output).await.map_err(failure)? {
                    return Ok(0);
                }
                self.register(&paths).await.map_err(|cause| {
                    failure(io::Error::other(format!(
                        "the new data was committed, but the catalog does not list its partitions. \
                         MSCK REPAIR TABLE adds them: {cause}"
                    )))
                })?;
                Ok(rows)
            }
            Err(error) => {
                transaction.abandon().await;
                Err(error)
            }
        }
    }
}

impl Commit {
    /// Tells the catalog of the partitions that these new files are in, and of those that are gone.
    async fn register(&self, paths: &[String]) -> pelton_base::Result<()> {
        let Some((registry, table, keys)) = &self.registry else { return Ok(()) };
        let layout = &self.rules.layout;
        let folders = paths
            .iter()
            .filter_map(|path| Some((layout.partition_of(path), path.rsplit_once('/')?.0)));
        let mut new = HashMap::<_, _>::from_iter(folders);
        let mut gone = Vec::new();
        for old in registry.list().await? {
            let folder = old.folder(keys);
            let is_replaced = match self.rules.mode {
                WriteMode::Overwrite => true,
                WriteMode::OverwritePartitions => layout
                    .selects(&folder)
                    .unwrap_or_else(|| new.contains_key(&layout.partition_of(&folder))),
                _ => false,
            };
            // Another program may have spelt the same value in another way.
            let written = new.get(&layout.partition_of(&folder));
            match written.is_some_and(|own| Partition::in_folder(table, own).values == old.values) {
                true => drop(new.remove(&layout.partition_of(&folder))),
                false => gone.extend(is_replaced.then_some(old)),
            }
        }
        registry
            .add(new.values().map(|folder| Partition::in_folder(table, folder)).collect())
            .await?;
        registry.remove(gone).await
    }

    async fn write(
        &self,
        writers: PhysicalPlan,
        context: Arc<TaskContext>,
    ) -> Result<(Output, u64)> {
        let files = written_by(writers, &context).await?;
        if let Some(folder) = self.empty_folder.clone().filter(|_| files.is_empty()) {
            let task = Task::new(&self.instructions, &self.schema, &context)?;
            let stand_in = self.name(vec![task.finish_empty(folder).await?]).pop();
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
        super::show_facts(self, &self.commit.facts(), format, f)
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
