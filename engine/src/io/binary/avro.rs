//! Avro's container files: a header, and blocks that each end with the header's marker.

use std::io::{BufReader, Read};
use std::ops::Range;

use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow_avro::reader::{HeaderInfo, ReaderBuilder, read_header_info};
use bytes::Buf;
use memchr::memmem;
use pelton_operators::Wanted;

use super::julian::{Julian, to_gregorian};
use super::{Decoded, StoredBatches, positions};
use crate::io::blob::Blob;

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

pub(super) fn read(blob: &Blob, bytes: Range<u64>, wanted: &Wanted) -> Decoded<StoredBatches> {
    let mut start = BufReader::new(blob.open(0..0)?);
    let header = read_header_info(&mut start)?;
    let head = blob.bytes(0..header.header_len())?;
    let blocks = block_from(blob, &header, bytes.start)?..block_from(blob, &header, bytes.end)?;
    let body = blob.open(blocks.clone())?.take(blocks.end - blocks.start);
    let stored = ReaderBuilder::new().build(head.as_ref())?.schema();
    let builder = ReaderBuilder::new().with_batch_size(wanted.batch_rows);
    let builder = builder.with_projection(positions(&stored, wanted));
    let batches = builder.build(BufReader::with_capacity(64 << 10, head.reader().chain(body)))?;
    let julian = Julian::stated(|key| batches.avro_header().get(key));
    if julian == Julian::default() {
        return Ok(Box::new(batches));
    }
    Ok(Box::new(batches.map(move |batch| to_gregorian(&batch?, |leaf| julian.covers(leaf)))))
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
