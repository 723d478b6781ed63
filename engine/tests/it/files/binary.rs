//! Arrow IPC, Avro and ORC.

use std::sync::Arc;

use pelton::arrow::array::RecordBatch;
use pelton::arrow::compute::cast;
use pelton::arrow::datatypes::DataType;
use pelton::arrow::ipc::writer::{FileWriter, StreamWriter};
use pelton::{GpuMode, Session};

use super::read;
use crate::support::{Folder, assert_mentions, error, on_both_paths, rows, run, session};

const FORMATS: [&str; 4] = ["arrow", "arrows", "avro", "orc"];

/// A query's rows in a format, with a block or a stripe for each thousand.
pub(crate) fn written(format: &str, query: &str) -> Vec<u8> {
    let session = Session::builder().master("local[1]").gpu(GpuMode::Off);
    let session = session.set("datafusion.execution.batch_size", "1000").build().unwrap();
    let without_views = |batch: RecordBatch| {
        let columns =
            batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, column)| {
                let is_text = field.data_type().is_string();
                let column = if is_text {
                    cast(column, &DataType::Utf8).unwrap()
                } else {
                    Arc::clone(column)
                };
                (field.name(), column, true)
            });
        RecordBatch::try_from_iter_with_nullable(columns).unwrap()
    };
    let batches: Vec<_> = run(&session, query).unwrap().into_iter().map(without_views).collect();
    let (schema, mut bytes) = (batches[0].schema(), Vec::new());
    match format {
        "arrow" => {
            let mut writer = FileWriter::try_new(&mut bytes, &schema).unwrap();
            batches.iter().for_each(|batch| writer.write(batch).unwrap());
            writer.finish().unwrap();
        }
        "arrows" => {
            let mut writer = StreamWriter::try_new(&mut bytes, &schema).unwrap();
            batches.iter().for_each(|batch| writer.write(batch).unwrap());
            writer.finish().unwrap();
        }
        "avro" => {
            let mut writer =
                arrow_avro::writer::AvroWriter::new(&mut bytes, (*schema).clone()).unwrap();
            batches.iter().for_each(|batch| writer.write(batch).unwrap());
            writer.finish().unwrap();
        }
        _ => {
            let mut writer =
                orc_rust::ArrowWriterBuilder::new(&mut bytes, schema).try_build().unwrap();
            for batch in &batches {
                writer.write(batch).unwrap();
                writer.flush_stripe().unwrap();
            }
            writer.close().unwrap();
        }
    }
    bytes
}

#[test]
fn columns_are_matched_by_name_and_widened() {
    for format in FORMATS {
        let older = written(format, "SELECT 1::INT AS n, 7::INT AS x, 'a' AS note");
        let newer = written(format, "SELECT true AS added, 0.5::DOUBLE AS x, 5000000000 AS n");
        let named = format!("a.{format}");
        let table = read(&[(&named, &older), ("b_0", &newer), ("c_0", b"")], "").unwrap();
        assert_eq!(table.columns, "n Int64, x Float64, note Utf8View, added Boolean", "{format}");
        assert_eq!(table.rows, ["1 7.0 a NULL", "5000000000 0.5 NULL true"]);

        let declaration = format!("(\"NOTE\" TEXT, n DOUBLE) STORED AS {format} {{}}");
        assert_eq!(read(&[("t", &older)], &declaration).unwrap().rows, ["a 1.0"]);

        let text = written(format, "SELECT 'one' AS n");
        let conflict = read(&[("first", &older), ("second", &text)], "").unwrap_err();
        assert_mentions(&conflict, &["'n'", "first", "second"]);
    }
}

#[test]
fn a_file_that_is_split_gives_each_row_once() {
    let folder = Folder::new();
    let query = "SELECT 'row ' || value AS note, value AS n FROM range(10500)";
    let paths = FORMATS.map(|format| folder.write(&format!("t.{format}"), written(format, query)));
    on_both_paths(|session| {
        rows(session, "SET datafusion.optimizer.repartition_file_min_size = 1");
        for path in &paths {
            assert_eq!(
                rows(session, &format!("SELECT count(*) FROM '{path}'")),
                ["10500"],
                "{path}"
            );
            let sql = format!("SELECT count(n), sum(n) FROM '{path}' WHERE note <> 'row 1'");
            assert_eq!(rows(session, &sql), ["10499 55119749"], "{path}");
        }
    });
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    for format in FORMATS {
        let whole = written(format, "SELECT value * value AS n FROM range(2500)");
        for length in [7, whole.len() / 2, whole.len() - 20] {
            let path = folder.write(&format!("t.{format}"), &whole[..length]);
            let message = error(&session, &format!("SELECT sum(n) FROM '{path}'"));
            assert_mentions(&message, &[&path, "truncated"]);
        }
    }
}

#[test]
fn orc_with_nanoseconds_or_from_hive_0_11_is_read() {
    let query = "SELECT arrow_cast(1700000000123456789, 'Timestamp(Nanosecond, None)') AS at";
    let mut orc = written("orc", query);
    let expected = ["2023-11-14T22:13:20.123456"];
    assert_eq!(read(&[("t", &orc)], "").unwrap().rows, expected);
    // The postscript's field 5, the length of the metadata, which is empty here.
    let field = orc.windows(2).rposition(|bytes| bytes == [0x28, 0]).unwrap();
    orc.drain(field..field + 2);
    *orc.last_mut().unwrap() -= 2;
    assert_eq!(read(&[("t", &orc)], "").unwrap().rows, expected);
}

#[test]
fn one_column_of_avro_can_use_a_record_that_another_defines() {
    let schema = r#"{"type": "record", "name": "Change", "fields": [
        {"name": "before", "type": ["null", {"type": "record", "name": "Row", "fields": [{"name": "n", "type": "long"}]}]},
        {"name": "after", "type": ["null", "Row"]}]}"#;
    // Avro doubles its numbers. The one row has no `before`, and 7 in `after`.
    let mut avro = b"Obj\x01\x02\x16avro.schema".to_vec();
    prost::encoding::encode_varint(2 * schema.len() as u64, &mut avro);
    avro.extend([schema.as_bytes(), &[0], &[9; 16], &[2, 6, 0, 2, 14], &[9; 16]].concat());
    let folder = Folder::new();
    let sql = format!("SELECT after.n FROM '{}'", folder.write("t.avro", avro));
    assert_eq!(rows(&session(GpuMode::Off), &sql), ["7"]);
}

#[test]
fn a_huge_length_anywhere_in_an_arrow_file_gives_an_answer_or_an_error() {
    let query = "SELECT value AS n FROM range(200)";
    let packed = ["lz4", "zstd"].map(|codec| super::compressed(query, "ARROW", codec));
    let few = "SELECT value AS n FROM range(2)";
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    for (kind, file) in
        packed.into_iter().chain(["arrow", "arrows"].map(|own| written(own, few))).enumerate()
    {
        let mut errors = 0;
        // The top bytes of the numbers of 64 bits that are now zero.
        for at in (6..file.len()).step_by(8).filter(|at| file[*at] == 0) {
            let mut damaged = file.clone();
            damaged[at] = 4;
            let path = folder.write(&format!("{kind}-{at}.arrow"), damaged);
            if let Err(cause) = run(&session, &format!("SELECT max(n) FROM '{path}'")) {
                assert_mentions(&cause.to_string(), &[&path]);
                errors += 1;
            }
        }
        assert!(errors > 1, "{kind}");
    }
}
