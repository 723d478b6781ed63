//! A flow of Arrow batches as a table.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session as Planning, TableProvider};
use datafusion::common::Result;
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use pelton_base::Error;
use pelton_base::options::OnlyExplains;

use crate::flow::{Flow, driver};
use crate::session::{Job, Session};
use crate::task::{FlowSource, Task};

/// Its flow gives blocks that are IPC streams of one batch each.
pub(crate) struct FlowTable {
    pub flow: Flow,
    pub schema: SchemaRef,
}

impl fmt::Debug for FlowTable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("FlowTable").field("schema", &self.schema).finish_non_exhaustive()
    }
}

async fn last_stage(job: Job, flow: Flow) -> pelton_base::Result<Vec<Task>> {
    let tasks = driver::bind(&job, &flow, 0..flow.partitions()).await?;
    match job.session.cluster_if_any() {
        Some(cluster) => driver::for_workers(&job, cluster, tasks).await,
        None => Ok(tasks),
    }
}

#[async_trait]
impl TableProvider for FlowTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    /// Runs all stages but the last.
    async fn scan(
        &self,
        state: &dyn Planning,
        columns: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let config = state.config();
        let tasks = match config.get_extension::<Session>() {
            Some(session) if config.get_extension::<OnlyExplains>().is_none() => {
                let flow = self.flow.clone();
                session.run(|job| last_stage(job, flow)).await.map_err(Error::into_engine)?
            }
            _ => Vec::new(),
        };
        let count = self.flow.partitions().min(config.target_partitions());
        let share =
            |at: usize| tasks[at * tasks.len() / count..(at + 1) * tasks.len() / count].to_vec();
        let columns = columns.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let (steps, partitions) = (self.flow.node.describe(), (0..count).map(share).collect());
        let source = FlowSource::of_batches(steps, partitions, self.schema(), columns);
        Ok(DataSourceExec::from_data_source(source))
    }
}
