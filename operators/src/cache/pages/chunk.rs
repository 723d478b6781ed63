//! Readies a column chunk for the device, and unpacks the pages that the device should not.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::PageReader;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use pelton_gpu::MAX_DICTIONARY_ENTRIES;
use pelton_gpu::pages::{Chunk, Codec, Entries, Page, Physical, ValueEncoding};

use super::headers::{Listed, list};
use super::stored::{Outgoing, Stored};

/// One page is unpacked much more slowly by a GPU than by a core, so the host takes larger ones.
const MOST_UNPACKED_BYTES: usize = 4 << 20;
/// A larger page would make one launch run for too long.
const MOST_VALUES: usize = 1 << 21;

pub(super) struct ReadChunk {
    /// The places of its pages count from the start of `outgoing`, until that has been sent.
    pub chunk: Chunk,
    pub outgoing: Vec<Outgoing>,
    /// Its dictionary's unpacked page and number of entries, if it is text and all its pages are coded.
    pub texts: Option<(Bytes, usize)>,
}

/// The chunk's codec, if the device has it.
pub(super) fn codec_of(metadata: &ColumnChunkMetaData) -> Option<Codec> {
    match metadata.compression() {
        Compression::UNCOMPRESSED => Some(Codec::Uncompressed),
        Compression::SNAPPY => Some(Codec::Snappy),
        Compression::LZ4_RAW => Some(Codec::Lz4Raw),
        Compression::ZSTD(_) => Some(Codec::Zstd),
        _ => None,
    }
}

impl ReadChunk {
    /// Gives `None` for anything that the device cannot decode.
    pub fn of(
        stored: Stored,
        metadata: &ColumnChunkMetaData,
        rows: usize,
        physical: Physical,
    ) -> Option<Self> {
        let (codec, is_optional) =
            (codec_of(metadata), metadata.column_descr().max_def_level() > 0);
        let mut listed = list(&stored, codec.unwrap_or(Codec::Uncompressed), is_optional)?;
        if !is_decodable(&listed, metadata, rows, physical) {
            return None;
        }
        let texts = match listed.split_first()? {
            (Listed { page, is_dictionary: true, .. }, rest)
                if physical == Physical::Text
                    && page.values <= MAX_DICTIONARY_ENTRIES
                    && rest.iter().all(|own| own.page.encoding == ValueEncoding::Dictionary) =>
            {
                Some((
                    unpacked(stored.bytes(0..page.packed.end)?, metadata, 1)?.pop()?,
                    page.values,
                ))
            }
            _ => None,
        };
        let is_large = |Listed { page, .. }: &Listed| page.unpacked_bytes > MOST_UNPACKED_BYTES;
        let outgoing = if codec == Some(Codec::Uncompressed)
            || (codec.is_some() && !listed.iter().any(is_large))
        {
            let checksums =
                listed.iter().filter_map(|own| Some((own.page.packed.clone(), own.checksum?)));
            vec![Outgoing::new(stored, checksums.collect())]
        } else {
            let (bodies, mut end) =
                (unpacked(stored.bytes(0..usize::MAX)?, metadata, listed.len())?, 0);
            for (Listed { page, .. }, body) in listed.iter_mut().zip(&bodies) {
                (page.codec, page.packed) = (Codec::Uncompressed, end..end + body.len());
                end = page.packed.end;
            }
            bodies
                .into_iter()
                .map(|body| Outgoing::new(Stored::InMemory(body), Vec::new()))
                .collect()
        };
        let mut pages = listed.into_iter().peekable();
        let entries = pages.next_if(|own| own.is_dictionary).map(|own| Entries::Page(own.page));
        Some(Self {
            chunk: Chunk { entries, pages: pages.map(|own| own.page).collect() },
            outgoing,
            texts,
        })
    }

    pub fn pages_mut(&mut self) -> impl Iterator<Item = &mut Page> {
        let dictionary = match &mut self.chunk.entries {
            Some(Entries::Page(page)) => Some(page),
            _ => None,
        };
        dictionary.into_iter().chain(&mut self.chunk.pages)
    }
}

fn is_decodable(
    listed: &[Listed],
    metadata: &ColumnChunkMetaData,
    rows: usize,
    physical: Physical,
) -> bool {
    let has_dictionary = listed.first().is_some_and(|first| first.is_dictionary);
    let data = &listed[usize::from(has_dictionary)..];
    let is_data = |own: &Listed| {
        !own.is_dictionary && (has_dictionary || own.page.encoding != ValueEncoding::Dictionary)
    };
    let pages = || listed.iter().map(|own| &own.page);
    data.iter().all(is_data)
        && pages().all(|page| page.values <= MOST_VALUES && physical.can_be(page.encoding))
        && pages().map(|page| page.unpacked_bytes as i64).sum::<i64>()
            <= metadata.uncompressed_size()
        && data.iter().map(|own| own.page.values).sum::<usize>() == rows
}

/// The first pages of a chunk, with their checksums checked.
fn unpacked(bytes: Bytes, metadata: &ColumnChunkMetaData, count: usize) -> Option<Vec<Bytes>> {
    let alone = ColumnChunkMetaData::builder(metadata.column_descr_ptr())
        .set_compression(metadata.compression())
        .set_total_compressed_size(bytes.len() as i64);
    let mut reader =
        SerializedPageReader::new(Arc::new(bytes), &alone.build().ok()?, 0, None).ok()?;
    (0..count).map(|_| Some(reader.get_next_page().ok()??.buffer().clone())).collect()
}
