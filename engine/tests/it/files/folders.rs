//! Which files belong to a table, partitions, and Parquet files that disagree.

use std::sync::Arc;

use parquet::data_type::{Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use pelton::GpuMode;

use super::{parquet, read};
use crate::support::{Folder, assert_mentions, error, on_both_paths, rows, session};

#[test]
fn markers_and_leftovers_are_not_data() {
    let part = parquet("SELECT 1 AS n");
    let files: [(_, &[u8]); 7] = [
        ("000000_0", &part),
        ("2024/01/part-1.snappy.parquet", &part),
        ("_SUCCESS", b""),
        ("_committed_1", b"{}"),
        (".000000_0.crc", b"crc"),
        (".half-written.parquet", &part),
        ("_temporary/0/part-0.parquet", &part),
    ];
    assert_eq!(read(&files, "").unwrap().rows, ["1", "1"]);
}

#[test]
fn patterns_match_files_and_whole_folders() {
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    for (n, name) in
        ["a.csv", "x1/b.csv", "x1/y/c.csv", "x2/y/d.tsv", "x2/_y/e.csv"].iter().enumerate()
    {
        folder.write(name, format!("n\n{n}\n"));
    }
    std::os::unix::fs::symlink("nowhere", folder.path("link")).unwrap();
    for (pattern, found) in [
        ("*.csv", "0"),
        ("x?", "1 2 3"),
        ("x[2-9]/*", "3"),
        ("**/?.csv", "0 1 2"),
        ("x*/**/y/", "2 3"),
    ] {
        let sql = format!("SELECT n FROM '{}' ORDER BY n", folder.path(pattern));
        assert_eq!(rows(&session, &sql).join(" "), found, "{pattern}");
    }
    assert_mentions(
        &error(&session, &format!("FROM '{}'", folder.path(""))),
        &["link", "not exist"],
    );
}

#[test]
fn aggregates_from_statistics_heed_files_that_differ() {
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    folder.copy("a.parquet", "SELECT unnest([9, 10])::INT AS n, unnest(['9', '10']) AS s");
    folder.copy("b.parquet", "SELECT 3 AS other, -5000000000 AS n");
    let path = folder.path("");
    let sql = format!("SELECT count(*), count(s), count(other), min(n), max(n) FROM '{path}'");
    assert_eq!(rows(&session, &sql), ["3 2 1 -5000000000 10"]);
    rows(
        &session,
        &format!("CREATE EXTERNAL TABLE t (s INT) STORED AS PARQUET LOCATION '{path}a.parquet'"),
    );
    assert_eq!(rows(&session, "SELECT min(s), max(s) FROM t"), ["9 10"]);
}

#[test]
fn partitions_are_typed_and_pruned() {
    on_both_paths(|session| {
        let folder = Folder::new();
        for (name, n) in [
            ("month=2/day=2024-02-01/zip=007/a.csv", 1),
            ("month=10/day=2024-10-01/zip=a%2Fb/a.csv", 2),
            ("month=__HIVE_DEFAULT_PARTITION__/day=2024-11-01/zip=1/a.csv", 3),
        ] {
            folder.write(name, format!("n\n{n}\n"));
        }
        let select = |pattern: &str, rest: &str| {
            format!("SELECT month + 1, day + 1, zip, n FROM '{}' {rest}", folder.path(pattern))
        };
        let all = ["3 2024-02-02 007 1", "11 2024-10-02 a/b 2", "NULL 2024-11-02 1 3"];
        assert_eq!(rows(session, &select("", "ORDER BY month")), all);
        assert_eq!(rows(session, &select("month=1*/*/*/*.csv", "")), [all[1]]);
        let plan = rows(session, &format!("EXPLAIN {}", select("", "WHERE month > 2"))).concat();
        assert!(!plan.contains("month=2/"), "{plan}");
    });
}

#[test]
fn parquet_columns_are_matched_by_name_and_widened() {
    let older = parquet("SELECT 1::INT AS n, '2020-01-01'::TIMESTAMP(3) AS at");
    let newer = parquet(
        "SELECT 'x' AS note, '2021-01-01 00:00:00.000001'::TIMESTAMP(6) AS at, 5000000000 AS n",
    );
    let table = read(&[("a.parquet", &older), ("b.parquet", &newer)], "").unwrap();
    assert_eq!(
        table.rows,
        ["1 2020-01-01T00:00:00 NULL", "5000000000 2021-01-01T00:00:00.000001 x"]
    );

    let text = parquet("SELECT 'one' AS n");
    let conflict = read(&[("a.parquet", &older), ("c.parquet", &text)], "").unwrap_err();
    assert_mentions(&conflict, &["'n'", "a.parquet", "c.parquet"]);

    let fraction = parquet("SELECT 0.5::DOUBLE AS n");
    let doubles = read(&[("b.parquet", &newer), ("d.parquet", &fraction)], "").unwrap();
    assert_mentions(&doubles.columns, &["n Float64"]);
    let long = parquet("SELECT 9007199254740993 AS n");
    let inexact = read(&[("d.parquet", &fraction), ("e.parquet", &long)], "").unwrap_err();
    assert_mentions(&inexact, &["'n'", "d.parquet", "e.parquet"]);

    let narrow = parquet("SELECT {a: 1::INT, b: [1::INT]} AS s");
    let wide = parquet("SELECT {c: 'x', b: [5000000000], a: 2} AS s");
    let nested = read(&[("a.parquet", &narrow), ("b.parquet", &wide)], "").unwrap();
    assert_eq!(nested.rows, ["{a: 1, b: [1], c: NULL}", "{a: 2, b: [5000000000], c: x}"]);

    let capitals = parquet("SELECT 1 AS \"StoreId\"");
    let declared = read(&[("t.parquet", &capitals)], "(storeid BIGINT) STORED AS PARQUET {}");
    assert_eq!(declared.unwrap().rows, ["1"]);
}

#[test]
fn int96_holds_the_year_9999() {
    const JULIAN_DAY: u32 = 5_373_484;
    let schema = Arc::new(parse_message_type("message m { required int96 until; }").unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let values = [Int96::from(vec![0, 0, JULIAN_DAY])];
    column.typed::<Int96Type>().write_batch(&values, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let table = read(&[("t.parquet", &writer.into_inner().unwrap())], "").unwrap();
    assert_eq!(table.rows, ["9999-12-31T00:00:00Z"]);
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    let session = session(GpuMode::Off);
    for (marker, format) in [
        ("t/_delta_log/0.json", "Delta Lake"),
        ("t/.hoodie/hoodie.properties", "Hudi"),
        ("t/metadata/v1.metadata.json", "Iceberg"),
    ] {
        let folder = Folder::new();
        folder.write(marker, "{}");
        folder.write("t/data/year=2024/part.parquet", parquet("SELECT 1"));
        for path in ["", "t", "t/data/year=2024", "t/data/*/*.parquet", "*/*/*/*.parquet"] {
            assert_mentions(&error(&session, &format!("FROM '{}'", folder.path(path))), &[format]);
        }
    }
    assert_mentions(&read(&[("part-0", b"SEQ\x06...")], "").unwrap_err(), &["SequenceFile"]);
    assert_mentions(&read(&[("t.csv", b"PK\x03\x04...")], "").unwrap_err(), &["spreadsheet"]);
    assert_mentions(&read(&[("t.csv.snappy", b"...")], "").unwrap_err(), &["snappy"]);
    assert_eq!(read(&[("t.csv", b"ORCID\tn\na\t1\n")], "").unwrap().rows, ["a 1"]);
    assert_mentions(&read(&[("part-0", b"a\t1\n")], "").unwrap_err(), &["STORED AS"]);
    let mixed = read(&[("a.csv", b"n\n1\n"), ("b.json", b"{}")], "").unwrap_err();
    assert_mentions(&mixed, &["a.csv", "b.json", "differ in format"]);
}

#[test]
fn keys_match_in_any_letter_case_unless_a_file_has_both() {
    let row: &[u8] = b"n\n0\n";
    let mixed = read(&[("Year=1/a.csv", row), ("year=2/a.csv", row)], "").unwrap();
    assert_eq!(mixed.columns, "n Int64, Year Int64");
    assert_eq!(mixed.rows, ["0 1", "0 2"]);
    let both = read(&[("k=1/K=2/a.csv", row), ("k=3/K=4/a.csv", row)], "").unwrap();
    assert_eq!(both.rows, ["0 1 2", "0 3 4"]);
}

#[test]
fn a_partition_value_that_is_not_text_is_refused() {
    let files: [(_, &[u8]); 2] = [("k=a/a.csv", b"n\n0\n"), ("k=caf%E9/a.csv", b"n\n0\n")];
    assert_mentions(&read(&files, "").unwrap_err(), &["k=caf%E9", "not UTF-8"]);
}

#[test]
fn an_empty_or_unpacked_file_is_damaged_if_its_name_promises_a_header() {
    let zipped = super::compressed("SELECT 1 AS n", "CSV", "gzip");
    let arrow = super::binary::written("arrow", "SELECT 1 AS n");
    for (good, name, content) in [
        (("a.csv.gz", &zipped), "b.csv.gz", &b""[..]),
        (("a.csv.gz", &zipped), "b.csv.gz", b"Service unavailable"),
        (("a.arrow", &arrow), "b.arrow", b""),
    ] {
        let message = read(&[(good.0, good.1), (name, content)], "").unwrap_err();
        assert_mentions(&message, &[name]);
    }
    let stated = "STORED AS CSV {} OPTIONS ('compression' 'none')";
    assert_eq!(read(&[("t.csv.gz", b"n\n1\n")], stated).unwrap().rows, ["1"]);
}
