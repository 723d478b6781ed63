//! Reads a build side into memory for as long as it fits.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use datafusion::common::Result;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use futures::{Stream, TryStreamExt, stream};

use pelton_base::batch_of;

use crate::memory::budget::Claim;
use crate::memory::compact::compact_for;
use crate::memory::feed::Batches;

const TABLE_BYTES_PER_ROW: usize = 32;
const FEW_BUFFERS: usize = 8;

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

/// Joins batches whose texts lie in many buffers. Each batch that the join gives would refer to them
/// all, and the threads would spend their time counting those references.
pub(super) fn with_few_buffers(batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
    let buffers =
        |column: &ArrayRef| column.as_string_view_opt().map_or(0, |own| own.data_buffers().len());
    if batches.iter().flat_map(RecordBatch::columns).map(buffers).sum::<usize>() <= FEW_BUFFERS {
        return Ok(batches);
    }
    let (schema, mut columns, rows) =
        concat_batches(batches[0].schema_ref(), &batches)?.into_parts();
    drop(batches);
    for column in columns.iter_mut().filter(|column| buffers(column) > FEW_BUFFERS) {
        *column = Arc::new(column.as_string_view().gc());
    }
    Ok(vec![batch_of(&schema, columns, rows)?])
}

/// The join copies its batches into one.
fn cost(batch: &RecordBatch) -> usize {
    2 * get_record_batch_memory_size(batch) + TABLE_BYTES_PER_ROW * batch.num_rows()
}
