//! Limits how many threads hold a Parquet row group at once.
//!
//! A thread that scans holds the stored bytes of a whole row group, and cannot spill them. So once
//! the readers have their part of the budget, further ones wait for one of them to end. A reader
//! that the others depend on, as each input of a merge does, would wait for ever. So one more starts
//! whenever the run has stalled.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, stream};
use tokio::sync::Notify;

use crate::preemption::{Activity, Busy};

/// Footers, indexes and small row groups are not worth a wait.
const FREE_BYTES: usize = 2 << 20;
const STALL: Duration = Duration::from_millis(50);

thread_local! {
    static CURRENT: RefCell<Option<Arc<Reader>>> = const { RefCell::new(None) };
}

/// What the readers of all queries within one budget hold.
#[derive(Debug)]
pub struct ReadBuffers {
    limit: usize,
    held: AtomicUsize,
    freed: Notify,
}

impl ReadBuffers {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, held: AtomicUsize::new(0), freed: Notify::new() })
    }
}

/// The readers of one run of a plan.
#[derive(Debug)]
pub struct Readers {
    buffers: Arc<ReadBuffers>,
    activity: Arc<Activity>,
    started: AtomicUsize,
}

impl Readers {
    pub fn new(buffers: Arc<ReadBuffers>, activity: Arc<Activity>) -> Arc<Self> {
        Arc::new(Self { buffers, activity, started: AtomicUsize::new(0) })
    }

    /// The same rows of a scan, whose calls of [`reserve`] count until it ends.
    pub fn add(self: &Arc<Self>, mut rows: SendableRecordBatchStream) -> SendableRecordBatchStream {
        let schema = rows.schema();
        let mut reader = Some(Arc::new(Reader { run: Arc::clone(self), bytes: 0.into() }));
        let rows = stream::poll_fn(move |context| {
            let outer = CURRENT.replace(reader.clone());
            let _restore = Restore(outer);
            let next = rows.poll_next_unpin(context);
            if let Poll::Ready(None) = next {
                reader = None;
            }
            next
        });
        Box::pin(RecordBatchStreamAdapter::new(schema, rows))
    }
}

/// A decoder can panic on a damaged file.
struct Restore(Option<Arc<Reader>>);

impl Drop for Restore {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

struct Reader {
    run: Arc<Readers>,
    /// Its largest row group so far.
    bytes: AtomicUsize,
}

impl Reader {
    async fn start(&self, bytes: usize) {
        let Readers { buffers, activity, started } = self.run.as_ref();
        let mut seen = None;
        loop {
            let freed = buffers.freed.notified();
            let fits = |held: usize| Some(held + bytes).filter(|all| *all <= buffers.limit);
            if buffers.held.fetch_update(Relaxed, Relaxed, fits).is_ok() {
                started.fetch_add(1, Relaxed);
                return;
            }
            // A run's first reader never waits, so that no query starves another.
            let is_first = started.compare_exchange(0, 1, Relaxed, Relaxed).is_ok();
            if is_first || seen.is_some_and(|seen| activity.end_stall(seen)) {
                started.fetch_add(usize::from(!is_first), Relaxed);
                buffers.held.fetch_add(bytes, Relaxed);
                return;
            }
            let steps = activity.steps();
            seen = tokio::time::timeout(STALL, freed).await.is_err().then_some(steps);
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let bytes = *self.bytes.get_mut();
        if bytes > 0 {
            self.run.started.fetch_sub(1, Relaxed);
            self.run.buffers.held.fetch_sub(bytes, Relaxed);
            self.run.buffers.freed.notify_waiters();
        }
    }
}

/// Waits until the scan that this thread is running may fetch so many bytes in place of its last.
/// Keep the result while they are fetched, since a slow store is no stall.
pub async fn reserve(bytes: usize) -> Option<Busy> {
    let reader = CURRENT.with_borrow(Clone::clone)?;
    match reader.bytes.load(Relaxed) {
        held if bytes <= held.max(FREE_BYTES) => return Some(reader.run.activity.busy()),
        0 => reader.start(bytes).await,
        held => _ = reader.run.buffers.held.fetch_add(bytes - held, Relaxed),
    }
    reader.bytes.store(bytes, Relaxed);
    Some(reader.run.activity.busy())
}

#[cfg(test)]
mod tests {
    use arrow::array::RecordBatch;
    use arrow::datatypes::Schema;
    use futures::FutureExt;

    use super::*;

    const GROUP: usize = 10 << 20;

    /// A scan of one batch.
    fn scan(run: &Arc<Readers>) -> SendableRecordBatchStream {
        let schema = Arc::new(Schema::empty());
        let batch = RecordBatch::new_empty(Arc::clone(&schema));
        let rows = stream::once(reserve(GROUP).map(|_| Ok(batch)));
        run.add(Box::pin(RecordBatchStreamAdapter::new(schema, rows)))
    }

    #[tokio::test]
    async fn a_reader_past_the_limit_waits_for_another_to_end() {
        let (buffers, activity) = (ReadBuffers::new(2 * GROUP), Arc::<Activity>::default());
        let _working = [activity.busy(), activity.busy()];
        let run = Readers::new(Arc::clone(&buffers), Arc::clone(&activity));
        let [mut first, mut second, mut third] = [(); 3].map(|()| scan(&run));
        assert!(first.next().await.is_some() && second.next().await.is_some());
        assert!(tokio::time::timeout(3 * STALL, third.next()).await.is_err());

        let mut other_query = scan(&Readers::new(Arc::clone(&buffers), Arc::default()));
        assert!(other_query.next().now_or_never().is_some());
        drop(other_query);

        assert!(first.next().await.is_none());
        assert!(third.next().now_or_never().is_some());
        drop((second, third));
        assert_eq!(buffers.held.load(Relaxed), 0);
    }

    #[tokio::test]
    async fn the_inputs_of_a_merge_all_start() {
        let run = Readers::new(ReadBuffers::new(GROUP), Arc::default());
        let mut inputs = [(); 3].map(|()| scan(&run));
        let heads = futures::future::join_all(inputs.iter_mut().map(StreamExt::next)).await;
        assert!(heads.iter().all(Option::is_some));
    }
}
