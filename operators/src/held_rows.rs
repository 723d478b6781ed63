//! Rows that one query reads several times: in memory, and past the budget on disk.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result, SharedResult};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SpillFile, TaskContext};
use datafusion::physical_plan::metrics::SpillMetrics;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::physical_plan::{ExecutionPlan, SpillManager, execute_stream};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};

/// The rows of a plan that runs when they are first read. They are kept until this is dropped.
#[derive(Default)]
pub struct HeldRows(OnceLock<Shared<BoxFuture<'static, SharedResult<Arc<Rows>>>>>);

impl HeldRows {
    /// One of `partitions` shares of the rows. A single share has them in their order. `input` runs
    /// only if that of no other call has.
    pub fn read(
        self: Arc<Self>,
        input: Arc<dyn ExecutionPlan>,
        (partition, partitions): (usize, usize),
        context: Arc<TaskContext>,
        metrics: SpillMetrics,
    ) -> impl Stream<Item = Result<RecordBatch>> + Send {
        let share = async move {
            let compute = async { Ok(Arc::new(Rows::of(input, context, metrics).await?)) };
            let rows = self.0.get_or_init(|| compute.boxed().shared()).clone();
            let rows = rows.await.map_err(DataFusionError::Shared)?;
            let first =
                Vec::from_iter(rows.first.iter().skip(partition).step_by(partitions).cloned());
            let rest = rows.rest.as_ref().filter(|_| partition == 0).map(|(manager, file)| {
                manager.read_spill_as_stream_unbuffered(Arc::clone(file), None)
            });
            Result::<_>::Ok(stream::iter(first).map(Ok).chain(stream::iter(rest).try_flatten()))
        };
        stream::once(share).try_flatten()
    }
}

impl fmt::Debug for HeldRows {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("HeldRows")
    }
}

struct Rows {
    first: Vec<RecordBatch>,
    rest: Option<(SpillManager, Arc<dyn SpillFile>)>,
    _memory: MemoryReservation,
}

impl Rows {
    async fn of(
        input: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
        metrics: SpillMetrics,
    ) -> Result<Self> {
        const NAME: &str = "a table that is read twice";
        let memory = MemoryConsumer::new(NAME).with_can_spill(true).register(context.memory_pool());
        let manager = SpillManager::new(context.runtime_env(), metrics, input.schema());
        let (mut first, mut file) = (Vec::new(), None);
        let mut rows = execute_stream(input, context)?;
        while let Some(batch) = rows.try_next().await? {
            if file.is_none() && memory.try_grow(get_record_batch_memory_size(&batch)).is_err() {
                file = Some(manager.create_in_progress_file(NAME)?);
            }
            match &mut file {
                Some(file) => drop(file.append_batch(&batch)?),
                None => first.push(batch),
            }
        }
        let file = file.map(|mut file| file.finish()).transpose()?.flatten();
        Ok(Self { first, rest: file.map(|file| (manager, file)), _memory: memory })
    }
}
