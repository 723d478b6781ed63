//! Arrow batches as a source and as the output of a device's job.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, SchemaRef};
use pelton_base::batch_of;
use pelton_gpu::{Batch, Device, Error, Output, Query, Result, Source};

use crate::transfer::{HostColumn, download, stream_slices};

/// So much of a result is held back, so that a failure can still be made good.
const HELD_BYTES: usize = 256 << 20;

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

pub(crate) struct Downloads<'a> {
    pub device: &'a Device,
    /// What the device's columns hold.
    pub types: &'a [DataType],
    pub schema: SchemaRef,
    /// Takes rows for good, and says whether more are wanted.
    pub send: &'a dyn Fn(RecordBatch) -> bool,
    /// Absent once rows have been sent.
    pub held: Option<Vec<RecordBatch>>,
    pub rows: usize,
}

impl Downloads<'_> {
    /// Sends what has been held back.
    pub fn flush(&mut self) -> bool {
        self.held.take().into_iter().flatten().all(self.send)
    }

    fn conform(
        &self,
        arrays: &[ArrayRef],
        rows: usize,
    ) -> Result<RecordBatch, arrow::error::ArrowError> {
        let fields = arrays.iter().zip(self.schema.fields());
        let arrays = fields.map(|(array, field)| cast(array, field.data_type()));
        batch_of(&self.schema, arrays.collect::<Result<_, _>>()?, rows)
    }
}

impl Output for Downloads<'_> {
    fn push(&mut self, batch: Batch) -> Result<bool> {
        let arrays = download(self.device, &batch, self.types)?;
        let batch = self
            .conform(&arrays, batch.rows)
            .map_err(|cause| Error::Unsupported(cause.to_string()))?;
        self.rows += batch.num_rows();
        let Some(held) = &mut self.held else { return Ok((self.send)(batch)) };
        held.push(batch);
        let bytes: usize = held.iter().map(RecordBatch::get_array_memory_size).sum();
        Ok(bytes <= HELD_BYTES || self.flush())
    }

    fn restart(&mut self) -> bool {
        self.held.as_mut().map(|held| (held.clear(), self.rows = 0)).is_some()
    }
}
