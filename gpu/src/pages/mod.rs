//! Decodes Parquet's pages into columns. The caller has read their headers, and uploaded their bytes.
//!
//! One kernel unpacks the pages. A second decodes each value to a word of 64 bits, and finds the
//! bounds of each column. A third stores the words as narrowly as those allow. So nothing relies on
//! a file's statistics.

mod descriptors;
mod programs;

use std::ops::Range as Span;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use self::ValueEncoding::{Plain, Rle};
use self::descriptors::{Layout, NEW_SUMMARY, TEAM, UNPACKERS};
use self::programs::program;
pub use self::programs::{is_compiled, is_prepared, prepare};
use crate::codegen::{DECODE, DECODE_ALL, UNPACK, ZSTD};
use crate::column::{Column, Encoding};
use crate::dictionary::Dictionary;
use crate::error::Result;
use crate::range::Range;
use crate::runtime::{Arg, Buffer};
use crate::source::Query;

/// How a page's bytes are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are Parquet's")]
pub enum Codec {
    Uncompressed,
    Snappy,
    Lz4Raw,
    Zstd,
}

/// Where a page says which of its rows are null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Levels {
    /// None can be.
    Required,
    /// At its start, after their length, as in version 1.
    Prefixed,
    /// In so many first bytes, which are never compressed, as in version 2. Then how many are.
    Stored(usize, usize),
}

/// How a page's values are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are Parquet's")]
pub enum ValueEncoding {
    Plain,
    Dictionary,
    Rle,
    DeltaBinaryPacked,
    DeltaLengthByteArray,
    DeltaByteArray,
    ByteStreamSplit,
}

/// What a column's values are in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are Parquet's")]
pub enum Physical {
    Boolean,
    Int32,
    UInt32,
    Int64,
    /// An instant, which is read in ticks of so many nanoseconds.
    Int96(u32),
    /// A big-endian integer of 1 to 16 bytes.
    Decimal(u8),
    Float,
    Double,
    /// UTF-8.
    Text,
}

impl Physical {
    /// Whether a device can decode such values.
    pub fn can_be(self, encoding: ValueEncoding) -> bool {
        use Physical::*;
        match encoding {
            ValueEncoding::Plain | ValueEncoding::Dictionary => true,
            ValueEncoding::Rle => self == Boolean,
            ValueEncoding::DeltaBinaryPacked => matches!(self, Int32 | UInt32 | Int64),
            ValueEncoding::DeltaLengthByteArray => self == Text,
            ValueEncoding::DeltaByteArray => matches!(self, Text | Decimal(_)),
            ValueEncoding::ByteStreamSplit => {
                matches!(self, Int32 | UInt32 | Int64 | Float | Double)
            }
        }
    }
}

/// One page, as its header describes it.
#[derive(Clone, Debug)]
pub struct Page {
    /// Where it lies in the uploaded bytes.
    pub packed: Span<usize>,
    /// How those are compressed.
    pub codec: Codec,
    /// Under 512 MiB.
    pub unpacked_bytes: usize,
    /// Its rows, or a dictionary's entries.
    pub values: usize,
    /// Where its nulls are.
    pub levels: Levels,
    /// One that its column [can be](Physical::can_be) in.
    pub encoding: ValueEncoding,
}

/// What the numbers in a chunk's dictionary-coded pages stand for.
#[derive(Debug)]
pub enum Entries {
    /// The values of a page.
    Page(Page),
    /// These codes of the column's [dictionary](StoredColumn::dictionary).
    Codes(Vec<i64>),
}

/// One column of a row group.
#[derive(Debug, Default)]
pub struct Chunk {
    /// Its dictionary, if it has one.
    pub entries: Option<Entries>,
    /// Its rows.
    pub pages: Vec<Page>,
}

/// Consecutive chunks, with at most [`MAX_BATCH_ROWS`](crate::MAX_BATCH_ROWS) in all.
#[derive(Debug)]
pub struct StoredColumn {
    /// The same in each chunk.
    pub physical: Physical,
    /// Present if all pages are coded, and all chunks have [`Entries::Codes`].
    pub dictionary: Option<Arc<Dictionary>>,
    /// In the order of their rows.
    pub chunks: Vec<Chunk>,
}

impl StoredColumn {
    fn has_page(&self, is_such: impl Fn(&Page) -> bool) -> bool {
        self.chunks.iter().any(|chunk| {
            matches!(&chunk.entries, Some(Entries::Page(page)) if is_such(page))
                || chunk.pages.iter().any(&is_such)
        })
    }
}

/// About the bytes that decoding takes for each value, beside its page's.
pub const WORK_BYTES_PER_VALUE: usize = 14;

/// Gives `None` for a column with a page that is damaged, or a decimal that needs over 64 bits.
pub fn decode(
    query: &Query,
    packed: &Buffer,
    columns: &[StoredColumn],
) -> Result<Vec<Option<Column>>> {
    let (device, layout) = (&query.device, Layout::of(columns, packed.len())?);
    let is_rare = |page: &Page| !matches!(page.encoding, Plain | ValueEncoding::Dictionary | Rle);
    let has_rare = columns.iter().any(|column| column.has_page(is_rare));
    let decoder = program(query, if has_rare { DECODE_ALL } else { DECODE })?;
    let launch = |kernel, pages: &Span<usize>, arguments: &[Arg]| {
        query.check_cancelled()?;
        device.launch(&decoder, kernel, arguments, pages.len(), TEAM).map(drop)
    };
    let (unpacked, words) = (device.alloc(layout.unpacked_bytes)?, device.alloc(layout.words * 8)?);
    device.write(&words, 0, bytemuck::cast_slice(&layout.codes))?;
    let summaries = device.upload(bytemuck::cast_slice(&vec![NEW_SUMMARY; columns.len()]))?;
    let pages = device.upload(bytemuck::cast_slice(&layout.pages))?;
    let (present, counts) = (device.alloc(layout.words)?, device.alloc(layout.pages.len() * 4)?);
    let [pages, packed, bytes, words, present, counts, findings] =
        [&pages, packed, &unpacked, &words, &present, &counts, &summaries]
            .map(|buffer| Arg::Buffer(buffer.clone()));

    let all = 0..layout.pages.len();
    let arguments = [&pages, &packed, &bytes, &findings].map(Arg::clone);
    device.launch(&program(query, UNPACK)?, "unpack_pages", &arguments, all.len(), UNPACKERS)?;
    if columns.iter().any(|column| column.has_page(|page| page.codec == Codec::Zstd)) {
        let arguments = [&pages, &packed, &bytes, &words, &findings].map(Arg::clone);
        device.launch(&program(query, ZSTD)?, "unpack_zstd", &arguments, all.len(), TEAM)?;
    }
    for part in [0..layout.dictionaries, layout.dictionaries..all.end] {
        let first = Arg::I32(part.start as i32);
        let arguments = [&pages, &first, &bytes, &words, &present, &counts, &findings];
        launch("decode_pages", &part, &arguments.map(Arg::clone))?;
    }
    let read_summaries = || {
        let mut found = vec![NEW_SUMMARY; columns.len()];
        device.read(&summaries, 0, bytemuck::cast_slice_mut(&mut found)).map(|()| found)
    };
    let found = read_summaries()?;

    let finish = |(number, stored): (usize, &StoredColumn)| {
        let (place, [is_damaged, has_nulls, least, greatest, expanded_bytes]) =
            (&layout.places[number], found[number]);
        let first_page = Arg::I32(place.pages.start as i32);
        if is_damaged != 0 {
            return Ok(None);
        }
        let encoding = match (stored.physical, &stored.dictionary) {
            (_, Some(dictionary)) => Encoding::Coded(Arc::clone(dictionary)),
            (Physical::Float, _) => Encoding::Float32,
            (Physical::Double, _) => Encoding::Float64,
            (Physical::Text, _) => {
                let stored_bytes = place.unpacked.len().next_multiple_of(8);
                let heap = device.alloc(stored_bytes + expanded_bytes as usize)?;
                device.copy(&unpacked, place.unpacked.start, &heap, 0, place.unpacked.len())?;
                if stored.has_page(|page| page.encoding == ValueEncoding::DeltaByteArray) {
                    let (to, start) = (Arg::Buffer(heap.clone()), Arg::I64(stored_bytes as i64));
                    let arguments =
                        [&pages, &first_page, &bytes, &words, &counts, &to, &start, &findings];
                    launch("expand_texts", &place.pages, &arguments.map(Arg::clone))?;
                    if read_summaries()?[number][0] != 0 {
                        return Ok(None);
                    }
                }
                Encoding::Text(heap)
            }
            _ if least > greatest => Encoding::Int(Range::point(0)),
            _ => Encoding::Int(Range::new(least.into(), greatest.into())),
        };
        let base = if let Encoding::Int(range) = encoding { range.base() } else { 0 };
        let values = device.alloc(place.rows * encoding.width())?;
        let nulls = (has_nulls != 0).then(|| device.alloc(place.rows)).transpose()?;
        let arguments = [
            pages.clone(),
            first_page,
            words.clone(),
            present.clone(),
            counts.clone(),
            Arg::I64(base as i64),
            Arg::I32(encoding.width() as i32),
            Arg::Buffer(values.clone()),
            Arg::I32(nulls.is_some().into()),
            Arg::Buffer(nulls.as_ref().unwrap_or(&values).clone()),
        ];
        launch("narrow_pages", &place.pages, &arguments)?;
        query.counters.pages_decoded.fetch_add(place.pages.len() as u64, Relaxed);
        Ok(Some(Column { encoding, values, nulls }))
    };
    columns.iter().enumerate().map(finish).collect()
}
