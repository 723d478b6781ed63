//! Arrow IPC, as a file with a footer or as a stream.

use std::io::BufReader;
use std::ops::Range;

use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::{FileReader, StreamReader};
use pelton_operators::Wanted;

use super::{Decoded, Selection, StoredBatches};
use crate::io::blob::Blob;

fn is_stream(blob: &Blob) -> Decoded<bool> {
    Ok(*blob.bytes(0..4)? == [0xff; 4])
}

pub(super) fn schema(blob: &Blob) -> Decoded<SchemaRef> {
    Ok(match is_stream(blob)? {
        true => StreamReader::try_new(blob.open(0..0)?, None)?.schema(),
        false => FileReader::try_new(blob.open(0..0)?, None)?.schema(),
    })
}

pub(super) fn read(
    blob: &Blob,
    bytes: Range<u64>,
    wanted: &Wanted,
) -> Decoded<(Selection, StoredBatches)> {
    let selection = Selection::new(schema(blob)?.as_ref(), wanted);
    let columns = Some(selection.positions.clone());
    let batches: StoredBatches = if is_stream(blob)? {
        // A stream has no index, so all of it goes with its first byte.
        if bytes.start > 0 {
            return Ok((selection, Box::new(std::iter::empty())));
        }
        Box::new(StreamReader::try_new(BufReader::new(blob.open(0..u64::MAX)?), columns)?)
    } else {
        let mut reader = FileReader::try_new(blob.open(0..0)?, columns)?;
        let (count, size) = (reader.num_batches() as u128, blob.meta.size);
        let [first, end] = [bytes.start, bytes.end]
            .map(|byte| (count * u128::from(byte.min(size))).div_ceil(size.into()) as usize);
        if first < end {
            reader.set_index(first)?;
        }
        Box::new(reader.take(end - first))
    };
    // A writer may have put a whole table in one batch.
    let most = wanted.batch_rows;
    let slices = batches.flat_map(move |batch| match batch {
        Ok(batch) => {
            let slice = |row| Ok(batch.slice(row, most.min(batch.num_rows() - row)));
            (0..batch.num_rows()).step_by(most).map(slice).collect()
        }
        Err(error) => vec![Err(error)],
    });
    Ok((selection, Box::new(slices)))
}
