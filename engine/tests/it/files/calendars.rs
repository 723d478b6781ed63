//! Dates that Spark 2 and Hive wrote in the Julian calendar.

use std::sync::Arc;

use parquet::arrow::ArrowWriter;
use parquet::data_type::{Int64Type, Int96, Int96Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use pelton::GpuMode;

use super::read;
use crate::support::{Folder, device_available, on_cluster, rows, run, session};

type Marks<'a> = &'a [(&'a str, &'a str)];

const VERSION: &str = "org.apache.spark.version";
const SPARK_2: Marks = &[(VERSION, "2.4.8")];
/// What Java's old calendar calls 0001-01-01.
const FIRST_DAY: i64 = -719_164;
const DAY_AND_INSTANT: &str = "SELECT arrow_cast(-719164::INT, 'Date32') AS day,
    arrow_cast(-719164 * 86400000 + 500, 'Timestamp(Millisecond, Some(\"+00:00\"))') AS instant";

fn properties(marks: Marks) -> WriterProperties {
    let pairs = marks.iter().map(|(key, value)| KeyValue::new(key.to_string(), value.to_string()));
    let builder = WriterProperties::builder().set_max_row_group_row_count(Some(30_000));
    builder.set_key_value_metadata(Some(pairs.collect())).build()
}

fn parquet(query: &str, marks: Marks) -> Vec<u8> {
    let batches = run(&session(GpuMode::Off), query).unwrap();
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batches[0].schema(), Some(properties(marks))).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.into_inner().unwrap()
}

fn avro(query: &str, marks: Marks) -> Vec<u8> {
    let mut bytes = super::binary::written("avro", query);
    for (key, value) in marks {
        // One more block of the header's map, which follows four bytes. Numbers are doubled.
        let text = |text: &str| [&[2 * text.len() as u8], text.as_bytes()].concat();
        bytes.splice(4..4, [vec![2], text(key), text(value)].concat());
    }
    bytes
}

#[test]
fn a_file_is_read_in_the_calendar_that_it_states() {
    let (both, neither) = ([1, 1], [0, 0]);
    let legacy = [(VERSION, "3.5.1"), ("org.apache.spark.legacyDateTime", "")];
    for (content, are_julian) in [
        (parquet(DAY_AND_INSTANT, SPARK_2), both),
        (parquet(DAY_AND_INSTANT, &[("org.apache.spark.sql.parquet.row.metadata", "{}")]), both),
        (parquet(DAY_AND_INSTANT, &legacy), both),
        (parquet(DAY_AND_INSTANT, &[("writer.date.proleptic", "false")]), [1, 0]),
        (parquet(DAY_AND_INSTANT, &[("writer.date.proleptic", "true")]), neither),
        (parquet(DAY_AND_INSTANT, &[(VERSION, "3.0.0")]), neither),
        (parquet(DAY_AND_INSTANT, &[(VERSION, "10.0.0")]), neither),
        (parquet(DAY_AND_INSTANT, &[]), neither),
        (avro(DAY_AND_INSTANT, &legacy), both),
        (avro(DAY_AND_INSTANT, &[("writer.proleptic", "false")]), both),
        (avro(DAY_AND_INSTANT, &[]), neither),
    ] {
        let [day, instant] = are_julian.map(|at| ["0000-12-30", "0001-01-01"][at]);
        let expected = format!("{day} {instant}T00:00:00.500Z");
        assert_eq!(read(&[("t", &content)], "").unwrap().rows, [expected]);
    }
}

#[test]
fn int96_has_a_mark_of_its_own_that_other_local_times_ignore() {
    let schema =
        "message m { required int64 local (TIMESTAMP(MILLIS, false)); required int96 at; }";
    let schema = Arc::new(parse_message_type(schema).unwrap());
    for (marks, expected) in [
        (SPARK_2, "0001-01-01"),
        (&[(VERSION, "3.0.3")], "0001-01-01"),
        (&[(VERSION, "4.0.0"), ("org.apache.spark.legacyINT96", "")], "0001-01-01"),
        (&[(VERSION, "4.0.0"), ("org.apache.spark.legacyDateTime", "")], "0000-12-30"),
    ] {
        let mut writer =
            SerializedFileWriter::new(Vec::new(), schema.clone(), properties(marks).into())
                .unwrap();
        let mut group = writer.next_row_group().unwrap();
        let mut local = group.next_column().unwrap().unwrap();
        local.typed::<Int64Type>().write_batch(&[FIRST_DAY * 86_400_000], None, None).unwrap();
        local.close().unwrap();
        let mut at = group.next_column().unwrap().unwrap();
        let first_day = Int96::from(vec![0, 0, (FIRST_DAY + 2_440_588) as u32]);
        at.typed::<Int96Type>().write_batch(&[first_day], None, None).unwrap();
        at.close().unwrap();
        group.close().unwrap();
        let table = read(&[("t", &writer.into_inner().unwrap())], "").unwrap();
        assert_eq!(table.rows, [format!("0000-12-30T00:00:00 {expected}T00:00:00Z")]);
    }
}

#[test]
fn old_and_new_files_make_one_table_on_every_path() {
    let folder = Folder::new();
    let old = "SELECT value::INT AS id, md5(value::TEXT) AS note, day, {'n': 1, 'days': [day]} AS nested
        FROM (SELECT value, arrow_cast((-719164 + value % 2)::INT, 'Date32') AS day FROM range(100000))";
    let old = parquet(old, SPARK_2);
    assert!(old.len() > 1 << 20, "it is too large to be fetched at once");
    folder.write("old.parquet", old);
    folder.copy("new.parquet", "SELECT DATE '0001-01-01' AS day, 5000000000 AS id");

    let divided = session(GpuMode::Off);
    divided.set("datafusion.optimizer.repartition_file_min_size", "1").unwrap();
    let mut sessions = vec![divided, on_cluster(GpuMode::Off).build().unwrap()];
    sessions.extend(device_available().then(|| session(GpuMode::Force)));
    for (query, expected) in [
        ("SELECT min(day), max(day), count(*) FROM {}", "0001-01-01 0001-01-02 100001"),
        ("SELECT count(*), sum(id) FROM {} WHERE day = DATE '0001-01-01'", "50001 7499950000"),
        ("SELECT nested, length(note) FROM {} WHERE id = 99999", "{n: 1, days: [0001-01-02]} 32"),
    ] {
        let query = query.replace("{}", &format!("'{}'", folder.path("")));
        sessions.iter().for_each(|session| assert_eq!(rows(session, &query), [expected]));
    }
}
