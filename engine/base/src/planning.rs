//! Keeps the planning of a statement from holding up others, and stops it when it is cancelled.
//!
//! Planning is long work that never awaits. While it runs, another thread takes over the tasks of
//! its worker thread. Each rule calls [`stop_if_cancelled`] as it goes from node to node.

use std::future::poll_fn;
use std::pin::pin;

use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use crate::threads::unwind_if_cancelled;

tokio::task_local! {
    static CANCEL: CancellationToken;
}

/// Runs a step of planning that `cancel` can stop.
pub fn run<T>(cancel: &CancellationToken, step: impl FnOnce() -> T) -> T {
    block_in_place(|| CANCEL.sync_scope(cancel.clone(), step))
}

/// Like [`run`], for a step that also waits for files.
pub async fn run_async<T>(cancel: &CancellationToken, step: impl Future<Output = T>) -> T {
    let mut step = pin!(step);
    poll_fn(|context| run(cancel, || step.as_mut().poll(context))).await
}

/// Unwinds if the statement that is being planned has been cancelled. An error would not do, since
/// many of DataFusion's callers drop errors and go on.
pub fn stop_if_cancelled() {
    CANCEL.try_with(unwind_if_cancelled).ok();
}
