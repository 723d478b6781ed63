//! Projections that can give far more bytes than they take, as `range(0, n)` does. They start with a
//! few rows at a time, and take as many more as their results allow.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::MetricsSet;
use futures::{TryStreamExt, stream};
use pelton_base::plans::{PhysicalPlan, can_expand};

use super::compact::{compact, row_bytes};
use super::feed::{Batches, Feed, batches};
use super::guarded::Remedy;

const FIRST_ROWS: usize = 8;
const GROWTH: usize = 8;

pub(super) struct Expanding {
    /// Reads from the feed.
    operator: PhysicalPlan,
    feed: Arc<Feed>,
    batch_bytes: usize,
}

impl Expanding {
    pub fn of(operator: &PhysicalPlan, batch_bytes: usize) -> Result<Option<Self>> {
        if !operator.downcast_ref().is_some_and(can_expand) {
            return Ok(None);
        }
        let (operator, feed) = Feed::beneath(operator)?;
        Ok(Some(Self { operator, feed, batch_bytes }))
    }
}

impl Remedy for Expanding {
    fn execute(self: Arc<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let input = self.feed.input().execute(partition, Arc::clone(&context))?;
        let most_rows = Arc::new(AtomicUsize::new(FIRST_ROWS));
        let for_input = Arc::clone(&most_rows);
        let schema = input.schema();
        let slices = input.map_ok(move |batch| stream::iter(slices(batch, Arc::clone(&for_input))));
        self.feed.put(partition, batches(schema, slices.try_flatten()));
        let output = self.operator.execute(partition, context)?;
        let adapt = move |batch: &RecordBatch| {
            let proven = most_rows.load(Relaxed).max(GROWTH * batch.num_rows());
            most_rows.store((self.batch_bytes / row_bytes(batch)).clamp(1, proven), Relaxed);
        };
        Ok(batches(output.schema(), output.inspect_ok(adapt)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.operator.metrics()
    }
}

fn slices(
    batch: RecordBatch,
    most_rows: Arc<AtomicUsize>,
) -> impl Iterator<Item = Result<RecordBatch>> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let rows = most_rows.load(Relaxed).min(batch.num_rows() - done);
        let slice = batch.slice(done, rows);
        done += rows;
        // Some of DataFusion's functions of lists misread a slice.
        (rows > 0).then(|| if rows < batch.num_rows() { compact(slice) } else { Ok(slice) })
    })
}
