//! Keeps batches of wide rows small.
//!
//! Operators gather a fixed number of rows into a batch, and nothing counts the batches on their way
//! between them. That number is fixed when an operator starts. So a run that meets wide rows before
//! it has given any asks to start again, with fewer rows in the batches that hold such a column.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::common::{Result, resources_err};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use parking_lot::Mutex;
use pelton_base::columns::used_bytes;
use pelton_base::plans::PhysicalPlan;

use super::budget::Budget;
use super::collecting::state_types;
use super::compact::row_bytes;
use super::feed::{Batches, batches};

/// The batches that each thread may have on their way, all of which must fit the budget.
const BATCHES_PER_THREAD: usize = 8;
/// Smaller batches are never worth a second attempt.
const LEAST_ALLOWANCE: usize = 4 << 20;
const MOST_RESTARTS: usize = 8;

/// The most rows of a batch that has a column of a given type. A type stands for the wide column,
/// since that keeps neither its name nor its place on its way through a plan.
#[derive(Clone, Debug, Default)]
pub struct BatchSizes {
    by_type: HashMap<DataType, usize>,
    restarts: usize,
}

enum Request {
    Possible,
    Made(DataType, usize),
    TooLate,
}

/// Watches the batches of one run.
pub(super) struct WidthWatch {
    sizes: BatchSizes,
    usual_rows: usize,
    /// The bytes that a batch may have.
    pub allowance: usize,
    request: Mutex<Request>,
}

impl WidthWatch {
    pub fn new(sizes: BatchSizes, budget: &Budget, config: &SessionConfig) -> Self {
        let share = budget.limit() / BATCHES_PER_THREAD / config.target_partitions();
        let request =
            if sizes.restarts < MOST_RESTARTS { Request::Possible } else { Request::TooLate };
        Self {
            sizes,
            usual_rows: config.batch_size(),
            allowance: share.max(LEAST_ALLOWANCE),
            request: request.into(),
        }
    }

    /// The rows of an operator's batches, unless the whole run has the usual number.
    pub fn batch_rows(&self, operator: &PhysicalPlan) -> Option<usize> {
        if self.sizes.by_type.is_empty() {
            return None;
        }
        let schema = operator.schema();
        let columns = schema.fields().iter().map(|field| field.data_type().clone());
        let states = operator.downcast_ref::<AggregateExec>().into_iter().flat_map(state_types);
        let sizes = columns.chain(states).filter_map(|own| self.sizes.by_type.get(&own).copied());
        Some(sizes.fold(self.usual_rows, usize::min))
    }

    /// Whether the run will start again. The caller must then fail with "out of memory".
    pub fn request(&self, column: &DataType, rows: usize) -> bool {
        let mut request = self.request.lock();
        if let Request::Possible = *request {
            *request = Request::Made(column.clone(), rows);
        }
        matches!(*request, Request::Made(..))
    }

    pub fn close(&self) -> Option<BatchSizes> {
        let request = std::mem::replace(&mut *self.request.lock(), Request::TooLate);
        let Request::Made(column, rows) = request else { return None };
        let mut sizes = self.sizes.clone();
        sizes.by_type.insert(column, rows);
        sizes.restarts += 1;
        Some(sizes)
    }

    /// The same rows, unless `batch_rows` of them in a row take more than the allowance.
    pub fn watch(self: Arc<Self>, rows: Batches, batch_rows: usize) -> Batches {
        let (schema, mut gathered) = (rows.schema(), Gathered::default());
        let watched = rows.map(move |batch| {
            let batch = batch?;
            self.check(&batch, &mut gathered, batch_rows).map(|()| batch)
        });
        batches(schema, watched)
    }

    fn check(&self, batch: &RecordBatch, gathered: &mut Gathered, batch_rows: usize) -> Result<()> {
        let at_most = batch.get_array_memory_size() / batch.num_rows().max(1);
        if batch.num_rows() == 0 || at_most.saturating_mul(batch_rows) <= self.allowance {
            return Ok(());
        }
        let rows = batch.num_rows().min(batch_rows - gathered.rows);
        gathered.rows += rows;
        gathered.bytes += rows * row_bytes(batch);
        if gathered.rows > 1
            && gathered.bytes > self.allowance
            && let Some(widest) = batch.columns().iter().max_by_key(|column| used_bytes(*column))
        {
            // Later rows may be wider still.
            let fitting = self.allowance / 4 / (gathered.bytes / gathered.rows);
            if self.request(widest.data_type(), fitting.max(1)) {
                return resources_err!("the rows are too wide for batches of {batch_rows}");
            }
        }
        if gathered.rows == batch_rows {
            *gathered = Gathered::default();
        }
        Ok(())
    }
}

/// What a later operator could have put into its next batch.
#[derive(Default)]
struct Gathered {
    rows: usize,
    bytes: usize,
}
