//! Checks the headers of Parquet's pages against the footer. The decoder would allocate whatever
//! sizes they state.

use std::ops::Range;

use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ParquetMetaData;
use pelton_base::cursor::Cursor;
use pelton_base::page_header::PageHeader;

/// Some writers understate the size of a chunk. A page of up to this size does no harm.
const SURELY_BYTES: i64 = 64 << 20;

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
            if page.unpacked_bytes() > chunk_bytes.saturating_mul(2).max(SURELY_BYTES)
                || page.dictionary_entries() > page.unpacked_bytes() + 2
            {
                return Err(ParquetError::General("a page has an impossible size".into()));
            }
            if cursor.bytes(page.packed_bytes() as u64).is_none() {
                break;
            }
        }
        Ok(())
    }
}
