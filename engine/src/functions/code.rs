//! A Rust closure from columns to a column, which can be called here or in a worker's child.

use std::panic::catch_unwind;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use bytes::Bytes;
use datafusion::common::DataFusionError;
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use pelton_cluster::shuffle::encode_batch;
use serde::{Deserialize, Serialize};

use crate::steps::{Block, Call, Entry, Items, Offset, OrStop, State, call_in_child, conjure};

type Function = fn(&[u8], &[ArrayRef]) -> Result<ArrayRef>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Code {
    entry: Offset,
    /// What a child runs to call it.
    step: Entry,
    /// For the closure.
    value: Vec<u8>,
}

impl Code {
    pub(super) fn of<F>(value: Vec<u8>, _: F) -> Self
    where
        F: Fn(&[u8], &[ArrayRef]) -> Result<ArrayRef> + Copy + Send,
    {
        // SAFETY: this function was given an `F`.
        let entry: Function = |value, columns| unsafe { conjure::<F>()(value, columns) };
        Self { entry: Offset::of(entry as usize), step: Entry::of(call_step), value }
    }

    /// `program` is the hash of the executable that made it, unless that is this one.
    pub(super) fn call(
        &self,
        program: Option<&str>,
        columns: &[ArrayRef],
    ) -> Result<ArrayRef, DataFusionError> {
        let outcome = match program {
            None => self.call_here(columns),
            Some(hash) => tokio::task::block_in_place(|| {
                let result =
                    call_in_child(hash, self.step, State::of(self)?.bytes, encode(columns)?)?;
                Ok(decode(result)?.swap_remove(0))
            }),
        };
        outcome.map_err(Error::into_engine)
    }

    fn call_here(&self, columns: &[ArrayRef]) -> Result<ArrayRef> {
        // SAFETY: `of` made it, in this executable.
        let entry = unsafe { std::mem::transmute::<usize, Function>(self.entry.address()) };
        let call = std::panic::AssertUnwindSafe(|| entry(&self.value, columns));
        catch_unwind(call).unwrap_or_else(|panic| Err(Error::of_closure(panic.as_ref())))
    }
}

/// The child's side of [`Code::call`].
fn call_step(call: &mut Call, code: Code) -> Items<Block> {
    let answer = move |block| encode(&[code.call_here(&decode(block)?)?]);
    Box::new(call.input::<Bytes>().map(move |block| (0, answer(block).or_stop())))
}

fn encode(columns: &[ArrayRef]) -> Result<Bytes> {
    let batch = RecordBatch::try_from_iter(columns.iter().map(|column| ("", column.clone())));
    batch.map_err(Into::into).and_then(|batch| encode_batch(&batch)).plain()
}

fn decode(block: Bytes) -> Result<Vec<ArrayRef>> {
    let batch =
        StreamDecoder::new().decode(&mut Buffer::from(block)).map_err(Into::into).plain()?;
    batch
        .map(|batch| batch.into_parts().1)
        .ok_or_else(|| Error::failed("a function gave no column"))
}
