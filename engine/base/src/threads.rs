//! A session's threads. All planning and execution happen on them, so the caller's executor, if
//! there is one, only ever waits.

use std::mem::ManuallyDrop;
use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use futures::channel::oneshot;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::sync::CancellationToken;

use crate::error::catching;
use crate::{Error, ErrorKind, Result};

/// Plans are walked by recursion. Only the pages that are used take memory.
const STACK_BYTES: usize = 64 << 20;

pub struct ThreadPool {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl ThreadPool {
    pub fn start(threads: usize) -> Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("pelton-worker")
            .thread_stack_size(STACK_BYTES)
            // A task runs for a whole turn, so a new query must not wait for dozens of them.
            .global_queue_interval(2)
            .enable_time()
            .build()
            .map_err(|cause| {
                Error::new(ErrorKind::Execution, format!("cannot start threads: {cause}"))
            })?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    /// Starts `work` at once. It stops when `cancel` fires or the returned future is dropped, and
    /// either cancels `cancel`. A panic in it becomes an error.
    pub fn run<T, F>(
        &self,
        cancel: CancellationToken,
        work: F,
    ) -> impl Future<Output = Result<T>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        // Tokio's own channels would starve a blocking caller whose task has spent its budget.
        let (sender, receiver) = oneshot::channel();
        let work = catching(Box::pin(work));
        self.handle.spawn(cancel.clone().run_until_cancelled_owned(async move {
            sender.send(work.await).ok();
        }));
        let stop_on_drop = cancel.clone().drop_guard();
        async move {
            let _stop_on_drop = stop_on_drop;
            let result = cancel.run_until_cancelled(receiver).await;
            result.and_then(Result::ok).unwrap_or_else(|| Err(Error::cancelled()))
        }
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(shut_down);
    }
}

/// Ends a runtime without waiting, which would panic inside another.
///
/// Another thread joins its threads. Tokio's `shutdown_background` detaches them as they end, and glibc
/// can then read a stack that it has just unmapped.
pub fn shut_down(runtime: Runtime) {
    let mut runtime = ManuallyDrop::new(Some(runtime));
    // Without a thread to spare, the runtime is left running.
    std::thread::Builder::new()
        .name("pelton-shutdown".into())
        .spawn(move || drop(runtime.take()))
        .ok();
}

/// Leaves cancelled work from a callback that cannot return an error. [`ThreadPool::run`] catches it,
/// and the panic hook does not see it.
pub fn unwind_if_cancelled(cancel: &CancellationToken) {
    if cancel.is_cancelled() {
        resume_unwind(Box::new(Error::cancelled()));
    }
}

/// Lets code without `async` use Pelton's futures: `session.sql(text).wait()?`.
pub trait Wait: Future + Sized {
    /// Blocks this thread until the future is ready. It may be called inside any executor.
    fn wait(self) -> Self::Output {
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let mut future = pin!(self);
        loop {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(output) => return output,
                Poll::Pending => thread::park(),
            }
        }
    }
}

impl<F: Future> Wait for F {}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
