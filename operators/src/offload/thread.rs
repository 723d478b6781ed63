//! The threads on which device work blocks, away from any runtime's workers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use pelton_gpu::{Error, Result};
use tokio::runtime::{Builder, Handle, Runtime};

/// Pipelines nest as deep as their plan. Only the pages that are used take memory.
pub(crate) const STACK_BYTES: usize = 256 << 20;

/// Only its pool for blocking work is used. A driver is slow on a thread that it has not seen.
static THREADS: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_current_thread()
        .thread_name("pelton-device")
        .thread_stack_size(STACK_BYTES)
        .thread_keep_alive(Duration::from_secs(600))
        .build()
});

/// Sets a flag when it is dropped.
struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Starts `work` at once. It gets a flag that is set when the future is dropped, and the caller's
/// runtime.
pub(crate) fn on_own_thread<W>(work: W) -> impl Future<Output = Result<()>> + use<W>
where
    W: FnOnce(Arc<AtomicBool>, Handle) -> Result<()> + Send + 'static,
{
    let (guard, runtime) = (CancelOnDrop(Arc::default()), Handle::current());
    let cancelled = Arc::clone(&guard.0);
    let task = THREADS.as_ref().map(|threads| threads.spawn_blocking(|| work(cancelled, runtime)));
    async move {
        let _guard = guard;
        let task =
            task.map_err(|cause| Error::Device(format!("cannot start a thread: {cause}")))?;
        task.await.unwrap_or_else(|cause| Err(Error::Device(cause.to_string())))
    }
}
