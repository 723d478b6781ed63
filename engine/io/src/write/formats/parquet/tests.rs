//! Pelton's own column writer against the library's, on seeded columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, TimeUnit};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelector,
};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::metadata::PageIndexPolicy;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::encoder::ParquetEncoder;
use crate::write::formats::Encoder;

fn column(random: &mut StdRng, rows: usize, data_type: &DataType) -> ArrayRef {
    let spread: i128 = [1, 2, 300, 70_000, 40_000_000][random.random_range(0..5)];
    let nulls = [0.0, 0.0, 0.01, 0.6, 1.0][random.random_range(0..5)];
    let (run, mut last) = ([0.0, 0.0, 0.97][random.random_range(0..3)], None);
    let numbers = (0..rows).map(|_| {
        if !random.random_bool(run) {
            last =
                (!random.random_bool(nulls)).then(|| random.random_range(0..spread) - spread / 2);
        }
        last
    });
    match data_type {
        DataType::Decimal128(digits, places) => {
            let factor = 10_i128.pow(u32::from(*digits) - 8);
            let values = Decimal128Array::from_iter(numbers.map(|own| Some(own? * factor)));
            Arc::new(values.with_precision_and_scale(*digits, *places).unwrap())
        }
        text if text.is_string() => {
            let spell =
                |own: i128| format!("{}{own}", "é\u{7ff}".repeat(own.rem_euclid(25) as usize));
            cast(&StringArray::from_iter(numbers.map(|own| own.map(spell))), text).unwrap()
        }
        other => {
            let whole = cast(
                &Decimal128Array::from_iter(numbers).with_precision_and_scale(38, 0).unwrap(),
                &DataType::Int32,
            );
            cast(&cast(&whole.unwrap(), &DataType::Int64).unwrap(), other).unwrap()
        }
    }
}

fn read(bytes: Vec<u8>) -> ParquetRecordBatchReaderBuilder<Bytes> {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Required);
    ParquetRecordBatchReaderBuilder::try_new_with_options(bytes.into(), options).unwrap()
}

async fn encoded(
    batch: &RecordBatch,
    properties: WriterPropertiesBuilder,
    spare_bytes: usize,
) -> Vec<u8> {
    let options = ArrowWriterOptions::new().with_properties(properties.build());
    let mut encoder = ParquetEncoder::new(batch.schema(), options, spare_bytes).unwrap();
    let (first, rest) = (batch.num_rows() / 3, batch.num_rows() - batch.num_rows() / 3);
    let mut bytes =
        encoder.encode(vec![batch.slice(0, first), batch.slice(first, rest)]).await.unwrap();
    bytes.extend(encoder.finish().await.unwrap());
    bytes
}

#[tokio::test(flavor = "multi_thread")]
async fn columns_read_back_whole_with_the_bounds_that_the_library_gives() {
    use DataType::*;
    let types = [
        Int32,
        Int64,
        Date32,
        Timestamp(TimeUnit::Microsecond, None),
        Decimal128(9, 2),
        Decimal128(18, 0),
        Decimal128(21, 3),
        Decimal128(38, 2),
        Utf8,
        LargeUtf8,
        Utf8View,
        Float64,
    ];
    for seed in 0..10 {
        let random = &mut StdRng::seed_from_u64(seed);
        let rows = [1, 9, 3000, 3000, 45_000][seed as usize % 5];
        let columns = types.iter().map(|own| (own.to_string(), column(random, rows, own)));
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let codecs =
            [Compression::SNAPPY, Compression::UNCOMPRESSED, Compression::ZSTD(Default::default())];
        let properties = WriterProperties::builder().set_compression(codecs[seed as usize % 3]);
        let properties = match seed % 4 {
            0 => properties,
            1 => properties.set_max_row_group_row_count(Some(20_001)),
            2 => properties.set_dictionary_page_size_limit(900).set_data_page_row_count_limit(101),
            _ => properties
                .set_dictionary_enabled(false)
                .set_data_page_size_limit(2000)
                .set_max_row_group_row_count(Some(700)),
        };
        let own = read(encoded(&batch, properties.clone(), (seed as usize % 2) << 30).await);
        let mut library =
            ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
        library.write(&batch).unwrap();
        let library = read(library.into_inner().unwrap());

        let [found, expected] = [&own, &library].map(|file| {
            let chunks = file.metadata().row_groups().iter().flat_map(|group| group.columns());
            Vec::from_iter(chunks.map(|chunk| (chunk.num_values(), chunk.statistics().cloned())))
        });
        assert_eq!(found, expected, "seed {seed}");
        let batches = own.build().unwrap().collect::<Result<Vec<_>, _>>().unwrap();
        assert!(concat_batches(&batch.schema(), &batches).unwrap() == batch, "seed {seed}");
    }
}

#[tokio::test]
async fn the_index_has_the_place_the_bounds_and_the_nulls_of_each_page() {
    let values = [Some(5), None, Some(-3), None, None, None, Some(9), Some(7)];
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter(values));
    let batch = RecordBatch::try_from_iter([("n", numbers)]).unwrap();
    let file = read(
        encoded(&batch, WriterProperties::builder().set_data_page_row_count_limit(3), 0).await,
    );
    let metadata = Arc::clone(file.metadata());
    let ColumnIndexMetaData::INT64(index) = &metadata.column_index().unwrap()[0][0] else {
        panic!("{metadata:?}")
    };
    let pages =
        (0..3).map(|page| (index.min_value(page), index.max_value(page), index.null_count(page)));
    let expected =
        [(Some(&-3), Some(&5), Some(1)), (None, None, Some(3)), (Some(&7), Some(&9), Some(0))];
    assert_eq!(Vec::from_iter(pages), expected);
    let last = file.with_row_selection(vec![RowSelector::skip(7), RowSelector::select(1)].into());
    assert_eq!(last.build().unwrap().next().unwrap().unwrap(), batch.slice(7, 1));
}
