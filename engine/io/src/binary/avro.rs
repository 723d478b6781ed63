//! Avro's container files: a header, and blocks that each end with the header's marker.

use std::io::{BufReader, Read};
use std::ops::Range;

use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow_avro::reader::{HeaderInfo, ReaderBuilder, read_header_info};
use memchr::memmem;
use pelton_operators::Wanted;

use super::avro_blocks::Unpacked;
use super::julian::{Julian, to_gregorian};
use super::{Decoded, Selection, StoredBatches};
use crate::blob::Blob;

const MARKER_BYTES: u64 = 16;
const SEARCHED_BYTES: u64 = 256 << 10;

pub(super) fn schema(blob: &Blob) -> Decoded<SchemaRef> {
    let reader = ReaderBuilder::new().build(BufReader::new(blob.open(0..0)?))?;
    // The decoder would drop a last block that is cut short, and say nothing.
    let last = blob.bytes(blob.meta.size.saturating_sub(MARKER_BYTES)..blob.meta.size)?;
    match *last == reader.avro_header().sync() {
        true => Ok(reader.schema()),
        false => Err(ArrowError::ParseError("its last block is cut short".into())),
    }
}

pub(super) fn read(
    blob: &Blob,
    bytes: Range<u64>,
    wanted: &Wanted,
) -> Decoded<(Selection, StoredBatches)> {
    let mut start = BufReader::new(blob.open(0..0)?);
    let header = read_header_info(&mut start)?;
    let head = blob.bytes(0..header.header_len())?;
    let blocks = block_from(blob, &header, bytes.start)?..block_from(blob, &header, bytes.end)?;
    let body = blob.open(blocks.clone())?.take(blocks.end - blocks.start);
    let empty = ReaderBuilder::new().build(head.as_ref())?;
    let (stored, julian) = (empty.schema(), Julian::stated(|key| empty.avro_header().get(key)));
    let selection = Selection::new(&stored, wanted);
    let whole = || ReaderBuilder::new().with_batch_size(wanted.batch_rows);
    let projected = || whole().with_projection(selection.positions.clone());
    // The decoder cannot leave out a column that defines a type which another one uses.
    let is_projected = projected().build(head.as_ref()).is_ok();
    let builder = if is_projected { projected() } else { whole() };
    let batches =
        builder.build(Unpacked::new(&header, BufReader::with_capacity(64 << 10, body))?)?;
    let positions = selection.positions.clone();
    let batches = batches.map(move |batch| {
        let batch = if is_projected { batch? } else { batch?.project(&positions)? };
        match julian == Julian::default() {
            true => Ok(batch),
            false => to_gregorian(&batch, |leaf| julian.covers(leaf)),
        }
    });
    Ok((selection, Box::new(batches)))
}

/// The first block that starts at a byte or after it, or else the file's end.
fn block_from(blob: &Blob, header: &HeaderInfo, byte: u64) -> Decoded<u64> {
    if byte <= header.header_len() {
        return Ok(header.header_len());
    }
    let mut from = byte - MARKER_BYTES;
    while from + MARKER_BYTES < blob.meta.size {
        let searched = blob.bytes(from..from + SEARCHED_BYTES + MARKER_BYTES)?;
        if let Some(at) = memmem::find(&searched, &header.sync()) {
            return Ok(from + at as u64 + MARKER_BYTES);
        }
        from += SEARCHED_BYTES;
    }
    Ok(blob.meta.size)
}
