//! Finds a column chunk's pages, and describes them for the device.
//!
//! It is stricter than the `parquet` crate, so that a damaged header gets the CPU's own error.

use pelton_base::cursor::Cursor;
use pelton_base::page_header::PageHeader;
use pelton_gpu::pages::{Codec, Levels, Page, ValueEncoding};

use super::stored::Stored;

/// So many bytes are read for a header. Only one with long statistics needs more than the first number.
const HEADER_BYTES: [usize; 3] = [256, 16 << 10, 1 << 20];

/// The fields of `PageHeader` in `parquet.thrift`.
const TYPE: usize = 1;
const CHECKSUM: usize = 4;
const VERSION_1: usize = 5;
const DICTIONARY: usize = 7;
const VERSION_2: usize = 8;

/// Its `Encoding`.
const PLAIN: i32 = 0;
const PLAIN_DICTIONARY: i32 = 2;
const RLE: i32 = 3;
const BIT_PACKED: i32 = 4;
const DELTA_BINARY_PACKED: i32 = 5;
const DELTA_LENGTH_BYTE_ARRAY: i32 = 6;
const DELTA_BYTE_ARRAY: i32 = 7;
const RLE_DICTIONARY: i32 = 8;
const BYTE_STREAM_SPLIT: i32 = 9;

pub(super) struct Listed {
    /// Its place is within the chunk.
    pub page: Page,
    pub is_dictionary: bool,
    pub checksum: Option<u32>,
}

pub(super) fn list(stored: &Stored, codec: Codec, is_optional: bool) -> Option<Vec<Listed>> {
    let (mut at, mut pages) = (0, Vec::new());
    while at < stored.len() {
        let (header, header_bytes) = HEADER_BYTES.iter().find_map(|most| {
            let bytes = stored.bytes(at..at + most)?;
            let mut cursor = Cursor(&bytes);
            PageHeader::read(&mut cursor).map(|header| (header, bytes.len() - cursor.0.len()))
        })?;
        let listed = describe(&header, at + header_bytes, codec, is_optional)?;
        at = listed.page.packed.end;
        pages.push(listed);
    }
    (at == stored.len()).then_some(pages)
}

fn describe(
    header: &PageHeader,
    start: usize,
    mut codec: Codec,
    is_optional: bool,
) -> Option<Listed> {
    let count = |outer, inner| usize::try_from(header.field(outer, inner)?).ok();
    let own = match header.field(TYPE, 0)? {
        0 => VERSION_1,
        2 => DICTIONARY,
        3 => VERSION_2,
        _ => return None,
    };
    let is_foreign = |other| other != own && header.field(other, 0).is_some();
    if header.is_irregular || [VERSION_1, DICTIONARY, VERSION_2].into_iter().any(is_foreign) {
        return None;
    }
    let (unpacked_bytes, packed_bytes, values) = (count(2, 0)?, count(3, 0)?, count(own, 1)?);
    let levels = match own {
        VERSION_1 => match (is_optional, header.field(own, 3)?, header.field(own, 4)?) {
            (true, RLE, PLAIN | RLE | BIT_PACKED) => Levels::Prefixed,
            (false, PLAIN | RLE | BIT_PACKED, PLAIN | RLE | BIT_PACKED) => Levels::Required,
            _ => return None,
        },
        VERSION_2 if count(own, 3)? == values && count(own, 6)? == 0 => {
            let (nulls, level_bytes) = (count(own, 2)?, count(own, 5)?);
            if header.field(own, 7) == Some(0) || packed_bytes == level_bytes {
                codec = Codec::Uncompressed;
            }
            match (is_optional, level_bytes, nulls) {
                (true, ..) => Levels::Stored(level_bytes, nulls),
                (false, 0, 0) => Levels::Required,
                _ => return None,
            }
        }
        DICTIONARY => Levels::Required,
        _ => return None,
    };
    let is_dictionary = own == DICTIONARY;
    let encoding = match (header.field(own, if own == VERSION_2 { 4 } else { 2 })?, is_dictionary) {
        (PLAIN, _) | (PLAIN_DICTIONARY, true) => ValueEncoding::Plain,
        (PLAIN_DICTIONARY | RLE_DICTIONARY, false) => ValueEncoding::Dictionary,
        (RLE, false) => ValueEncoding::Rle,
        (DELTA_BINARY_PACKED, false) => ValueEncoding::DeltaBinaryPacked,
        (DELTA_LENGTH_BYTE_ARRAY, false) => ValueEncoding::DeltaLengthByteArray,
        (DELTA_BYTE_ARRAY, false) => ValueEncoding::DeltaByteArray,
        (BYTE_STREAM_SPLIT, false) => ValueEncoding::ByteStreamSplit,
        _ => return None,
    };
    let page = Page {
        packed: start..start + packed_bytes,
        codec,
        unpacked_bytes,
        values,
        levels,
        encoding,
    };
    Some(Listed {
        page,
        is_dictionary,
        checksum: header.field(CHECKSUM, 0).map(|bits| bits as u32),
    })
}
