//! Flipped bits in each binary format. `PELTON_FUZZ_FILES` names a folder of further files to start from.

use std::fs;

use arrow_avro::compression::CompressionCodec;
use arrow_avro::writer::format::AvroOcfFormat;
use orc_rust::compression::CompressionType;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};
use pelton::arrow::array::RecordBatch;
use pelton::arrow::compute::concat_batches;
use pelton::arrow::ipc;
use pelton::arrow::ipc::reader::StreamReader;
use pelton::arrow::ipc::writer::{FileWriter, IpcWriteOptions};

use super::{assert_answers_or_names, flip_bits, fuzz, pick, small_session};
use crate::files::binary::written;
use crate::support::{Folder, rows, run};

const FLAT: &str = "value AS n, 'text ' || (value % 7) AS word, nullif(value % 5, 0) * 0.5e0 AS x, \
                    repeat('ab', value % 30) AS long, value % 3 = 0 AS flag";
const NESTED: &str = "range(0, value % 4) AS list, {'a': value, 'b': [value % 2]} AS record, \
                      CAST(value / 7 AS DECIMAL(20, 2)) AS price, DATE '2024-01-01' + value::INT AS day";

/// In one batch, with plain strings.
fn sample(columns: &str) -> RecordBatch {
    let file = written("arrows", &format!("SELECT {columns} FROM range(200)"));
    let batches = StreamReader::try_new(&file[..], None).unwrap();
    concat_batches(&batches.schema(), &Vec::from_iter(batches.map(Result::unwrap))).unwrap()
}

fn damage(extension: &'static str, samples: impl FnOnce() -> Vec<Vec<u8>>) {
    fuzz(300, || {
        let (folder, session, mut count) = (Folder::new(), small_session(), 0);
        let mut samples = samples();
        for (at, sample) in samples.iter().enumerate() {
            let path = folder.write(&format!("whole{at}.{extension}"), sample);
            assert_eq!(rows(&session, &format!("FROM '{path}'")).len(), 200);
        }
        let files = std::env::var("PELTON_FUZZ_FILES").into_iter().flat_map(walkdir::WalkDir::new);
        let files = files.map(|file| file.unwrap().into_path().display().to_string());
        let is_readable = |path: &String| {
            path.ends_with(extension) && run(&session, &format!("FROM '{path}'")).is_ok()
        };
        samples.extend(files.filter(is_readable).map(|path| fs::read(path).unwrap()));
        move |dice| {
            let mut bytes = pick(dice, &samples).clone();
            flip_bits(dice, &mut bytes);
            count += 1;
            let name = format!("damaged{count}.{extension}");
            let path = folder.write(&name, bytes);
            assert_answers_or_names(&session, &format!("FROM '{path}'"), &name);
            fs::remove_file(path).unwrap();
        }
    });
}

#[test]
fn parquet() {
    damage("parquet", || {
        let batch = sample(&format!("{FLAT}, {NESTED}"));
        let codecs =
            [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::ZSTD(Default::default())];
        let versions = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0];
        let write = |(codec, version, has_dictionary)| {
            let properties =
                WriterProperties::builder().set_compression(codec).set_writer_version(version);
            let properties = properties.set_dictionary_enabled(has_dictionary).build();
            let mut writer =
                ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
            writer.write(&batch).unwrap();
            writer.into_inner().unwrap()
        };
        itertools::iproduct!(codecs, versions, [false, true]).map(write).collect()
    });
}

#[test]
fn arrow() {
    damage("arrow", || {
        let batch = sample(&format!(
            "{FLAT}, {NESTED}, arrow_cast(value % 3 || 'x', 'Dictionary(Int32, Utf8)') AS kind"
        ));
        let write = |codec| {
            let options = IpcWriteOptions::default().try_with_compression(codec).unwrap();
            let mut writer =
                FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
            writer.write(&batch).unwrap();
            writer.into_inner().unwrap()
        };
        let files = [None, Some(ipc::CompressionType::LZ4_FRAME), Some(ipc::CompressionType::ZSTD)];
        let stream = written("arrows", &format!("SELECT {FLAT}, {NESTED} FROM range(200)"));
        files.map(write).into_iter().chain([stream]).collect()
    });
}

#[test]
fn avro() {
    use CompressionCodec::{Bzip2, Deflate, Snappy, Xz, ZStandard};
    damage("avro", || {
        let batch = sample(&format!("{FLAT}, {NESTED}"));
        let write = |codec| {
            let builder = arrow_avro::writer::WriterBuilder::new(batch.schema().as_ref().clone());
            let mut writer =
                builder.with_compression(codec).build::<_, AvroOcfFormat>(Vec::new()).unwrap();
            (0..20).for_each(|block| writer.write(&batch.slice(block * 10, 10)).unwrap());
            writer.finish().unwrap();
            writer.into_inner()
        };
        [None, None, Some(Snappy), Some(Deflate), Some(ZStandard), Some(Bzip2), Some(Xz)]
            .map(write)
            .into()
    });
}

#[test]
fn orc() {
    use CompressionType::{Lz4, Snappy, Zlib, Zstd};
    damage("orc", || {
        let batch = sample(FLAT);
        let write = |codec: Option<CompressionType>| {
            let mut bytes = Vec::new();
            let builder = orc_rust::ArrowWriterBuilder::new(&mut bytes, batch.schema());
            let mut writer = codec
                .into_iter()
                .fold(builder, |own, codec| own.with_compression(codec))
                .try_build()
                .unwrap();
            writer.write(&batch).unwrap();
            writer.close().unwrap();
            bytes
        };
        [None, None, Some(Snappy), Some(Zlib), Some(Zstd), Some(Lz4)].map(write).into()
    });
}

#[test]
fn compressed_text() {
    damage("csv", || {
        let (folder, query) = (Folder::new(), format!("SELECT {FLAT} FROM range(200)"));
        let write = |codec| fs::read(folder.copy(&format!("t.csv.{codec}"), &query)).unwrap();
        ["gz", "bz2", "xz", "zst"].map(write).into()
    });
}
