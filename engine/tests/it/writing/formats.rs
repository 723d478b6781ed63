//! The bytes of each format, and the values that come back from them.

use std::fs;

use pelton::arrow::datatypes::{DataType, TimeUnit};
use pelton::{GpuMode, Wait};

use super::{parts, tree};
use crate::support::{Folder, assert_mentions, error, rows, session};

const AWKWARD: &str = "SELECT * FROM (VALUES
    (1, 'plain', 15e-1), (2, 'a,\"b\"\nc', 'NaN'::DOUBLE), (3, '', '-Infinity'::DOUBLE),
    (4, NULL, NULL), (5, ' #', 1e300), (NULL, NULL, NULL), (NULL, '', NULL)) AS t (id, note, x)";

#[test]
fn text_formats_spell_awkward_values() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let text = |name: &str, query: &str, options: &str| {
        rows(&session, &format!("COPY ({query}) TO '{}' {options}", folder.path(name)));
        fs::read_to_string(folder.path(name)).unwrap()
    };
    assert_eq!(
        text("a.csv", AWKWARD, ""),
        "id,note,x\n1,plain,1.5\n2,\"a,\"\"b\"\"\nc\",NaN\n3,\"\",-Infinity\n4,,\n5,\" #\",1e300\n\"\",,\n,\"\",\n"
    );
    let options =
        r"OPTIONS ('delimiter' '|', 'escape' '\', 'null_value' 'plain', 'has_header' false)";
    assert_eq!(
        text("b.csv", &format!("{AWKWARD} WHERE id IN (1, 2, 4) ORDER BY id"), options),
        "1|\"plain\"|1.5\n2|\"a,\\\"b\\\"\nc\"|NaN\n4|plain|plain\n"
    );
    assert_eq!(
        text(
            "a.jsonl",
            &format!("SELECT note, [x] AS x FROM ({AWKWARD}) WHERE id < 5 ORDER BY id DESC"),
            ""
        ),
        "{\"note\":null,\"x\":[null]}\n{\"note\":\"\",\"x\":[\"-Infinity\"]}\n\
         {\"note\":\"a,\\\"b\\\"\\nc\",\"x\":[\"NaN\"]}\n{\"note\":\"plain\",\"x\":[1.5]}\n"
    );
    let day = "SELECT DATE '2024-01-31' AS day, 'a,b' AS note";
    assert_eq!(
        text("a.tsv", day, "OPTIONS ('date_format' '%d/%m/%Y')"),
        "day\tnote\n31/01/2024\ta,b\n"
    );
    assert_eq!(text("a.log", "VALUES ('a \"b\"'), (NULL)", "STORED AS TEXT"), "a \"b\"\n\n");
    assert_eq!(
        rows(&session, &format!("SELECT count(*), count(id) FROM '{}'", folder.path("a.csv"))),
        ["7 5"]
    );
}

#[test]
fn every_format_and_compression_reads_back() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let query = "SELECT value AS n, 'some text, ' || (value % 100) AS note FROM range(20000)";
    let summary = |from: &str| {
        rows(&session, &format!("SELECT count(*), sum(n), sum(length(note)) FROM {from}"))
    };
    let expected = summary(&format!("({query})"));
    for (format, compression, extension) in [
        ("PARQUET", "snappy", "parquet"),
        ("PARQUET", "gzip", "parquet"),
        ("PARQUET", "zstd(9)", "parquet"),
        ("ARROW", "none", "arrow"),
        ("ARROW", "zstd", "arrow"),
        ("ARROW", "lz4", "arrow"),
        ("CSV", "gzip", "csv.gz"),
        ("CSV", "bzip2", "csv.bz2"),
        ("TSV", "xz", "tsv.xz"),
        ("JSON", "zstd", "json.zst"),
    ] {
        let out = folder.path(&format!("{format}{compression}/"));
        let options = format!("STORED AS {format} OPTIONS ('compression' '{compression}')");
        rows(&session, &format!("COPY ({query} ORDER BY n) TO '{out}' {options}"));
        assert_eq!(tree(&out), ["_SUCCESS".into(), format!("part-00000.{extension}")]);
        assert_eq!(summary(&format!("'{out}'")), expected, "{format} {compression}");
    }
    rows(&session, &format!("COPY ({query}) TO '{}'", folder.path("named.json.gz")));
    assert_eq!(fs::read(folder.path("named.json.gz")).unwrap()[..2], [0x1f, 0x8b]);
}

#[test]
fn binary_formats_keep_values_of_every_type() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let query = "SELECT value AS id, arrow_cast('k' || (value / 9000), 'Dictionary(Int32, Utf8)') AS coded,
        value * 0.125 AS exact, arrow_cast(value, 'Timestamp(s)') AS coarse, {'a': [value, NULL]} AS nested,
        [arrow_cast('long enough for a buffer ' || value, 'Utf8View')] AS views, MAP {'k': value} AS pairs,
        TIMESTAMP '9999-12-31 23:59:59' AS far, NULL AS nothing, arrow_cast('é', 'Binary') AS bytes FROM range(18000)";
    let sample = |from: &str| {
        rows(&session, &format!("SELECT * FROM {from} WHERE id % 4500 = 1 ORDER BY id"))
    };
    for out in ["a.parquet", "a.arrow"].map(|name| folder.path(name)) {
        rows(&session, &format!("COPY ({query}) TO '{out}'"));
        assert_eq!(sample(&format!("'{out}'")), sample(&format!("({query})")));
    }
}

#[test]
fn parquet_has_nanoseconds_only_where_a_value_needs_them() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let units = |path: &str| {
        let schema = session.read(path).wait().unwrap().schema();
        let unit = |data_type: &DataType| match data_type {
            DataType::Timestamp(unit, _) => Some(*unit),
            _ => None,
        };
        schema.fields().iter().filter_map(|field| unit(field.data_type())).collect::<Vec<_>>()
    };
    let out = folder.path("a.parquet");
    let query = "SELECT TIMESTAMP '2024-01-31 10:00:00.123456' a, TIMESTAMP '2024-01-31 10:00:00.123456789' b, now() c";
    rows(&session, &format!("COPY ({query}) TO '{out}'"));
    assert_eq!(units(&out), [TimeUnit::Microsecond, TimeUnit::Nanosecond, TimeUnit::Microsecond]);

    let late = "SELECT arrow_cast(value * 1000 + value / 59999, 'Timestamp(ns)') AS t, repeat('x', 300) AS padding
        FROM range(60000) ORDER BY value";
    let copy =
        |name: &str, options: &str| format!("COPY ({late}) TO '{}' {options}", folder.path(name));
    assert_mentions(&error(&session, &copy("b.parquet", "")), &["'t'", "'nanoseconds'"]);
    for (name, options) in [("b.parquet", "OPTIONS ('nanoseconds' 'true')"), ("c/", "")] {
        rows(&session, &copy(name, options));
        let last = rows(&session, &format!("SELECT count(*), max(t) FROM '{}'", folder.path(name)));
        assert_eq!(last, ["60000 1970-01-01T00:00:00.059999001"]);
    }
}

#[test]
fn an_empty_result_keeps_its_columns() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let query = "SELECT value AS n, 'x' AS note, 'y' AS k FROM range(10) WHERE value < 0";
    for (name, clauses) in [
        ("a.parquet", ""),
        ("a.arrow", ""),
        ("a.csv.gz", ""),
        ("a/", ""),
        ("b/", "STORED AS CSV"),
        ("c/", "PARTITIONED BY (k)"),
    ] {
        let out = folder.path(name);
        assert_eq!(rows(&session, &format!("COPY ({query}) TO '{out}' {clauses}")), ["0"]);
        assert_eq!(
            rows(&session, &format!("SELECT count(n), max(note) FROM '{out}' WHERE k = 'y'")),
            ["0 NULL"]
        );
    }
    let append = |query| {
        format!(
            "COPY ({query}) TO '{}' PARTITIONED BY (k) OPTIONS ('mode' 'append')",
            folder.path("c/")
        )
    };
    rows(&session, &append(query));
    assert_eq!(parts(&folder.path("c")).len(), 1);
    rows(&session, &append("SELECT 1 AS n, 'x' AS note, 'y' AS k"));
    assert_eq!(rows(&session, &format!("FROM '{}'", folder.path("c/"))), ["1 x y"]);
}

#[test]
fn files_come_near_their_target_size_and_in_order() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let query = "SELECT value AS n, md5(value::TEXT) AS noise FROM range(30000) ORDER BY n DESC";
    for (format, least) in
        [("CSV", 90_000), ("JSON", 90_000), ("ARROW", 90_000), ("PARQUET", 30_000)]
    {
        let out = folder.path(format);
        rows(
            &session,
            &format!("COPY ({query}) TO '{out}' STORED AS {format} OPTIONS ('file_size' '100K')"),
        );
        let (files, mut next) = (parts(&out), 29999);
        assert!(files.len() > 5, "{files:?}");
        for (index, file) in files.iter().enumerate() {
            let size = fs::metadata(file).unwrap().len();
            assert!(
                size < 110_000 && (size > least || index == files.len() - 1),
                "{file} has {size} bytes"
            );
            for row in rows(&session, &format!("SELECT n FROM '{file}'")) {
                assert_eq!(row, next.to_string());
                next -= 1;
            }
        }
        assert_eq!(next, -1);
    }
}

#[test]
fn what_cannot_be_written_is_refused_before_anything_is() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    for (query, name, clauses, cause) in [
        ("SELECT 1 a", "a.csv", "OPTIONS ('colour' 'red')", "'colour'"),
        ("SELECT 1 a", "a.json", "OPTIONS ('delimiter' ';')", "'delimiter'"),
        ("SELECT 1 a", "a.parquet", "OPTIONS ('pruning' 'false')", "'pruning'"),
        ("SELECT 1 a", "a.parquet", "OPTIONS ('max_row_group_size' '0')", "a count"),
        ("SELECT 1 a", "a.parquet", "OPTIONS ('compression' 'zstd(')", "a codec"),
        ("SELECT 1 a", "a.parquet", "OPTIONS ('compression' 'rar')", "rar"),
        ("SELECT 1 a", "a.parquet", "OPTIONS ('compression::b' 'snappy')", "no column"),
        ("SELECT 1 a", "a.parquet.gz", "", "inside the file"),
        ("SELECT 1 a", "a.csv.gz", "OPTIONS ('compression' 'xz')", "contradicts"),
        ("SELECT 1 a", "a.csv", "OPTIONS ('delimiter' '\"')", "must differ"),
        ("SELECT 1 a", "a.csv", "OPTIONS ('date_format' '%Q')", "a format"),
        ("SELECT 1 a", "a/", "OPTIONS ('file_size' 'big')", "a size"),
        ("SELECT 1 a", "a/", "OPTIONS ('single_file' 'true')", "a single file"),
        ("SELECT 1 a", "a.xlsx", "", "STORED AS"),
        ("SELECT 1 a", "a/", "STORED AS AVRO", "AVRO"),
        ("SELECT [1] a", "a.csv", "", "nested column 'a'"),
        ("SELECT INTERVAL '1 day' a", "a.parquet", "", "column 'a'"),
        ("SELECT 1 a, 2 b", "a.txt", "", "one column"),
        ("FROM range(1) a, range(1) b", "a.csv", "", "two columns are named 'value'"),
    ] {
        let copy = format!("COPY ({query}) TO '{}' {clauses}", folder.path(name));
        assert_mentions(&error(&session, &copy), &[cause]);
    }
    assert!(tree(&folder.path("")).is_empty());
}
