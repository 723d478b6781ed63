//! Encodes a column chunk of numbers or text that is not nested, in the library's layout.
//!
//! The library's writer takes a value at a time through several layers, and that was most of the time
//! of a job that writes. This one works on whole arrays, and gives up a dictionary after the first page
//! if that shows it to be of no use.

use arrow::array::{Array, ArrayRef};
use arrow::compute::{filter, is_not_null};
use bytes::Bytes;
use parquet::basic::{BoundaryOrder, Compression, Encoding, EncodingMask, PageType};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::columns::{Chunk, ColumnWriter};
use super::hybrid;
use super::values::{Bounds, Values, widen};
use crate::write::rows::column_size;

/// A dictionary is given up if a first page of so many values has hardly any repeat.
const TELLING_VALUES: usize = 16_384;
const DISTINCT_PERCENT: usize = 90;

struct DataPage<B> {
    page: CompressedPage,
    nulls: usize,
    bounds: Bounds<B>,
}

pub(super) struct FlatWriter<V: Values> {
    column: ColumnDescPtr,
    properties: WriterPropertiesPtr,
    values: V,
    is_coding: bool,
    /// The page under way. Its levels are listed only once it has a null.
    rows: usize,
    levels: Vec<u32>,
    codes: Vec<u32>,
    plain: Vec<u8>,
    bounds: Bounds<V::Bound>,
    /// The values of the first page, in case that ends up plain.
    first_arrays: Vec<ArrayRef>,
    pages: Vec<DataPage<V::Bound>>,
    page_bytes: usize,
}

fn compressed(
    bytes: &[u8],
    properties: &WriterProperties,
    column: &ColumnDescPtr,
) -> Result<Bytes> {
    let mut packed = match properties.compression(column.path()) {
        Compression::SNAPPY => snap::raw::Encoder::new().compress_vec(bytes)?,
        Compression::ZSTD(level) => zstd::bulk::compress(bytes, level.compression_level())?,
        _ => bytes.to_vec(),
    };
    packed.shrink_to_fit();
    Ok(packed.into())
}

impl<V: Values> FlatWriter<V> {
    pub fn boxed(
        values: V,
        column: ColumnDescPtr,
        properties: WriterPropertiesPtr,
    ) -> Box<dyn ColumnWriter> {
        let is_coding = properties.dictionary_enabled(column.path());
        let (rows, levels, codes, plain, bounds, first_arrays, pages, page_bytes) =
            Default::default();
        Box::new(Self {
            column,
            properties,
            values,
            is_coding,
            rows,
            levels,
            codes,
            plain,
            bounds,
            first_arrays,
            pages,
            page_bytes,
        })
    }

    fn add(&mut self, mut array: ArrayRef) -> Result<()> {
        let rows = array.len();
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            self.levels.resize(self.rows, 1);
            self.levels.extend(nulls.iter().map(u32::from));
            array = filter(&array, &is_not_null(&array)?)?;
        }
        self.rows += rows;
        if !self.is_coding {
            return self.values.put(&array, &mut self.plain, &mut self.bounds);
        }
        self.values.code(&array, &mut self.codes)?;
        self.first_arrays.extend(self.pages.is_empty().then_some(array));
        Ok(())
    }

    fn code_bits(&self) -> usize {
        self.values.dictionary().0.next_power_of_two().ilog2().max(1) as usize
    }

    fn has_full_dictionary(&self) -> bool {
        let limit = self.properties.column_dictionary_page_size_limit(self.column.path());
        self.is_coding && self.values.dictionary().1.len() >= limit
    }

    fn open_page_bytes(&self) -> usize {
        self.plain.len() + self.codes.len() * self.code_bits() / 8
    }

    fn end_page(&mut self) -> Result<()> {
        let (entries, values) = (self.values.dictionary().0, self.codes.len());
        let first_arrays = std::mem::take(&mut self.first_arrays);
        let is_telling = values >= TELLING_VALUES || self.has_full_dictionary();
        if self.is_coding
            && self.pages.is_empty()
            && is_telling
            && 100 * entries >= DISTINCT_PERCENT * values
        {
            self.is_coding = false;
            for array in &first_arrays {
                self.values.put(array, &mut self.plain, &mut self.bounds)?;
            }
        }
        let mut bytes = Vec::with_capacity(self.open_page_bytes() + self.rows / 4 + 64);
        let nulls = self.levels.iter().filter(|&&level| level == 0).count();
        if self.column.max_def_level() > 0 {
            bytes.extend([0; 4]);
            if nulls == 0 {
                hybrid::put_run(1, self.rows, 1, &mut bytes);
            } else {
                self.levels.resize(self.rows, 1);
                hybrid::encode(&self.levels, 1, &mut bytes);
            }
            let length = bytes.len() as u32 - 4;
            bytes[..4].copy_from_slice(&length.to_le_bytes());
        }
        if self.is_coding {
            bytes.push(self.code_bits() as u8);
            hybrid::encode(&self.codes, self.code_bits(), &mut bytes);
            let mut is_used = vec![false; entries];
            self.codes.iter().for_each(|&code| is_used[code as usize] = true);
            self.bounds = self.values.bounds_of((0..entries).filter(|&code| is_used[code]));
        }
        bytes.extend_from_slice(&self.plain);
        let page = Page::DataPage {
            buf: compressed(&bytes, &self.properties, &self.column)?,
            num_values: std::mem::take(&mut self.rows) as u32,
            encoding: if self.is_coding { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN },
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.page_bytes += page.buffer().len();
        self.pages.push(DataPage {
            page: CompressedPage::new(page, bytes.len()),
            nulls,
            bounds: self.bounds.take(),
        });
        self.is_coding &= !self.has_full_dictionary();
        self.levels.clear();
        self.codes.clear();
        self.plain.clear();
        Ok(())
    }

    fn dictionary_page(&self) -> Result<Option<CompressedPage>> {
        if self.pages.first().is_none_or(|first| first.page.encoding() == Encoding::PLAIN) {
            return Ok(None);
        }
        let (entries, bytes) = self.values.dictionary();
        let (buf, num_values) =
            (compressed(bytes, &self.properties, &self.column)?, entries as u32);
        let page =
            Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
        Ok(Some(CompressedPage::new(page, bytes.len())))
    }

    /// The bounds of each page, and those of the chunk with its number of nulls.
    fn index(&self) -> (ColumnIndexBuilder, Bounds<V::Bound>, u64) {
        let (mut index, mut all) = (ColumnIndexBuilder::new(self.column.physical_type()), None);
        for DataPage { nulls, bounds, .. } in &self.pages {
            let own = self.values.statistics(bounds.clone(), 0);
            let [least, most] =
                [own.min_bytes_opt(), own.max_bytes_opt()].map(Option::unwrap_or_default);
            index.append(bounds.is_none(), least.to_vec(), most.to_vec(), *nulls as i64);
            bounds.iter().for_each(|bounds| widen(&mut all, bounds.clone()));
        }
        let bounds = || self.pages.iter().flat_map(|page| &page.bounds);
        if bounds().is_sorted_by(|a, b| a[0] <= b[0] && a[1] <= b[1]) {
            index.set_boundary_order(BoundaryOrder::ASCENDING);
        }
        (index, all, self.pages.iter().map(|page| page.nulls as u64).sum())
    }
}

impl<V: Values> ColumnWriter for FlatWriter<V> {
    fn write(&mut self, array: &ArrayRef) -> Result<()> {
        let most_rows = self.properties.data_page_row_count_limit().max(1);
        let most_bytes = self.properties.column_data_page_size_limit(self.column.path());
        // Long values are taken a few at a time, so that a page ends near its limit.
        let step = (most_bytes / 4 * array.len() / column_size(array).max(1)).max(1);
        let mut done = 0;
        while done < array.len() {
            let rows = (array.len() - done).min(most_rows - self.rows).min(step);
            self.add(array.slice(done, rows))?;
            done += rows;
            if self.rows == most_rows
                || self.open_page_bytes() >= most_bytes
                || self.has_full_dictionary()
            {
                self.end_page()?;
            }
        }
        Ok(())
    }

    fn encoded_bytes(&self) -> usize {
        let has_dictionary =
            self.pages.first().is_none_or(|first| first.page.encoding() != Encoding::PLAIN);
        self.page_bytes
            + self.open_page_bytes()
            + if has_dictionary { self.values.dictionary().1.len() } else { 0 }
    }

    fn memory(&self) -> usize {
        let first: usize = self.first_arrays.iter().map(|array| column_size(array)).sum();
        let open = self.plain.capacity() + 4 * (self.levels.capacity() + self.codes.capacity());
        self.page_bytes + first + open + self.values.dictionary().1.len() + self.values.memory()
    }

    fn close(mut self: Box<Self>) -> Result<Chunk> {
        if self.rows > 0 {
            self.end_page()?;
        }
        let (dictionary, (index, bounds, nulls)) = (self.dictionary_page()?, self.index());
        let dictionary_offset = dictionary.as_ref().map(|_| 0);
        let mut out =
            TrackedWrite::new(Vec::with_capacity(self.encoded_bytes() + 64 * self.pages.len()));
        let mut writer = SerializedPageWriter::new(&mut out);
        let (mut offsets, mut kinds) = (OffsetIndexBuilder::new(), Vec::<PageEncodingStats>::new());
        let (mut rows, mut plain_bytes, mut data_offset) = (0, 0, None);
        for page in dictionary.into_iter().chain(self.pages.drain(..).map(|own| own.page)) {
            let (page_type, encoding) = (page.page_type(), page.encoding());
            match kinds
                .last_mut()
                .filter(|last| (last.page_type, last.encoding) == (page_type, encoding))
            {
                Some(last) => last.count += 1,
                None => kinds.push(PageEncodingStats { page_type, encoding, count: 1 }),
            }
            let written = writer.write_page(page)?;
            plain_bytes += written.uncompressed_size as i64;
            if page_type == PageType::DATA_PAGE {
                data_offset.get_or_insert(written.offset as i64);
                offsets
                    .append_offset_and_size(written.offset as i64, written.compressed_size as i32);
                offsets.append_row_count(written.num_values.into());
                rows += u64::from(written.num_values);
            }
        }
        let bytes = Bytes::from(out.into_inner()?);
        let encodings = kinds.iter().map(|kind| &kind.encoding).chain([&Encoding::RLE]);
        let metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression(self.properties.compression(self.column.path()))
            .set_encodings_mask(EncodingMask::new_from_encodings(encodings))
            .set_page_encoding_stats(kinds)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(plain_bytes)
            .set_num_values(rows as i64)
            .set_data_page_offset(data_offset.unwrap_or(0))
            .set_dictionary_page_offset(dictionary_offset)
            .set_statistics(self.values.statistics(bounds, nulls));
        let result = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: Some(index.build()?),
            offset_index: Some(offsets.build()),
        };
        Ok(Box::new(move |group| group.append_column(&bytes, result)))
    }
}
