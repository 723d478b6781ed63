//! The batches of a running query, on their way to the caller.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::channel::{mpsc, oneshot};
use futures::future::BoxFuture;
use futures::{FutureExt, SinkExt, Stream, StreamExt};
use pelton_base::{Error, Result, Wait};
use tokio_util::sync::CancellationToken;

use crate::session::{DataFrame, Job};

/// How many batches a query may compute ahead of its reader.
const BATCHES_AHEAD: usize = 2;

/// The result of a running query. It ends after its last batch or its first error.
///
/// The query runs no further ahead than a few batches, and dropping the stream cancels it.
pub struct BatchStream {
    schema: SchemaRef,
    warnings: Vec<String>,
    batches: mpsc::Receiver<RecordBatch>,
    /// The query's task, until it ends, and then its error, until that has been given out.
    task: Option<BoxFuture<'static, Result<()>>>,
    failure: Option<Error>,
    cancel: CancellationToken,
    ended: bool,
}

/// Cancels a query from any thread.
#[derive(Clone, Debug)]
pub struct CancelHandle(CancellationToken);

impl CancelHandle {
    /// Stops the query. Unless its stream has ended, the next item is a
    /// [`Cancelled`](pelton_base::ErrorKind::Cancelled) error.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

impl BatchStream {
    /// Returns once the query has been planned.
    pub(crate) async fn start(frame: DataFrame) -> Result<Self> {
        let (mut sender, batches) = mpsc::channel(BATCHES_AHEAD);
        let (planned, schema) = oneshot::channel();
        let session = frame.session().clone();
        let cancel = session.cancellation();
        let task = session.run_until(cancel.child_token(), move |job: Job| async move {
            let mut running = job.start(frame.plans()).await?;
            planned.send((running.schema(), frame.warnings())).ok();
            while let Some(batch) = running.next().await? {
                sender.send(batch).await.map_err(|_| Error::cancelled())?;
            }
            Ok(())
        });
        let mut task = task.boxed();
        // The task holds the sender, but a cancelled one may be slow to let go of it.
        match cancel.run_until_cancelled(schema).await {
            Some(Ok((schema, warnings))) => Ok(Self {
                schema,
                warnings,
                batches,
                task: Some(task),
                failure: None,
                cancel,
                ended: false,
            }),
            _ => Err((&mut task).await.err().unwrap_or_else(Error::cancelled)),
        }
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        SchemaRef::clone(&self.schema)
    }

    /// What is skipped or guessed in the files that this run reads. All are known before its first batch.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// A handle that cancels this query while another thread or task reads it.
    pub fn cancel_handle(&self) -> CancelHandle {
        CancelHandle(self.cancel.clone())
    }

    /// The same batches for code without `async`. Each step blocks until its batch is ready.
    pub fn blocking(mut self) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        std::iter::from_fn(move || self.next().wait())
    }

    fn poll_batch(&mut self, context: &mut Context) -> Poll<Option<Result<RecordBatch>>> {
        if let Some(Poll::Ready(outcome)) = self.task.as_mut().map(|task| task.poll_unpin(context))
        {
            (self.task, self.failure) = (None, outcome.err());
            self.batches.close();
        }
        if self.cancel.is_cancelled() {
            return Poll::Ready(Some(Err(Error::cancelled())));
        }
        match ready!(self.batches.poll_next_unpin(context)) {
            Some(batch) => Poll::Ready(Some(Ok(batch))),
            // Only the task can tell a whole result from one that was cut short.
            None if self.task.is_some() => Poll::Pending,
            None => Poll::Ready(self.failure.take().map(Err)),
        }
    }
}

impl Stream for BatchStream {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        if self.ended {
            return Poll::Ready(None);
        }
        let item = ready!(self.poll_batch(context));
        self.ended = !matches!(item, Some(Ok(_)));
        Poll::Ready(item)
    }
}

impl fmt::Debug for BatchStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchStream").field("schema", &self.schema).finish_non_exhaustive()
    }
}
