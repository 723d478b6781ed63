//! The device's decoder against the `parquet` crate, over writers' options, nulls and damage.

use std::cell::Cell;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{
    ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringArray,
    UInt64Array,
};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::common::config::TableParquetOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::DefaultParquetFileReaderFactory;
use datafusion::datasource::physical_plan::{FileGroup, FileSource, ParquetSource};
use object_store::local::LocalFileSystem;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::data_type::{Int96, Int96Type};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use pelton_gpu::runtime::choose;
use pelton_gpu::{Batch, Counters, Device, Query};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use tempfile::NamedTempFile;
use tokio::runtime::Runtime;

use super::{ParquetFiles, load};
use crate::tests::has_device;
use crate::transfer::download;

struct Decoder {
    query: Query,
    runtime: Runtime,
    is_local: Cell<bool>,
}

impl Decoder {
    /// The budget is small, so that a file takes several waves.
    fn new() -> Option<Self> {
        Self::with_budget(4 << 20)
    }

    fn with_budget(bytes: u64) -> Option<Self> {
        let device = Device::open(&has_device().then(|| choose(None, true))?.unwrap(), Some(bytes));
        let query = Query {
            device: device.unwrap(),
            cancelled: Arc::default(),
            counters: Counters::default(),
        };
        Some(Self { query, runtime: Runtime::new().unwrap(), is_local: true.into() })
    }

    /// Each column that the device has decoded. The file counts as local and as in a store by turns.
    fn read(&self, path: &Path, schema: &SchemaRef) -> Vec<Option<ArrayRef>> {
        let is_local = self.is_local.replace(!self.is_local.get());
        let mut options = TableParquetOptions::default();
        options.global.coerce_int96 = Some("us".into());
        let readers = DefaultParquetFileReaderFactory::new(Arc::new(LocalFileSystem::new()));
        let source = ParquetSource::new(Arc::clone(schema)).with_table_parquet_options(options);
        let source: Arc<dyn FileSource> =
            Arc::new(source.with_parquet_file_reader_factory(Arc::new(readers)));
        let size = path.metadata().unwrap().len();
        let file = PartitionedFile::new(path.to_str().unwrap(), size);
        let halves = [(0, size / 2), (size / 2, size)];
        let parts = halves.map(|(start, end)| {
            FileGroup::new(vec![file.clone().with_range(start as i64, end as i64)])
        });
        let files = ParquetFiles::of(&source, is_local, &parts, self.runtime.handle()).unwrap();
        let (rows, columns) =
            load(&files, &Vec::from_iter(0..schema.fields().len()), &self.query).unwrap();
        let arrays = columns.into_iter().zip(schema.fields()).map(|(column, field)| {
            let (batch, types) =
                (Batch { rows, columns: vec![column?] }, [field.data_type().clone()]);
            Some(
                cast(
                    &download(&self.query.device, &batch).unwrap()[0]
                        .array(0..batch.rows, &types[0])
                        .unwrap(),
                    &types[0],
                )
                .unwrap(),
            )
        });
        arrays.collect()
    }
}

/// What the crate reads of one column. It can panic on a damaged page.
fn reference(path: &Path, schema: &SchemaRef, column: usize) -> Option<ArrayRef> {
    let read = || {
        let options = ArrowReaderOptions::new().with_schema(Arc::clone(schema));
        let builder =
            ParquetRecordBatchReaderBuilder::try_new_with_options(File::open(path).ok()?, options)
                .ok()?;
        let only = parquet::arrow::ProjectionMask::roots(builder.parquet_schema(), [column]);
        let batches: Vec<_> =
            builder.with_projection(only).build().ok()?.collect::<Result<_, _>>().ok()?;
        Some(Arc::clone(concat_batches(batches.first()?.schema_ref(), &batches).ok()?.column(0)))
    };
    std::panic::catch_unwind(read).ok().flatten()
}

fn random_column(dice: &mut StdRng, data_type: &DataType, rows: usize) -> ArrayRef {
    let nulls = *[0.0, 0.0, 0.02, 0.6, 1.0].choose(dice).unwrap();
    let (bits, repeats) = (dice.random_range(1..=64), *[0.0, 0.5, 0.98].choose(dice).unwrap());
    let mut last = 0_i64;
    let numbers = Vec::from_iter((0..rows).map(|_| {
        last = if dice.random_bool(repeats) { last } else { dice.random::<i64>() >> (64 - bits) };
        (!dice.random_bool(nulls)).then_some(last)
    }));
    let numbers = numbers.into_iter();
    let text = |number: i64| {
        format!("{}{number}", ["", "é", "a long and repeated start ", "語𝄞"][number as usize % 4])
            .repeat(number as usize % 3)
    };
    let narrow = |bits: u32| {
        Int64Array::from_iter(
            numbers.clone().map(|own| own.map(|own| own << (64 - bits) >> (64 - bits))),
        )
    };
    let plain: ArrayRef = match data_type {
        DataType::Boolean => {
            Arc::new(BooleanArray::from_iter(numbers.map(|own| own.map(|own| own & 1 == 1))))
        }
        DataType::Utf8 => Arc::new(StringArray::from_iter(numbers.map(|own| own.map(text)))),
        DataType::Float32 | DataType::Float64 => {
            Arc::new(Float64Array::from_iter(numbers.map(|own| own.map(|own| own as f64 / 7.0))))
        }
        DataType::Decimal128(precision, _) => {
            let digits = 10_i128.pow((*precision).into());
            Arc::new(
                Decimal128Array::from_iter(
                    numbers.map(|own| own.map(|own| i128::from(own) % digits)),
                )
                .with_data_type(data_type.clone()),
            )
        }
        DataType::UInt32 | DataType::UInt64 => {
            Arc::new(Int64Array::from_iter(numbers.map(|own| own.map(|own| own & 0xffff_ffff))))
        }
        DataType::Date32 => cast(&narrow(32), &DataType::Int32).unwrap(),
        _ => Arc::new(narrow(8 * data_type.primitive_width().unwrap() as u32)),
    };
    cast(&plain, data_type).unwrap()
}

fn random_options(dice: &mut StdRng, schema: &Schema) -> WriterPropertiesBuilder {
    let codecs = [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::SNAPPY,
        Compression::LZ4_RAW,
        Compression::ZSTD(ZstdLevel::try_new(3).unwrap()),
        Compression::ZSTD(ZstdLevel::try_new(dice.random_range(1..10)).unwrap()),
        Compression::GZIP(Default::default()),
    ];
    let mut options = WriterProperties::builder()
        .set_writer_version(
            *[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0].choose(dice).unwrap(),
        )
        .set_compression(*codecs.choose(dice).unwrap())
        .set_write_batch_size(dice.random_range(1..300))
        .set_data_page_row_count_limit(*[30, 400, 5000].choose(dice).unwrap())
        .set_dictionary_page_size_limit(*[200, 1 << 20].choose(dice).unwrap())
        .set_max_row_group_row_count(Some(dice.random_range(300..3000)));
    for field in schema.fields() {
        let encodings: &[_] = match field.data_type() {
            DataType::Boolean => &[Encoding::PLAIN, Encoding::RLE],
            DataType::Utf8 => {
                &[Encoding::PLAIN, Encoding::DELTA_LENGTH_BYTE_ARRAY, Encoding::DELTA_BYTE_ARRAY]
            }
            DataType::Decimal128(19.., _) => &[Encoding::PLAIN, Encoding::DELTA_BYTE_ARRAY],
            DataType::Float32 | DataType::Float64 => {
                &[Encoding::PLAIN, Encoding::BYTE_STREAM_SPLIT]
            }
            _ => &[Encoding::PLAIN, Encoding::DELTA_BINARY_PACKED, Encoding::BYTE_STREAM_SPLIT],
        };
        options = options
            .set_column_encoding(field.name().as_str().into(), *encodings.choose(dice).unwrap())
            .set_column_dictionary_enabled(field.name().as_str().into(), dice.random());
    }
    options
}

fn random_file(dice: &mut StdRng, most_rows: usize) -> (NamedTempFile, RecordBatch) {
    use DataType::*;
    let instant = Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    let types = [
        Boolean,
        Int8,
        Int32,
        UInt32,
        UInt64,
        Int64,
        Date32,
        instant,
        Float32,
        Float64,
        Decimal128(9, 2),
        Decimal128(15, 2),
        Decimal128(25, 4),
        Utf8,
        Utf8,
    ];
    let rows = dice.random_range(1..most_rows);
    let columns = types.iter().enumerate().map(|(at, data_type)| {
        let column = random_column(dice, data_type, rows);
        let is_nullable = column.null_count() > 0 || dice.random();
        (format!("c{at}"), column, is_nullable)
    });
    let batch = RecordBatch::try_from_iter_with_nullable(Vec::from_iter(columns)).unwrap();
    (write(&batch, random_options(dice, &batch.schema())), batch)
}

fn write(batch: &RecordBatch, options: WriterPropertiesBuilder) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let mut writer =
        ArrowWriter::try_new(file.as_file(), batch.schema(), Some(options.build())).unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
    file
}

/// `PELTON_FUZZ_SEEDS` asks for more.
fn seeds(usual: u64) -> impl Iterator<Item = (u64, StdRng)> {
    let count = std::env::var("PELTON_FUZZ_SEEDS").map_or(usual, |count| count.parse().unwrap());
    (0..count).map(|seed| (seed, StdRng::seed_from_u64(seed)))
}

#[test]
fn every_type_codec_and_encoding_gives_the_rows_that_were_written() {
    let Some(decoder) = Decoder::new() else { return };
    for (seed, mut dice) in seeds(40) {
        let (file, batch) = random_file(&mut dice, 6000);
        for (at, found) in decoder.read(file.path(), &batch.schema()).into_iter().enumerate() {
            assert!(
                found.as_ref() == Some(batch.column(at)),
                "seed {seed}, column {at}: {found:?}"
            );
        }
    }
    assert!(decoder.query.counters.pages_decoded.load(Relaxed) > 0);
}

/// Text that is in turns noise, words, one letter, and a copy of what lies far back.
fn mixed_text(dice: &mut StdRng, bytes: usize) -> String {
    let mut text = String::new();
    while text.len() < bytes {
        let length = 1 << dice.random_range(0..bytes.ilog2());
        match dice.random_range(0..5) {
            0 => text.extend((0..length).map(|_| dice.random_range('\0'..='\x7f'))),
            1 => text.extend((0..length).map(|_| dice.random_range('\0'..='\x03'))),
            2 => text
                .extend((0..length / 3).map(|_| *["a ", "the ", "wheel "].choose(dice).unwrap())),
            3 => text.extend(std::iter::repeat_n(dice.random_range('a'..='z'), length)),
            _ => {
                let start = dice.random_range(0..=text.len());
                text.extend_from_within(start..text.len().min(start + length));
            }
        }
    }
    text
}

#[test]
fn a_page_of_many_blocks_is_unpacked_and_damage_anywhere_in_it_is_noticed() {
    let Some(decoder) = Decoder::with_budget(64 << 20) else { return };
    for (seed, mut dice) in seeds(40) {
        let codec = match seed % 4 {
            0 => Compression::SNAPPY,
            1 => Compression::LZ4_RAW,
            _ => Compression::ZSTD(ZstdLevel::try_new(dice.random_range(1..20)).unwrap()),
        };
        let text = mixed_text(&mut dice, 2000 << (seed / 4 % 9));
        let column: ArrayRef = Arc::new(StringArray::from(vec![text]));
        let batch = RecordBatch::try_from_iter([("text", Arc::clone(&column))]).unwrap();
        let options = WriterProperties::builder().set_dictionary_enabled(false);
        let file = write(&batch, options.set_compression(codec));
        assert!(decoder.read(file.path(), &batch.schema()) == [Some(column)], "seed {seed}");

        let footer = ParquetRecordBatchReaderBuilder::try_new(file.reopen().unwrap()).unwrap();
        let (start, length) = footer.metadata().row_group(0).column(0).byte_range();
        let whole = std::fs::read(file.path()).unwrap();
        for _ in 0..8 {
            let mut bytes = whole.clone();
            bytes[(start + dice.random_range(0..length)) as usize] ^= 1 << dice.random_range(0..8);
            std::fs::write(file.path(), bytes).unwrap();
            let found = decoder.read(file.path(), &batch.schema()).remove(0);
            let agrees = found.is_none() || found == reference(file.path(), &batch.schema(), 0);
            assert!(agrees, "seed {seed}");
        }
    }
}

#[test]
fn a_damaged_column_is_given_up_or_read_as_the_crate_reads_it() {
    let Some(decoder) = Decoder::new() else { return };
    let mut given_up = 0;
    for (seed, mut dice) in seeds(100) {
        let (file, batch) = random_file(&mut dice, 600);
        let mut bytes = std::fs::read(file.path()).unwrap();
        let footer = ParquetRecordBatchReaderBuilder::try_new(file.reopen().unwrap()).unwrap();
        for chunk in footer.metadata().row_group(0).columns() {
            let (start, length) = chunk.byte_range();
            // Headers, levels and the first runs are at the start.
            let reach = if dice.random() { length } else { length.min(60) };
            bytes[(start + dice.random_range(0..reach)) as usize] ^= 1 << dice.random_range(0..8);
        }
        std::fs::write(file.path(), bytes).unwrap();
        for (at, found) in decoder.read(file.path(), &batch.schema()).into_iter().enumerate() {
            given_up += usize::from(found.is_none());
            let agrees = found.is_none() || found == reference(file.path(), &batch.schema(), at);
            assert!(agrees, "seed {seed}, column {at}");
        }
    }
    assert!(given_up > 0);
}

#[test]
fn what_the_device_lacks_is_left_to_the_host_column_by_column() {
    let Some(decoder) = Decoder::new() else { return };
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..50));
    let huge = Arc::new(UInt64Array::from_iter_values([1 << 63; 50]));
    let wide = Arc::new(Decimal128Array::from_iter_values([1 << 63; 50]));
    let columns =
        [("plain", numbers.clone()), ("huge", huge), ("wide", wide), ("cast", numbers.clone())];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let file = write(&batch, WriterProperties::builder());
    let mut fields =
        Vec::from_iter(batch.schema().fields().iter().map(|field| field.as_ref().clone()));
    fields[3].set_data_type(DataType::Float64);
    fields.push(Field::new("absent", DataType::Int64, true));
    assert_eq!(
        decoder.read(file.path(), &Arc::new(Schema::new(fields))),
        [Some(numbers), None, None, None, None]
    );
}

#[test]
fn int96_is_read_in_the_unit_of_the_settings() {
    let Some(decoder) = Decoder::new() else { return };
    let (file, stored) =
        (NamedTempFile::new().unwrap(), parse_message_type("message m { required int96 t; }"));
    let mut writer =
        SerializedFileWriter::new(file.as_file(), stored.unwrap().into(), Default::default())
            .unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let instants = [[1999, 0, 2_440_588], [0, 1, 2_440_587], [5000, 0, 5_373_484]];
    let instants = instants.map(|words| Int96::from(words.to_vec()));
    column.typed::<Int96Type>().write_batch(&instants, None, None).unwrap();
    column.close().and_then(|()| group.close()).and_then(|_| writer.close()).unwrap();
    let data_type = DataType::Timestamp(TimeUnit::Microsecond, None);
    let schema = Arc::new(Schema::new(vec![Field::new("t", data_type.clone(), false)]));
    let micros = Int64Array::from(vec![1, 4_294_967 - 86_400_000_000, 253_402_214_400_000_005]);
    assert_eq!(decoder.read(file.path(), &schema), [Some(cast(&micros, &data_type).unwrap())]);
}
