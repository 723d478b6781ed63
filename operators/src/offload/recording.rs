//! Rows that the CPU computes for the device.
//!
//! They are kept, because the device may read them several times and a fallback needs them again.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use pelton_base::plans::PhysicalPlan;

/// What has been read of one partition.
struct Track {
    batches: Vec<RecordBatch>,
    /// Absent once it has ended.
    rest: Option<SendableRecordBatchStream>,
    _memory: Arc<MemoryReservation>,
}

/// Gives the rows of its input, starting with those that have been recorded.
pub(crate) struct Recording {
    input: PhysicalPlan,
    tracks: Mutex<Vec<Option<Track>>>,
}

impl Recording {
    pub fn new(input: PhysicalPlan) -> Self {
        Self { input, tracks: Mutex::default() }
    }

    /// Runs the input, and gives its rows unless they take more than `max_bytes` or than there is.
    pub async fn record(
        &self,
        context: &Arc<TaskContext>,
        max_bytes: usize,
    ) -> Result<Option<Vec<RecordBatch>>> {
        let memory = Arc::new(MemoryConsumer::new("GpuInput").register(context.memory_pool()));
        let tasks = (0..self.input.output_partitioning().partition_count()).map(|partition| {
            let rows = self.input.execute(partition, Arc::clone(context));
            let memory = Arc::clone(&memory);
            async move {
                let task = SpawnedTask::spawn(record_track(rows?, memory, max_bytes));
                task.join_unwind().await.map_err(|cause| {
                    datafusion::common::DataFusionError::ExecutionJoin(cause.into())
                })?
            }
        });
        let tracks = try_join_all(tasks).await?;
        let is_whole = tracks.iter().all(|track| track.rest.is_none());
        let batches = is_whole.then(|| tracks.iter().flat_map(|t| t.batches.clone()).collect());
        *self.tracks.lock() = tracks.into_iter().map(Some).collect();
        Ok(batches)
    }

    /// Frees the rows.
    pub fn clear(&self) {
        self.tracks.lock().clear();
    }
}

async fn record_track(
    mut rows: SendableRecordBatchStream,
    memory: Arc<MemoryReservation>,
    max_bytes: usize,
) -> Result<Track> {
    let mut batches = Vec::new();
    while let Some(batch) = rows.try_next().await? {
        let columns = batch.columns().iter();
        let bytes =
            columns.map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum();
        batches.push(batch);
        if memory.try_grow(bytes).is_err() || memory.size() > max_bytes {
            return Ok(Track { batches, rest: Some(rows), _memory: memory });
        }
    }
    Ok(Track { batches, rest: None, _memory: memory })
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Recording").field(&self.input).finish()
    }
}

impl DisplayAs for Recording {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => write!(f, "rows from the CPU"),
            _ => write!(f, "GpuInput: rows from the CPU"),
        }
    }
}

impl ExecutionPlan for Recording {
    fn name(&self) -> &str {
        "GpuInput"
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

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<PhysicalPlan>) -> Result<PhysicalPlan> {
        Ok(Arc::new(Self::new(children.remove(0))))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let track = self.tracks.lock().get_mut(partition).and_then(Option::take);
        let Some(Track { batches, rest, .. }) = track else {
            return self.input.execute(partition, context);
        };
        let batches = stream::iter(batches).map(Ok).chain(stream::iter(rest).flatten());
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
