//! The result of a device's job as Arrow batches. Large pieces are fetched and converted on other
//! threads while the device works on, and are handed over in their order.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;
use pelton_base::batch_of;
use pelton_gpu::{Batch, Device, Error, Output, Result};

use super::download::download;

/// So much of a result is held back, so that a failure can still be made good.
const HELD_BYTES: usize = 256 << 20;
/// Handing fewer rows to another thread would take longer than converting them.
const MANY_ROWS: usize = 1 << 14;

pub(crate) struct Conversion {
    pub device: Arc<Device>,
    /// What the device's columns hold.
    pub types: Vec<DataType>,
    pub schema: SchemaRef,
    pub batch_rows: usize,
}

impl Conversion {
    fn apply(&self, batch: Batch) -> Result<Vec<RecordBatch>> {
        let (columns, rows) = (download(&self.device, &batch)?, batch.rows);
        drop(batch);
        let unsupported = |cause: ArrowError| Error::Unsupported(cause.to_string());
        let part = |start: usize| {
            let part = start..rows.min(start + self.batch_rows);
            let arrays = columns.iter().zip(&self.types).zip(self.schema.fields());
            let arrays = arrays.map(|((column, held), field)| {
                cast(&column.array(part.clone(), held)?, field.data_type()).map_err(unsupported)
            });
            batch_of(&self.schema, arrays.collect::<Result<_>>()?, part.len()).map_err(unsupported)
        };
        (0..rows).step_by(self.batch_rows).map(part).collect()
    }
}

pub(crate) struct Downloads<'a> {
    conversion: Arc<Conversion>,
    /// How many pieces may be under way.
    at_once: usize,
    pending: VecDeque<mpsc::Receiver<Result<Vec<RecordBatch>>>>,
    /// Takes rows for good, and says whether more are wanted.
    send: &'a dyn Fn(Vec<RecordBatch>) -> bool,
    /// With their bytes. Absent once rows have been sent.
    held: Option<(Vec<RecordBatch>, usize)>,
    pub rows: usize,
}

impl<'a> Downloads<'a> {
    pub fn new(
        conversion: Conversion,
        at_once: usize,
        send: &'a dyn Fn(Vec<RecordBatch>) -> bool,
    ) -> Self {
        let (pending, held) = (VecDeque::new(), Some(Default::default()));
        Self { conversion: Arc::new(conversion), at_once, pending, send, held, rows: 0 }
    }

    /// Sends all that is left.
    pub fn finish(&mut self) -> Result<()> {
        if self.wait_for_all_but(0)? {
            self.release();
        }
        Ok(())
    }

    fn release(&mut self) -> bool {
        self.held.take().is_none_or(|(held, _)| held.is_empty() || (self.send)(held))
    }

    fn hand_over(&mut self, batches: Vec<RecordBatch>) -> bool {
        self.rows += batches.iter().map(RecordBatch::num_rows).sum::<usize>();
        let Some((held, bytes)) = &mut self.held else { return (self.send)(batches) };
        *bytes += batches.iter().map(RecordBatch::get_array_memory_size).sum::<usize>();
        held.extend(batches);
        *bytes <= HELD_BYTES || self.release()
    }

    fn wait_for_all_but(&mut self, left: usize) -> Result<bool> {
        while self.pending.len() > left
            && let Some(oldest) = self.pending.pop_front()
        {
            let batches =
                oldest.recv().map_err(|_| Error::Device("a download was lost".into()))??;
            if !self.hand_over(batches) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The threads hold device memory until they end.
    fn abandon_pending(&mut self) {
        self.pending.drain(..).for_each(|piece| drop(piece.recv()));
    }
}

impl Output for Downloads<'_> {
    fn push(&mut self, batch: Batch) -> Result<bool> {
        if (batch.rows < MANY_ROWS || self.at_once == 0) && self.pending.is_empty() {
            return self.conversion.apply(batch).map(|batches| self.hand_over(batches));
        }
        let (conversion, (sender, receiver)) = (Arc::clone(&self.conversion), mpsc::channel());
        rayon::spawn(move || {
            // Rayon would end the process for a panic.
            if let Ok(outcome) = catch_unwind(AssertUnwindSafe(move || conversion.apply(batch))) {
                drop(sender.send(outcome));
            }
        });
        self.pending.push_back(receiver);
        self.wait_for_all_but(self.at_once)
    }

    fn restart(&mut self) -> bool {
        self.abandon_pending();
        self.held.as_mut().map(|held| (*held, self.rows) = Default::default()).is_some()
    }
}

impl Drop for Downloads<'_> {
    fn drop(&mut self) {
        self.abandon_pending();
    }
}
