//! Lets one partition of a spilled aggregate merge its first batch before the others start theirs.
//!
//! How large the finished groups of `array_agg` are shows only in that batch. If it is too wide, the
//! run starts again with smaller ones. Without this, every partition would hold such a batch by then.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::feed::{Batches, batches};

/// The time for a run that has met a wide batch to end.
const GRACE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct FirstMerge {
    is_taken: AtomicBool,
    has_ended: CancellationToken,
}

/// One partition's hold on the others, if it is the first.
#[derive(Clone, Default)]
pub(super) struct MergeTurn(Arc<Mutex<Option<DropGuard>>>);

impl FirstMerge {
    /// Call it when a partition's input has ended.
    pub async fn wait(&self, turn: MergeTurn) {
        if !self.is_taken.swap(true, Relaxed) {
            *turn.0.lock() = Some(self.has_ended.clone().drop_guard());
        } else if !self.has_ended.is_cancelled() {
            self.has_ended.cancelled().await;
            tokio::time::sleep(GRACE).await;
        }
    }
}

impl MergeTurn {
    /// The partition's rows. The turn ends with the next batch, or when they end or are dropped.
    pub fn within(self, mut rows: Batches) -> Batches {
        let schema = rows.schema();
        let rows = stream::poll_fn(move |context| {
            let next = rows.poll_next_unpin(context);
            if next.is_ready() {
                self.0.lock().take();
            }
            next
        });
        batches(schema, rows)
    }
}
