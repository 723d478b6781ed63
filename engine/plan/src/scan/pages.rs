//! Decodes the pages of a column chunk. Every function gives `None` for what it cannot read.

use std::sync::Arc;

use arrow::array::{BooleanBufferBuilder, make_view};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer};
use arrow::datatypes::DataType;
use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescriptor;

use pelton_base::vectors::with_wide_vectors;

use super::chunk::{Chunk, Codes};
use super::hybrid;

/// The bytes of a decoded value of this column, if it can be read as `wanted`. `stored` is its own type.
pub(super) fn width_of(
    column: &ColumnDescriptor,
    stored: &DataType,
    wanted: &DataType,
) -> Option<usize> {
    use DataType::*;
    let is_same = match (stored, wanted) {
        (Utf8, _) => *wanted == Utf8View,
        (Timestamp(own, Some(_)), Timestamp(unit, Some(_))) => own == unit,
        _ => stored == wanted,
    };
    match (column.physical_type(), wanted) {
        _ if !is_same || column.max_rep_level() > 0 || column.max_def_level() > 1 => None,
        (Type::BOOLEAN, Boolean) => Some(1),
        (Type::INT32, Int8 | Int16 | Int32 | Date32 | Decimal128(..)) => Some(4),
        (Type::INT64, Int64 | Timestamp(..) | Decimal128(..)) => Some(8),
        (Type::FLOAT, Float32) => Some(4),
        (Type::DOUBLE, Float64) => Some(8),
        (Type::BYTE_ARRAY, Utf8View) => Some(16),
        (Type::FIXED_LEN_BYTE_ARRAY, Decimal128(..))
            if (1..=16).contains(&column.type_length()) =>
        {
            Some(16)
        }
        _ => None,
    }
}

/// The bytes of a file from some offset on.
struct Fetched(u64, Bytes);

impl Fetched {
    fn from(&self, start: u64) -> Result<Bytes, ParquetError> {
        let skipped = start.checked_sub(self.0).filter(|skipped| *skipped <= self.1.len() as u64);
        skipped.map(|skipped| self.1.slice(skipped as usize..)).ok_or(ParquetError::NeedMoreData(0))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0 + self.1.len() as u64
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.from(start).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let mut rest = self.from(start)?;
        (length <= rest.len())
            .then(|| rest.split_to(length))
            .ok_or(ParquetError::NeedMoreData(length))
    }
}

struct Decoder<'a> {
    column: &'a ColumnDescriptor,
    width: usize,
    values: MutableBuffer,
    texts: Vec<Buffer>,
    dictionary_entries: usize,
    /// Shorter than the rows so far while each of those has been its own value.
    codes: Vec<u32>,
    present: BooleanBufferBuilder,
    levels: Vec<u32>,
    page_codes: Vec<u32>,
}

/// `bytes` are those of the chunk's range.
pub(super) fn decode(
    footer: &ColumnChunkMetaData,
    bytes: Bytes,
    rows: usize,
    (data_type, width): (&DataType, usize),
) -> Option<Chunk> {
    let fetched = Arc::new(Fetched(footer.byte_range().0, bytes));
    let mut pages = SerializedPageReader::new(fetched, footer, rows, None).ok()?;
    let (values, texts, dictionary_entries, codes, levels, page_codes) = Default::default();
    let (column, present) = (footer.column_descr(), BooleanBufferBuilder::new(rows));
    let mut decoder = Decoder {
        column,
        width,
        values,
        texts,
        dictionary_entries,
        codes,
        present,
        levels,
        page_codes,
    };
    while decoder.present.len() < rows {
        let page = pages.get_next_page().ok()??;
        let fits =
            page.is_dictionary_page() || page.num_values() as usize <= rows - decoder.present.len();
        fits.then(|| decoder.page(page, rows))??;
    }
    pages.get_next_page().ok()?.is_none().then(|| decoder.finish(data_type))
}

impl Decoder<'_> {
    fn entries(&self) -> usize {
        self.values.len() / self.width
    }

    fn page(&mut self, page: Page, all_rows: usize) -> Option<()> {
        let (rows, encoding) = (page.num_values() as usize, page.encoding());
        let (mut bytes, is_optional) = (page.buffer().clone(), self.column.max_def_level() > 0);
        let levels = match page {
            Page::DictionaryPage {
                encoding: Encoding::PLAIN | Encoding::PLAIN_DICTIONARY, ..
            } if self.values.is_empty() && self.present.is_empty() => {
                self.dictionary_entries = rows;
                return self.add_plain(bytes, rows);
            }
            Page::DataPage { .. } if !is_optional => Bytes::new(),
            Page::DataPage { def_level_encoding: Encoding::RLE, .. } => with_length(&mut bytes)?,
            Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
                first(&mut bytes, rep_levels_byte_len)?;
                first(&mut bytes, def_levels_byte_len)?
            }
            _ => return None,
        };
        let mut count = rows;
        if is_optional && !is_one_run_of_ones(&levels, rows) {
            hybrid::decode(&levels, 1, rows, &mut self.levels)?;
            self.levels.iter().fold(0, |all, level| all | level).le(&1).then_some(())?;
            count = self.levels.iter().sum::<u32>() as usize;
        }
        let (earlier_rows, earlier_entries) = (self.present.len(), self.entries());
        match count == rows {
            true => self.present.append_n(rows, true),
            false => self
                .present
                .append_buffer(&BooleanBuffer::collect_bool(rows, |at| self.levels[at] != 0)),
        }
        if let Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY = encoding {
            let (&bits, packed) = bytes.split_first().or((count == 0).then_some((&0, &[])))?;
            hybrid::decode(packed, bits.into(), count, &mut self.page_codes)?;
            let greatest =
                with_wide_vectors(|| self.page_codes.iter().fold(0, |most, &code| code.max(most)));
            (count == 0 || (greatest as usize) < self.dictionary_entries).then_some(())?;
        } else {
            match encoding {
                Encoding::PLAIN => self.add_plain(bytes, count)?,
                Encoding::RLE if self.width == 1 => {
                    hybrid::decode(&with_length(&mut bytes)?, 1, count, &mut self.page_codes)?;
                    self.values.extend(self.page_codes.iter().map(|&flag| u8::from(flag != 0)));
                }
                _ => return None,
            }
            if count == rows && self.codes.is_empty() && earlier_entries == earlier_rows {
                return Some(());
            }
            self.page_codes.clear();
            self.page_codes.extend(earlier_entries as u32..u32::try_from(self.entries()).ok()?);
        }
        self.codes.reserve_exact(all_rows - self.codes.len());
        self.codes.extend(self.codes.len() as u32..earlier_rows as u32);
        if count == rows {
            self.codes.extend_from_slice(&self.page_codes);
        } else {
            self.page_codes.push(0);
            let mut next = 0;
            self.codes.extend(self.levels.iter().map(|&level| {
                let code = self.page_codes[next] * level;
                next += level as usize;
                code
            }));
        }
        Some(())
    }

    fn add_plain(&mut self, bytes: Bytes, count: usize) -> Option<()> {
        match self.column.physical_type() {
            Type::BYTE_ARRAY => self.add_texts(bytes, count)?,
            Type::BOOLEAN => {
                let bytes = bytes.get(..count.div_ceil(8))?;
                self.values.extend((0..count).map(|at| bytes[at / 8] >> (at % 8) & 1));
            }
            Type::FIXED_LEN_BYTE_ARRAY => {
                let length = self.column.type_length() as usize;
                let number = |stored: &[u8]| {
                    let sign = i128::from(stored[0] as i8 >> 7);
                    stored.iter().fold(sign, |number, &byte| number << 8 | i128::from(byte))
                };
                self.values.extend(bytes.get(..count * length)?.chunks_exact(length).map(number));
            }
            _ => self.values.extend_from_slice(bytes.get(..count * self.width)?),
        }
        Some(())
    }

    fn add_texts(&mut self, bytes: Bytes, count: usize) -> Option<()> {
        let (is_ascii, buffer) = (bytes.is_ascii(), self.texts.len() as u32);
        let (mut start, mut longest) = (0, 0);
        self.values.reserve(16 * count.min(bytes.len() / 4));
        for _ in 0..count {
            let (length, rest) = bytes[start..].split_first_chunk()?;
            let text = rest.get(..u32::from_le_bytes(*length) as usize)?;
            (is_ascii || str::from_utf8(text).is_ok()).then_some(())?;
            self.values.push(make_view(text, buffer, u32::try_from(start + 4).ok()?));
            (start, longest) = (start + 4 + text.len(), text.len().max(longest));
        }
        // A short text lies within its view. A page that was not compressed is a part of many columns' bytes.
        if longest > 12 {
            self.texts.push(Vec::from(bytes).into());
        }
        Some(())
    }

    fn finish(mut self, data_type: &DataType) -> Chunk {
        let codes = match self.entries() {
            _ if self.codes.is_empty() => Codes::Rows,
            ..=0x100 => Codes::Bytes(self.codes.iter().map(|&code| code as u8).collect()),
            0x101..=0x1_0000 => Codes::Shorts(self.codes.iter().map(|&code| code as u16).collect()),
            _ => Codes::Ints(std::mem::take(&mut self.codes)),
        };
        self.values.resize(self.values.len().max(self.width), 0);
        self.values.shrink_to_fit();
        let nulls = Some(NullBuffer::new(self.present.finish())).filter(|own| own.null_count() > 0);
        let Self { values, width, texts, .. } = self;
        Chunk { data_type: data_type.clone(), values: values.into(), width, texts, codes, nulls }
    }
}

fn first(bytes: &mut Bytes, count: u32) -> Option<Bytes> {
    (count as usize <= bytes.len()).then(|| bytes.split_to(count as usize))
}

fn with_length(bytes: &mut Bytes) -> Option<Bytes> {
    let length = bytes.try_get_u32_le().ok()?;
    first(bytes, length)
}

fn is_one_run_of_ones(levels: &[u8], rows: usize) -> bool {
    let mut cursor = pelton_base::cursor::Cursor(levels);
    cursor.varint() == Some(2 * rows as u64) && cursor.0.first() == Some(&1)
}
