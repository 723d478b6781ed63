//! Reads a build side into memory for as long as it fits.

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use futures::{Stream, TryStreamExt, stream};

use crate::memory::budget::Claim;
use crate::memory::compact::compact_for;
use crate::memory::feed::Batches;

const TABLE_BYTES_PER_ROW: usize = 32;

pub(super) struct Loaded {
    pub batches: Vec<RecordBatch>,
    /// For the batches, and for the table that a join would make of them.
    pub claim: Claim,
    pub is_whole: bool,
}

impl Loaded {
    /// Takes at least one batch, whatever the budget.
    pub async fn from(rows: &mut Batches, claim: Claim) -> Result<Self> {
        let mut batches = Vec::new();
        while let Some(batch) = rows.try_next().await? {
            let batch = compact_for(claim.budget(), batch)?;
            let cost = cost(&batch);
            let fits = batches.is_empty() || claim.has_room(cost);
            claim.grow(cost);
            batches.push(batch);
            if !fits {
                return Ok(Self { batches, claim, is_whole: false });
            }
        }
        Ok(Self { batches, claim, is_whole: true })
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    /// Gives up the batches. Other partitions can have their memory at once, and so need not all
    /// spill together.
    pub fn drain(self) -> impl Stream<Item = Result<RecordBatch>> {
        stream::iter(self.batches.into_iter().map(Ok))
    }
}

/// The join copies its batches into one.
fn cost(batch: &RecordBatch) -> usize {
    2 * get_record_batch_memory_size(batch) + TABLE_BYTES_PER_ROW * batch.num_rows()
}
