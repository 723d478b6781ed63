//! Checks the parts of a stripe as the ORC reader fetches them. It would allocate whatever length they
//! state.

use std::collections::HashMap;
use std::io;
use std::io::Read;

use bytes::Bytes;
use orc_rust::compression::{Compression, CompressionType, Decompressor};
use orc_rust::reader::metadata::FileMetadata;
use pelton_base::cursor::{Cursor, is_possible_snappy};
use prost::Message;

use super::is_granted;
use super::orc_lengths::read_run;

/// The most bytes that one packed byte can stand for.
const PACKING_RATIO: u64 = 1 << 15;
/// The most items that one unpacked byte can stand for, as a run of nulls.
const ITEMS_PER_BYTE: u64 = 520;
/// The most that an item takes as it is decoded.
const ITEM_BYTES: u64 = 16;

#[derive(Message)]
struct StripeFooter {
    #[prost(message, repeated, tag = "1")]
    streams: Vec<Stream>,
    #[prost(message, repeated, tag = "2")]
    columns: Vec<Encoding>,
}

#[derive(Message)]
struct Stream {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(uint32, tag = "2")]
    column: u32,
    #[prost(uint64, tag = "3")]
    length: u64,
}

impl Stream {
    const DATA: i32 = 1;
    const LENGTH: i32 = 2;
    const DICTIONARY_DATA: i32 = 3;
}

#[derive(Message)]
struct Encoding {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(uint32, tag = "2")]
    dictionary_size: u32,
}

impl Encoding {
    fn is_version_2(&self) -> bool {
        matches!(self.kind, 2 | 3)
    }
}

pub(super) fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

/// Refuses the chunks whose unpacking would allocate more than they can hold.
pub(super) fn check_chunks(packed: &[u8], compression: Option<Compression>) -> io::Result<()> {
    let is_snappy = |own: Compression| matches!(own.compression_type(), CompressionType::Snappy);
    let mut rest = Cursor(if compression.is_some_and(is_snappy) { packed } else { &[] });
    while let Some(&[low, middle, high]) = rest.bytes(3) {
        let header = u32::from_le_bytes([low, middle, high, 0]);
        let chunk = rest.bytes((header >> 1).into());
        if !chunk.is_some_and(|chunk| header & 1 == 1 || is_possible_snappy(chunk)) {
            return Err(damaged("a packed chunk has an impossible length"));
        }
    }
    Ok(())
}

pub(super) fn unpack(packed: Bytes, compression: Option<Compression>) -> io::Result<Vec<u8>> {
    check_chunks(&packed, compression)?;
    let mut bytes = Vec::new();
    Decompressor::new(packed, compression, Vec::new()).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) struct StripeChecks {
    compression: Option<Compression>,
    batch_rows: usize,
    /// Where each stripe starts, by where its footer does.
    starts: HashMap<u64, u64>,
    /// The streams of lengths in the latest stripe, by where they start.
    lengths: HashMap<u64, Lengths>,
}

struct Lengths {
    is_version_2: bool,
    /// What the stripe could hold of the bytes or items that are counted.
    most: u64,
    bytes_each: u64,
}

impl StripeChecks {
    pub fn new(file: &FileMetadata, batch_rows: usize) -> Self {
        let stripes = file.stripe_metadatas().iter();
        let starts = stripes.map(|stripe| (stripe.footer_offset(), stripe.offset())).collect();
        Self { compression: file.compression(), batch_rows, starts, lengths: HashMap::new() }
    }

    /// Takes a stripe's footer, or one of its streams after that.
    pub fn check(&mut self, start: u64, bytes: &Bytes) -> io::Result<()> {
        if bytes.is_empty() {
            Ok(())
        } else if let Some(&stripe) = self.starts.get(&start) {
            let footer = StripeFooter::decode(&unpack(bytes.clone(), self.compression)?[..])?;
            self.check_footer(&footer, stripe..start)
        } else if let Some(lengths) = self.lengths.get(&start) {
            lengths.check(&unpack(bytes.clone(), self.compression)?, self.batch_rows)
        } else {
            check_chunks(bytes, self.compression)
        }
    }

    fn check_footer(
        &mut self,
        footer: &StripeFooter,
        stripe: std::ops::Range<u64>,
    ) -> io::Result<()> {
        let ratio = if self.compression.is_some() { PACKING_RATIO } else { 1 };
        let stripe_bytes = stripe.end.saturating_sub(stripe.start).saturating_mul(ratio);
        let is_text =
            |stream: &&Stream| matches!(stream.kind, Stream::DATA | Stream::DICTIONARY_DATA);
        let mut text_bytes = HashMap::<u32, u64>::new();
        for stream in footer.streams.iter().filter(is_text) {
            let bytes = text_bytes.entry(stream.column).or_default();
            *bytes = stream.length.saturating_mul(ratio).max(*bytes).min(stripe_bytes);
        }
        for (column, encoding) in (0..).zip(&footer.columns) {
            // Only one entry of a dictionary can be empty.
            let entries = u64::from(encoding.dictionary_size);
            if entries > text_bytes.get(&column).unwrap_or(&0) + 1 || !is_granted(entries * 8) {
                return Err(damaged("a dictionary has an impossible size"));
            }
        }
        self.lengths.clear();
        let mut start = stripe.start;
        for stream in &footer.streams {
            if stream.kind == Stream::LENGTH && stream.length > 0 {
                let is_version_2 =
                    footer.columns.get(stream.column as usize).is_some_and(Encoding::is_version_2);
                let (most, bytes_each) = match text_bytes.get(&stream.column) {
                    Some(&bytes) => (bytes, 1),
                    None => (stripe_bytes.saturating_mul(ITEMS_PER_BYTE), ITEM_BYTES),
                };
                self.lengths.insert(start, Lengths { is_version_2, most, bytes_each });
            }
            start = start.saturating_add(stream.length);
        }
        Ok(())
    }
}

impl Lengths {
    fn check(&self, stream: &[u8], batch_rows: usize) -> io::Result<()> {
        let (mut cursor, mut batch, mut total) = (Cursor(stream), Vec::new(), 0_u64);
        while !cursor.0.is_empty() {
            let run = read_run(&mut cursor, self.is_version_2, &mut batch);
            run.ok_or_else(|| damaged("a stream of lengths is cut short"))?;
            if batch.len() >= batch_rows || cursor.0.is_empty() {
                let sum = batch.drain(..).fold(0, u64::saturating_add);
                total = total.saturating_add(sum);
                if total > self.most || !is_granted(sum.saturating_mul(self.bytes_each)) {
                    return Err(damaged("a text or a list has an impossible length"));
                }
            }
        }
        Ok(())
    }
}
