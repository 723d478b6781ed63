//! Parquet as other writers leave it, and as disks damage it.

use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnChunkMetaDataBuilder, ParquetMetaData, ParquetMetaDataReader,
    ParquetMetaDataWriter,
};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::statistics::Statistics;
use pelton::GpuMode;
use pelton::arrow::array::{ArrayRef, Int64Array, RecordBatch, StructArray};
use pelton::arrow::datatypes::{DataType, Field};
use pelton::arrow::ipc::writer::FileWriter;

use super::read;
use crate::support::{Folder, assert_mentions, device_available, error, on_cluster, rows, session};

fn numbers(values: &[Option<i64>]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

/// Uncompressed, in row groups of three rows.
fn plain(columns: &[(&str, ArrayRef)]) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns.iter().cloned()).unwrap();
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_max_row_group_row_count(Some(3));
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn footer_start(file: &[u8]) -> usize {
    let end = file.len() - 8;
    end - u32::from_le_bytes(file[end..][..4].try_into().unwrap()) as usize
}

/// Changes what the footer says of the last row group's first column.
fn with_last_chunk(
    mut file: Vec<u8>,
    change: impl Fn(ColumnChunkMetaData) -> ColumnChunkMetaDataBuilder,
) -> Vec<u8> {
    let footer = ParquetMetaDataReader::new().parse_and_finish(&Bytes::from(file.clone())).unwrap();
    let mut groups = footer.row_groups().to_vec();
    let chunk = &mut groups.last_mut().unwrap().columns_mut()[0];
    *chunk = change(chunk.clone()).build().unwrap();
    file.truncate(footer_start(&file));
    let footer = ParquetMetaData::new(footer.file_metadata().clone(), groups);
    ParquetMetaDataWriter::new(&mut file, &footer).finish().unwrap();
    file
}

/// Checks each query on the CPU, the GPU and a cluster. `{}` stands for the file.
fn check(file: &[u8], queries: &[(&str, &str)]) {
    let folder = Folder::new();
    let path = format!("'{}'", folder.write("t", file));
    let mut sessions = vec![session(GpuMode::Off), on_cluster(GpuMode::Off).build().unwrap()];
    sessions.extend(device_available().then(|| session(GpuMode::Force)));
    for (session, (query, expected)) in
        sessions.iter().flat_map(|own| queries.iter().map(move |query| (own, query)))
    {
        assert_eq!(rows(session, &query.replace("{}", &path)), [*expected], "{query}");
    }
}

#[test]
fn statistics_that_are_missing_are_not_taken_for_known() {
    let file = plain(&[("n", numbers(&[Some(1), Some(2), Some(3), Some(9), None, Some(9)]))]);
    let bounds = Statistics::int64(Some(9), Some(9), None, None, false);
    let without_count =
        with_last_chunk(file.clone(), |chunk| chunk.into_builder().set_statistics(bounds.clone()));
    let without_any = with_last_chunk(file, |chunk| chunk.into_builder().clear_statistics());
    for file in [without_count, without_any] {
        check(
            &file,
            &[
                ("SELECT count(*) FROM {} WHERE n IS NULL", "1"),
                ("SELECT count(n) FROM {}", "5"),
                ("SELECT max(n) FROM {}", "9"),
            ],
        );
    }
}

#[test]
fn a_false_count_of_rows_and_a_dictionary_at_0_are_put_right() {
    let mut file = plain(&[("n", numbers(&[1, 2, 3, 4, 5, 6].map(Some)))]);
    file = with_last_chunk(file, |chunk| chunk.into_builder().set_dictionary_page_offset(Some(0)));
    // In Thrift, the count of 6 rows and the start of the list of two row groups.
    let count = file.windows(4).rposition(|bytes| bytes == [0x16, 12, 0x19, 0x2c]).unwrap();
    file[count + 1] = 0;
    check(&file, &[("SELECT count(*), sum(n) FROM {}", "6 21")]);
}

#[test]
fn a_repeated_name_is_made_distinct() {
    let file = plain(&[
        ("a", numbers(&[Some(1)])),
        ("b", numbers(&[Some(2)])),
        ("a", numbers(&[Some(3)])),
    ]);
    check(&file, &[("FROM {}", "1 2 3"), ("SELECT max(a), sum(a_3) FROM {}", "1 3")]);
}

#[test]
fn a_page_that_fails_its_checksum_is_an_error() {
    let mut file = plain(&[("n", numbers(&[Some(5), Some(6)]))]);
    let (mut sum, end) = (flate2::Crc::new(), footer_start(&file));
    sum.update(&file[end - 16..end]);
    let mut field = vec![0x15];
    let signed = sum.sum() as i32;
    prost::encoding::encode_varint(u64::from(((signed << 1) ^ (signed >> 31)) as u32), &mut field);
    let added = field.len();
    // The checksum is the page header's fourth field, which brings the fifth one step nearer.
    assert_eq!(file[10], 0x2c);
    file.splice(10..11, field.into_iter().chain([0x1c]));
    let mut file = with_last_chunk(file, |chunk| {
        let size = chunk.compressed_size() + added as i64;
        chunk.into_builder().set_total_compressed_size(size)
    });
    assert_eq!(read(&[("t", &file)], "").unwrap().rows, ["5", "6"]);
    file[end + added - 16] ^= 2;
    let folder = Folder::new();
    let path = folder.write("t.parquet", file);
    let message = error(&session(GpuMode::Off), &format!("SELECT sum(n) FROM '{path}'"));
    assert_mentions(&message, &["t.parquet", "checksum"]);
}

#[test]
fn a_field_of_a_null_struct_is_null() {
    let field = Field::new("n", DataType::Int64, false);
    let values = vec![numbers(&[Some(10), Some(7), Some(30)])];
    let structs: ArrayRef = Arc::new(StructArray::new(
        vec![field].into(),
        values,
        Some(vec![true, false, true].into()),
    ));
    let batch = RecordBatch::try_from_iter([("s", Arc::clone(&structs))]).unwrap();
    let mut arrow = FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    arrow.write(&batch).unwrap();
    let query = "SELECT count(s.n), min(s.n), avg(s.n) FROM {}";
    for file in [plain(&[("s", structs)]), arrow.into_inner().unwrap()] {
        check(&file, &[(query, "2 10 20.0"), ("SELECT count(*) FROM {} WHERE s.n IS NULL", "1")]);
    }
    let session = session(GpuMode::Off);
    session.register_batches("t", batch.schema(), vec![batch]).unwrap();
    assert_eq!(rows(&session, &query.replace("{}", "t")), ["2 10 20.0"]);
}
