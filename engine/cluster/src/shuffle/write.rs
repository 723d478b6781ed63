//! Runs a task's plan, and cuts its rows into chunks.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::compute::BatchCoalescer;
use arrow::ipc::writer::StreamEncoder;
use bytes::Bytes;
use datafusion::common::runtime::JoinSet;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::repartition::BatchPartitioner;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use futures::{Stream, StreamExt, TryStreamExt};
use pelton_base::Error;

use super::ranges::Sampler;
use super::{BufferPool, TaskOutput, TaskOutputBuilder};

/// Each thread collects a chunk for each bucket. Chunks get smaller where that would pass this.
const COLLECTED_ROWS: usize = 1 << 18;
const MIN_CHUNK_ROWS: usize = 256;

/// Gives a bucket for each partition of `hashed`, or else one. With `sampled`, the plan has one
/// partition in that order. All chunks but the last of a bucket have the same number of rows, so
/// the samples do not depend on how the rows arrived.
pub async fn run_and_keep(
    plan: &Arc<dyn ExecutionPlan>,
    (hashed, sampled): (Option<Partitioning>, Option<LexOrdering>),
    sift: impl Fn(RecordBatch) -> Result<RecordBatch> + Clone + Send + 'static,
    pool: Arc<BufferPool>,
    context: Arc<TaskContext>,
) -> Result<TaskOutput> {
    let buckets = hashed.as_ref().map_or(1, Partitioning::partition_count);
    let keeping = Arc::new(TaskOutputBuilder::new(pool, buckets));
    let chunk_rows =
        context.session_config().batch_size().min((COLLECTED_ROWS / buckets).max(MIN_CHUNK_ROWS));
    let mut threads = JoinSet::new();
    for partition in 0..plan.output_partitioning().partition_count() {
        let (batches, sift) = (plan.execute(partition, Arc::clone(&context))?, sift.clone());
        let batches = batches.map(move |batch| sift(batch?));
        let writer = Writer {
            keeping: Arc::clone(&keeping),
            sampler: sampled.as_ref().map(|by| Sampler::new(by, &plan.schema())).transpose()?,
            collected: (0..buckets)
                .map(|_| BatchCoalescer::new(plan.schema(), chunk_rows))
                .collect(),
        };
        let partitioner = hashed.clone().map(|by| BatchPartitioner::try_new(by, Time::new(), 0, 1));
        threads.spawn(writer.write(batches, partitioner.transpose()?));
    }
    while let Some(ended) = threads.join_next().await {
        ended.map_err(|cause| DataFusionError::ExecutionJoin(cause.into()))??;
    }
    let keeping = Arc::into_inner(keeping);
    keeping
        .map(TaskOutputBuilder::finish)
        .ok_or_else(|| internal_datafusion_err!("a writer is still alive"))
}

struct Writer {
    keeping: Arc<TaskOutputBuilder>,
    sampler: Option<Sampler>,
    /// They also drop the text that a filtered batch no longer refers to.
    collected: Vec<BatchCoalescer>,
}

impl Writer {
    async fn write(
        mut self,
        mut batches: impl Stream<Item = Result<RecordBatch>> + Unpin,
        mut partitioner: Option<BatchPartitioner>,
    ) -> Result<()> {
        while let Some(batch) = batches.try_next().await? {
            match &mut partitioner {
                Some(by) => by.partition(batch, |bucket, rows| self.add(bucket, rows))?,
                None => self.add(0, batch)?,
            }
            // An input that is always ready would leave no moment to cancel in.
            tokio::task::coop::consume_budget().await;
        }
        for bucket in 0..self.collected.len() {
            self.collected[bucket].finish_buffered_batch()?;
            self.keep_full_chunks(bucket)?;
        }
        Ok(())
    }

    fn add(&mut self, bucket: usize, rows: RecordBatch) -> Result<()> {
        self.collected[bucket].push_batch(rows)?;
        self.keep_full_chunks(bucket)
    }

    fn keep_full_chunks(&mut self, bucket: usize) -> Result<()> {
        while let Some(batch) = self.collected[bucket].next_completed_batch() {
            if let Some(sampler) = &mut self.sampler {
                self.keeping.add_sample(sampler.sample(&batch)?);
            }
            let chunk = encode(&batch)?;
            self.keeping.add(bucket, chunk, batch.num_rows()).map_err(Error::into_engine)?;
        }
        Ok(())
    }
}

pub fn encode(batch: &RecordBatch) -> Result<Bytes> {
    let mut encoder = StreamEncoder::try_new(batch.schema_ref())?;
    // A batch with no buffers is decoded only if some bytes follow it.
    let buffers = [encoder.encode(batch)?, encoder.finish()?].concat();
    Ok(Vec::from_iter(buffers.iter().map(Buffer::as_slice)).concat().into())
}
