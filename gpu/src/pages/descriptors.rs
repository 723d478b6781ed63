//! Gives each page its place in the device's buffers, in the form that `page.cl` has.

use std::ops::Range;

use super::{Codec, Entries, Levels, Page, Physical, StoredColumn, ValueEncoding};
use crate::error::{Error, Result};

/// The fields of `Page` in `page.cl`.
type Descriptor = [i64; 19];
/// Those of `Summary`: whether it is damaged, whether it has nulls, its bounds, and the bytes of its
/// texts that share prefixes.
pub(super) type Summary = [i64; 5];

pub(super) const NEW_SUMMARY: Summary = [0, 0, i64::MAX, i64::MIN, 0];

/// The work items that decode one page, and those that unpack its Snappy or LZ4.
pub(super) const TEAM: usize = 32;
pub(super) const UNPACKERS: usize = 256;

/// The most literals of a Zstd block.
const ZSTD_BLOCK_BYTES: usize = 128 << 10;

#[derive(Default)]
pub(super) struct Layout {
    /// Those of dictionaries come first.
    pub pages: Vec<Descriptor>,
    pub dictionaries: usize,
    pub unpacked_bytes: usize,
    pub words: usize,
    /// The first words.
    pub codes: Vec<i64>,
    pub places: Vec<Place>,
}

/// Where one column is.
pub(super) struct Place {
    /// Without those of its dictionaries.
    pub pages: Range<usize>,
    pub unpacked: Range<usize>,
    pub rows: usize,
}

/// The kind of its values in `page.cl`, their bytes, and the nanoseconds of a tick.
fn describe(physical: Physical) -> [i64; 3] {
    match physical {
        Physical::Boolean => [0, 1, 0],
        Physical::Int32 => [1, 4, 0],
        Physical::Int64 | Physical::Double => [1, 8, 0],
        Physical::UInt32 | Physical::Float => [2, 4, 0],
        Physical::Int96(tick_nanos) => [3, 12, tick_nanos.into()],
        Physical::Decimal(bytes) => [4, bytes.into(), 0],
        Physical::Text => [5, 4, 0],
    }
}

/// A page's words also hold what its decoding needs meanwhile.
fn words_of(page: &Page) -> usize {
    let literals = match page.codec {
        Codec::Zstd => page.unpacked_bytes.min(ZSTD_BLOCK_BYTES).div_ceil(8),
        _ => 0,
    };
    match page.encoding {
        ValueEncoding::DeltaByteArray => literals.max(2 * page.values + 2),
        _ => literals.max(page.values),
    }
}

impl Layout {
    /// The kernels trust a descriptor, so a page whose header contradicts itself is refused here.
    pub fn of(columns: &[StoredColumn], packed_bytes: usize) -> Result<Self> {
        let mut layout = Self::default();
        let all_entries =
            columns.iter().flat_map(|column| &column.chunks).flat_map(|chunk| &chunk.entries);
        for entries in all_entries {
            match entries {
                Entries::Codes(codes) => layout.codes.extend(codes),
                Entries::Page(_) => layout.dictionaries += 1,
            }
        }
        layout.words = layout.codes.len();
        let (mut next_code, mut data) = (0, Vec::new());
        for (number, column) in columns.iter().enumerate() {
            let (heap_at, first_page, mut rows) = (layout.unpacked_bytes, data.len(), 0);
            let [kind, size, tick_nanos] = describe(column.physical);
            let of_column = [number as i64, kind, size, tick_nanos, heap_at as i64];
            for chunk in &column.chunks {
                let entries = match &chunk.entries {
                    None => 0..0,
                    Some(Entries::Codes(codes)) => {
                        next_code += codes.len();
                        next_code - codes.len()..next_code
                    }
                    Some(Entries::Page(page)) => {
                        let first = layout.words;
                        let descriptor =
                            layout.place(page, &(0..0), -1, of_column, packed_bytes)?;
                        layout.pages.push(descriptor);
                        first..first + page.values
                    }
                };
                for page in &chunk.pages {
                    data.push(layout.place(
                        page,
                        &entries,
                        rows as i64,
                        of_column,
                        packed_bytes,
                    )?);
                    rows += page.values;
                }
            }
            let pages = layout.dictionaries + first_page..layout.dictionaries + data.len();
            layout.places.push(Place { pages, unpacked: heap_at..layout.unpacked_bytes, rows });
        }
        layout.pages.extend(data);
        Ok(layout)
    }

    fn place(
        &mut self,
        page: &Page,
        entries: &Range<usize>,
        first_row: i64,
        of_column: [i64; 5],
        packed_bytes: usize,
    ) -> Result<Descriptor> {
        let (levels, level_bytes, nulls) = match page.levels {
            Levels::Required => (0, 0, 0),
            Levels::Prefixed => (1, 0, 0),
            Levels::Stored(bytes, nulls) => (2, bytes, nulls),
        };
        let is_sound = page.packed.end <= packed_bytes
            && page.packed.len().max(page.unpacked_bytes).max(page.values) < 1 << 29
            && level_bytes <= page.packed.len().min(page.unpacked_bytes)
            && (page.codec != Codec::Uncompressed || page.packed.len() == page.unpacked_bytes);
        if !is_sound {
            return Err(Error::Unsupported("a page's header contradicts itself".into()));
        }
        let own = [
            page.packed.start,
            page.packed.len(),
            level_bytes,
            page.codec as usize,
            self.unpacked_bytes,
            page.unpacked_bytes,
            page.values,
            levels,
            nulls,
            page.encoding as usize,
            self.words,
            entries.start,
            entries.len(),
        ];
        self.unpacked_bytes += page.unpacked_bytes;
        self.words += words_of(page);
        let mut fields =
            own.into_iter().map(|field| field as i64).chain([first_row]).chain(of_column);
        Ok(std::array::from_fn(|_| fields.next().unwrap_or_default()))
    }
}
