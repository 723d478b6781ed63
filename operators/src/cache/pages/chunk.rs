//! Reads the headers of a column chunk's pages, and unpacks those that the device should not.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page as Read, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use pelton_base::cursor::Cursor;
use pelton_base::page_header::PageHeader;
use pelton_gpu::MAX_DICTIONARY_ENTRIES;
use pelton_gpu::pages::{Chunk, Codec, Entries, Levels, Page, Physical, ValueEncoding};

/// One page is unpacked much more slowly by a GPU than by a core, so the host takes larger ones.
const MOST_UNPACKED_BYTES: usize = 1200 << 10;
/// A larger page would make one launch run for too long.
const MOST_VALUES: usize = 1 << 21;

pub(super) struct ReadChunk {
    pub chunk: Chunk,
    /// The bytes of each of [`pages_mut`](Self::pages_mut), until they have been sent.
    pub bodies: Vec<Bytes>,
    /// Its dictionary's unpacked page and number of entries, if it is text and all its pages are coded.
    pub texts: Option<(Bytes, usize)>,
}

impl ReadChunk {
    /// Gives `None` for anything that the device cannot decode.
    pub fn of(
        bytes: Bytes,
        metadata: &ColumnChunkMetaData,
        rows: usize,
        physical: Physical,
    ) -> Option<Self> {
        let sizes = unpacked_sizes(&bytes, metadata)?;
        let codec = match metadata.compression() {
            _ if sizes.iter().any(|size| *size > MOST_UNPACKED_BYTES) => Codec::Uncompressed,
            Compression::SNAPPY => Codec::Snappy,
            Compression::LZ4_RAW => Codec::Lz4Raw,
            _ => Codec::Uncompressed,
        };
        let on_host = if codec == Codec::Uncompressed {
            metadata.compression()
        } else {
            Compression::UNCOMPRESSED
        };
        let mut reader = page_reader(&bytes, metadata, on_host, rows)?;
        let is_optional = metadata.column_descr().max_def_level() > 0;
        let (mut chunk, mut bodies) = (Chunk::default(), Vec::new());
        for unpacked_bytes in sizes {
            let read = reader.get_next_page().ok()??;
            let page = describe(&read, codec, unpacked_bytes, is_optional)?;
            let is_coded = page.encoding == ValueEncoding::Dictionary;
            match read.is_dictionary_page() {
                _ if page.values > MOST_VALUES || !physical.can_be(page.encoding) => return None,
                true if bodies.is_empty() => chunk.entries = Some(Entries::Page(page)),
                false if chunk.entries.is_some() || !is_coded => chunk.pages.push(page),
                _ => return None,
            }
            bodies.push(read.buffer().clone());
        }
        if chunk.pages.iter().map(|page| page.values).sum::<usize>() != rows {
            return None;
        }
        let is_coded = chunk.pages.iter().all(|page| page.encoding == ValueEncoding::Dictionary);
        let texts = match &chunk.entries {
            Some(Entries::Page(page))
                if physical == Physical::Text
                    && is_coded
                    && page.values <= MAX_DICTIONARY_ENTRIES =>
            {
                let unpack = || {
                    page_reader(&bytes, metadata, metadata.compression(), rows)?
                        .get_next_page()
                        .ok()?
                };
                let body = if codec == Codec::Uncompressed {
                    bodies[0].clone()
                } else {
                    unpack()?.buffer().clone()
                };
                Some((body, page.values))
            }
            _ => None,
        };
        Some(Self { chunk, bodies, texts })
    }

    pub fn pages_mut(&mut self) -> impl Iterator<Item = &mut Page> {
        let dictionary = match &mut self.chunk.entries {
            Some(Entries::Page(page)) => Some(page),
            _ => None,
        };
        dictionary.into_iter().chain(&mut self.chunk.pages)
    }
}

/// The size of each page once it is unpacked, if together they are no more than the footer says.
fn unpacked_sizes(bytes: &[u8], metadata: &ColumnChunkMetaData) -> Option<Vec<usize>> {
    let (mut cursor, mut sizes) = (Cursor(bytes), Vec::new());
    while !cursor.0.is_empty() {
        let header = PageHeader::read(&mut cursor)?;
        cursor.bytes(header.packed_bytes as u64)?;
        sizes.push(usize::try_from(header.unpacked_bytes).ok()?);
    }
    (sizes.iter().sum::<usize>() as i64 <= metadata.uncompressed_size()).then_some(sizes)
}

/// It checks each page's checksum, and unpacks it as `compression` says.
fn page_reader(
    bytes: &Bytes,
    metadata: &ColumnChunkMetaData,
    compression: Compression,
    rows: usize,
) -> Option<SerializedPageReader<Bytes>> {
    let alone = ColumnChunkMetaData::builder(metadata.column_descr_ptr())
        .set_compression(compression)
        .set_total_compressed_size(bytes.len() as i64);
    SerializedPageReader::new(Arc::new(bytes.clone()), &alone.build().ok()?, rows, None).ok()
}

fn describe(
    read: &Read,
    mut codec: Codec,
    unpacked_bytes: usize,
    is_optional: bool,
) -> Option<Page> {
    let levels = match *read {
        Read::DictionaryPage { .. } => Levels::Required,
        Read::DataPage { .. } if !is_optional => Levels::Required,
        Read::DataPage { def_level_encoding: Encoding::RLE, .. } => Levels::Prefixed,
        Read::DataPageV2 {
            rep_levels_byte_len: 0,
            def_levels_byte_len,
            num_nulls,
            is_compressed,
            ..
        } => {
            if !is_compressed || read.buffer().len() == def_levels_byte_len as usize {
                codec = Codec::Uncompressed;
            }
            match (is_optional, def_levels_byte_len) {
                (true, bytes) => Levels::Stored(bytes as usize, num_nulls as usize),
                (false, 0) if num_nulls == 0 => Levels::Required,
                _ => return None,
            }
        }
        _ => return None,
    };
    let encoding = match (read.encoding(), read.is_dictionary_page()) {
        (Encoding::PLAIN, _) | (Encoding::PLAIN_DICTIONARY, true) => ValueEncoding::Plain,
        (_, true) => return None,
        (Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY, _) => ValueEncoding::Dictionary,
        (Encoding::RLE, _) => ValueEncoding::Rle,
        (Encoding::DELTA_BINARY_PACKED, _) => ValueEncoding::DeltaBinaryPacked,
        (Encoding::DELTA_LENGTH_BYTE_ARRAY, _) => ValueEncoding::DeltaLengthByteArray,
        (Encoding::BYTE_STREAM_SPLIT, _) => ValueEncoding::ByteStreamSplit,
        _ => return None,
    };
    let values = read.num_values() as usize;
    Some(Page { packed: 0..0, codec, unpacked_bytes, values, levels, encoding })
}
