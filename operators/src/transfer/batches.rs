//! Arrow batches as the source of a device's job.

use std::sync::Arc;

use arrow::array::RecordBatch;
use pelton_gpu::{Batch, Query, Result, Source};

use crate::transfer::{HostColumn, stream_slices};

#[derive(Debug)]
pub(crate) struct Uploads {
    columns: Vec<Arc<HostColumn>>,
    rows: usize,
    max_rows: usize,
}

impl Uploads {
    pub fn new(batches: &[RecordBatch], width: usize, max_rows: usize) -> Result<Self> {
        let column = |column: usize| {
            let arrays =
                Vec::from_iter(batches.iter().map(|batch| Arc::clone(batch.column(column))));
            HostColumn::of(&arrays).map(Arc::new)
        };
        let columns = (0..width).map(column).collect::<Result<_>>()?;
        Ok(Self { columns, rows: batches.iter().map(RecordBatch::num_rows).sum(), max_rows })
    }
}

impl Source for Uploads {
    fn shape(&self, _: &Query) -> Option<Batch> {
        Some(Batch {
            rows: self.rows,
            columns: self.columns.iter().map(|own| own.shape()).collect(),
        })
    }

    fn scan(
        &self,
        query: &Query,
        batch_bytes: u64,
        consume: &mut dyn FnMut(Batch) -> Result<bool>,
    ) -> Result<()> {
        stream_slices(query, &self.columns, self.rows, (batch_bytes, self.max_rows), consume)
            .map(drop)
    }
}
