//! Checks the headers of Parquet's pages against the footer. The decoder would allocate whatever
//! sizes they state.

use std::ops::Range;

use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ParquetMetaData;

use super::cursor::Cursor;

/// Some writers understate the size of a chunk. A page of up to this size does no harm.
const SURELY_BYTES: i64 = 64 << 20;
const MAX_DEPTH: usize = 8;

/// The bytes of each column chunk in order, with its unpacked size.
#[derive(Default)]
pub(super) struct PageLimits(Vec<(Range<u64>, i64)>);

impl PageLimits {
    pub fn of(footer: &ParquetMetaData) -> Self {
        let chunks = footer.row_groups().iter().flat_map(|group| group.columns()).map(|chunk| {
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) as u64;
            (start..start.saturating_add(chunk.compressed_size() as u64), chunk.uncompressed_size())
        });
        let mut chunks = Vec::from_iter(chunks);
        chunks.sort_by_key(|(bytes, _)| bytes.start);
        Self(chunks)
    }

    /// Takes the bytes that were fetched from `start` on. Within a chunk, those are whole pages. A
    /// header that cannot be read is left for the decoder to refuse.
    pub fn check(&self, start: u64, bytes: &[u8]) -> Result<()> {
        let before = &self.0[..self.0.partition_point(|(chunk, _)| chunk.start <= start)];
        let Some((_, chunk_bytes)) = before.last().filter(|(chunk, _)| chunk.contains(&start))
        else {
            return Ok(());
        };
        let mut cursor = Cursor(bytes);
        while let Some(page) = PageHeader::read(&mut cursor) {
            // An entry takes at least a byte, or a bit if it is one of the two booleans.
            if page.unpacked_bytes > chunk_bytes.saturating_mul(2).max(SURELY_BYTES)
                || page.dictionary_entries > page.unpacked_bytes + 2
            {
                return Err(ParquetError::General("a page has an impossible size".into()));
            }
            if cursor.bytes(page.packed_bytes as u64).is_none() {
                break;
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct PageHeader {
    unpacked_bytes: i64,
    packed_bytes: i64,
    dictionary_entries: i64,
}

impl PageHeader {
    fn read(cursor: &mut Cursor) -> Option<Self> {
        let mut header = Self::default();
        read_struct(cursor, &mut Vec::new(), &mut |path, number| match path {
            [2] => header.unpacked_bytes = number,
            [3] => header.packed_bytes = number,
            [7, 1] => header.dictionary_entries = number,
            _ => {}
        })?;
        Some(header)
    }
}

/// Gives each integer of a struct in Thrift's compact protocol, with the numbers of the fields that
/// lead to it. No header has a collection.
fn read_struct(
    cursor: &mut Cursor,
    path: &mut Vec<i64>,
    found: &mut impl FnMut(&[i64], i64),
) -> Option<()> {
    let mut field = 0_i64;
    loop {
        let tag = cursor.byte()?;
        field = match (tag, tag >> 4) {
            (0, _) => return Some(()),
            (_, 0) => cursor.zigzag()?,
            (_, step) => field.checked_add(step.into())?,
        };
        path.push(field);
        match tag & 0xf {
            1 | 2 => {}
            3 => _ = cursor.byte()?,
            4..=6 => found(path, (cursor.zigzag()? as i32).into()),
            7 => _ = cursor.bytes(8)?,
            8 => _ = cursor.varint().and_then(|length| cursor.bytes(length))?,
            12 if path.len() < MAX_DEPTH => read_struct(cursor, path, found)?,
            _ => return None,
        }
        path.pop();
    }
}
