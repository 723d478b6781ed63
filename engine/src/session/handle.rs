//! A query that runs in the background.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt, stream};
use pelton_base::Result;
use pelton_base::jobs::JobStatus;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::monitor::Watcher;
use crate::session::DataFrame;

/// A running query. Awaiting it gives all its batches, and dropping it cancels it.
#[must_use = "dropping the handle cancels the query"]
pub struct JobHandle {
    batches: BoxFuture<'static, Result<Vec<RecordBatch>>>,
    status: watch::Receiver<Option<JobStatus>>,
    cancel: CancellationToken,
}

impl DataFrame {
    /// Starts the query, which goes on whether or not the handle is awaited.
    pub fn submit(self) -> JobHandle {
        let (watcher, status) = watch::channel(None);
        let session = self.session().clone();
        let cancel = session.cancellation();
        let batches = session.run_until(cancel.clone(), move |mut job| async move {
            job.state.config_mut().set_extension(Arc::new(Watcher(watcher)));
            Ok(job.collect(self.plans()).await?.1)
        });
        JobHandle { batches: batches.boxed(), status, cancel }
    }
}

impl JobHandle {
    /// Stops the query on every worker. Unless it has ended, awaiting it then gives a
    /// [`Cancelled`](pelton_base::ErrorKind::Cancelled) error.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// The latest status, each time that a task starts or ends. The stream ends with the query. A
    /// query that runs on no cluster has no status.
    pub fn watch(&self) -> impl Stream<Item = JobStatus> + Send + Unpin + use<> {
        let next = |mut status: watch::Receiver<Option<JobStatus>>| async move {
            status.changed().await.ok()?;
            let latest = status.borrow_and_update().clone()?;
            Some((latest, status))
        };
        stream::unfold(self.status.clone(), next).boxed()
    }
}

impl Future for JobHandle {
    type Output = Result<Vec<RecordBatch>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        self.batches.poll_unpin(context)
    }
}

impl fmt::Debug for JobHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobHandle").field("status", &*self.status.borrow()).finish_non_exhaustive()
    }
}
