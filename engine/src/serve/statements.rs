//! One client's statements, from their text to their batches.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{SchemaRef, UInt64Type};
use bytes::Bytes;
use datafusion::common::ScalarValue;
use futures::TryStreamExt;
use parking_lot::Mutex;
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use tokio_util::sync::CancellationToken;

use crate::session::{BatchStream, CancelHandle, DataFrame, Job, Outline, Session};

/// So many statements can be prepared, and as many queries can wait for their client to fetch them.
const MAX_KEPT: usize = 1024;

/// Drops its oldest when it is full, since a client need not close what it opens.
struct Kept<T>(Mutex<(HashMap<Bytes, T>, VecDeque<Bytes>)>);

impl<T> Kept<T> {
    fn add(&self, value: T) -> Bytes {
        let (handle, (all, ages)) =
            (Bytes::copy_from_slice(uuid::Uuid::new_v4().as_bytes()), &mut *self.0.lock());
        if ages.len() > 2 * all.len() {
            ages.retain(|handle| all.contains_key(handle));
        }
        while all.len() >= MAX_KEPT
            && let Some(oldest) = ages.pop_front()
        {
            all.remove(&oldest);
        }
        ages.push_back(handle.clone());
        all.insert(handle.clone(), value);
        handle
    }

    fn take(&self, handle: &[u8]) -> Option<T> {
        self.0.lock().0.remove(handle)
    }
}

#[derive(Clone)]
pub(super) struct Prepared {
    text: Arc<str>,
    /// The values of each run.
    rows: Vec<Vec<ScalarValue>>,
}

pub(super) struct Statements {
    pub session: Session,
    /// Fires when the session ends.
    ended: CancellationToken,
    prepared: Kept<Prepared>,
    waiting: Kept<DataFrame>,
    running: Arc<Mutex<HashMap<Bytes, CancelHandle>>>,
}

/// Keeps a query among those that can be cancelled.
pub(super) struct Listed(Bytes, Arc<Mutex<HashMap<Bytes, CancelHandle>>>);

impl Drop for Listed {
    fn drop(&mut self) {
        self.1.lock().remove(&self.0);
    }
}

impl Prepared {
    pub fn new(text: &str) -> Self {
        Self { text: text.into(), rows: vec![Vec::new()] }
    }
}

impl Statements {
    pub fn new(session: Session) -> Self {
        let (prepared, waiting) = (Kept(Mutex::default()), Kept(Mutex::default()));
        let ended = CancellationToken::new();
        Self { session, ended, prepared, waiting, running: Arc::default() }
    }

    /// Stops all that is running, and whatever starts later.
    pub fn cancel_all(&self) {
        self.ended.cancel();
        self.running.lock().values().for_each(CancelHandle::cancel);
    }

    async fn until_ended<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.ended.run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::cancelled()))
    }

    pub async fn prepare(&self, text: &str) -> Result<(Bytes, Outline)> {
        let (statement, own) = (Prepared::new(text), text.to_owned());
        let outline = self.session.run(|job| async move { job.outline(&own).await });
        let outline = self.until_ended(outline).await?;
        Ok((self.prepared.add(statement), outline))
    }

    pub fn prepared(&self, handle: &[u8]) -> Result<Prepared> {
        self.prepared.0.lock().0.get(handle).cloned().ok_or_else(forgotten)
    }

    pub fn bind(&self, handle: &[u8], batches: &[RecordBatch]) -> Result<()> {
        let row = |batch: &RecordBatch, at| {
            batch
                .columns()
                .iter()
                .map(|column| ScalarValue::try_from_array(column, at).plain())
                .collect()
        };
        let rows =
            batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |at| row(batch, at)));
        let mut rows: Vec<_> = rows.collect::<Result<_>>()?;
        if batches.iter().all(|batch| batch.num_columns() == 0) {
            rows = vec![Vec::new()];
        }
        self.prepared.0.lock().0.get_mut(handle).ok_or_else(forgotten)?.rows = rows;
        Ok(())
    }

    pub fn close(&self, handle: &[u8]) {
        self.prepared.take(handle);
    }

    async fn frame(&self, text: Arc<str>, values: Vec<ScalarValue>) -> Result<DataFrame> {
        let run = |job: Job| async move { job.statement(&text, values).await };
        self.until_ended(self.session.run(run)).await
    }

    /// Plans a query or carries out another statement, and gives the ticket for its rows.
    pub async fn plan(&self, statement: Prepared) -> Result<(Bytes, DataFrame)> {
        let Ok([values]) = <[_; 1]>::try_from(statement.rows) else {
            return Err(Error::sql("a query takes one row of parameters"));
        };
        let frame = self.frame(statement.text, values).await?;
        Ok((self.waiting.add(frame.clone()), frame))
    }

    /// Runs a statement for each row of its parameters, and gives the count of rows changed and
    /// the warnings.
    pub async fn update(&self, statement: Prepared) -> Result<(i64, Vec<String>)> {
        let (mut changed, mut warnings) = (0, Vec::new());
        for values in statement.rows {
            let frame = self.frame(Arc::clone(&statement.text), values).await?;
            let counts = !frame.is_query();
            let mut batches = self.until_ended(frame.stream()).await?;
            for warning in batches.warnings() {
                if !warnings.contains(warning) {
                    warnings.push(warning.clone());
                }
            }
            while let Some(batch) = self.until_ended(batches.try_next()).await? {
                let column = batch
                    .columns()
                    .first()
                    .filter(|_| counts)
                    .and_then(|c| c.as_primitive_opt::<UInt64Type>());
                changed += column.into_iter().flatten().flatten().sum::<u64>() as i64;
            }
        }
        Ok((changed, warnings))
    }

    pub async fn start(&self, ticket: Bytes) -> Result<(BatchStream, SchemaRef, Listed)> {
        let frame = self.waiting.take(&ticket);
        let frame = frame
            .ok_or_else(|| Error::sql("the query's rows have been fetched, or it was cancelled, or it is another session's"))?;
        let (schema, batches) = (frame.schema(), self.until_ended(frame.stream()).await?);
        self.running.lock().insert(ticket.clone(), batches.cancel_handle());
        if self.ended.is_cancelled() {
            batches.cancel_handle().cancel();
        }
        Ok((batches, schema, Listed(ticket, Arc::clone(&self.running))))
    }

    /// False if it has ended.
    pub fn cancel(&self, ticket: &[u8]) -> bool {
        self.waiting.take(ticket).is_some()
            || self.running.lock().get(ticket).map(CancelHandle::cancel).is_some()
    }
}

fn forgotten() -> Error {
    Error::sql("the prepared statement is closed or another session's, or too many came after it")
}
