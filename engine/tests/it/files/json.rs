//! JSON: its layouts and its types.

use pelton::GpuMode;

use super::{compressed, read, utf16};
use crate::support::{Folder, assert_mentions, error, rows, session};

#[test]
fn every_layout_gives_the_same_table() {
    let (first, second) = (r#"{"name": "a,]", "id": 1}"#, r#"{"id": 2, "tags": [[1], []]}"#);
    let lines = format!("{first}\n{second}\n");
    for text in [
        lines.clone().into_bytes(),
        lines.replace('\n', "\r\n  \r\n").into(),
        format!("\u{feff}{lines}").into(),
        lines.replace(", ", ",\n  ").into(),
        format!("[{first}, {second}]").into(),
        format!("\n[\n  {first},\n  {second}\n]\n").into(),
        utf16(&lines),
    ] {
        let table = read(&[("t.json", &text)], "").unwrap();
        assert_eq!(table.columns, "name Utf8View, id Int64, tags List(List(Int64))");
        assert_eq!(table.rows, ["NULL 2 [[1], []]", "a,] 1 NULL"]);
    }
}

#[test]
fn a_guessed_type_changes_no_value() {
    for (first, second, data_type, values) in [
        ("1", "2.5", "Float64", ["1.0", "2.5"]),
        ("1", "\"a\"", "Utf8View", ["1", "a"]),
        ("1", "18446744073709551615", "Utf8View", ["1", "18446744073709551615"]),
        ("0.5", "9007199254740993", "Utf8View", ["0.5", "9007199254740993"]),
        (
            "1",
            "123456789012345678901234567890",
            "Utf8View",
            ["1", "123456789012345678901234567890"],
        ),
        ("0.5", "9007199254740993.5", "Utf8View", ["0.5", "9007199254740993.5"]),
        ("0.5", "1e999", "Utf8View", ["0.5", "1e999"]),
        ("\"-Infinity\"", "1", "Float64", ["-inf", "1.0"]),
        ("0.5", "NaN", "Float64", ["0.5", "NaN"]),
        ("\"NaN\"", "\"\\u00e9\\\"\"", "Utf8View", ["NaN", "é\""]),
        (
            "null",
            "[{\"y\": [1]}, null]",
            "List(Struct(\"y\": List(Int64)))",
            ["NULL", "[{y: [1]}, NULL]"],
        ),
        ("null", "true", "Boolean", ["NULL", "true"]),
        ("[1]", "[2.5]", "List(Float64)", ["[1.0]", "[2.5]"]),
        ("{}", "{\"y\": 1}", "Struct(\"y\": Int64)", ["{y: 1}", "{y: NULL}"]),
    ] {
        let [first, second] = [first, second].map(|value| format!("{{\"x\": {value}}}\n"));
        let both = format!("{first}{second}");
        let apart = [("a.json", first.as_bytes()), ("b.json", second.as_bytes())];
        for files in [&[("t.json", both.as_bytes())][..], &apart] {
            let table = read(files, "").unwrap();
            assert_eq!(table.columns, format!("x {data_type}"));
            assert_eq!(table.rows, values);
        }
    }
}

#[test]
fn a_key_means_the_same_however_it_is_escaped_and_the_last_value_counts() {
    let text = br#"{"a": 1, "\\u0061": 2} {"\u0061": 3, "\u0061": 4} {"a": 5, "\u0061": 6}"#;
    assert_eq!(read(&[("t.json", text)], "").unwrap().rows, ["1 2", "4 NULL", "6 NULL"]);
}

#[test]
fn a_long_array_is_read_across_buffers() {
    let objects = (0..5000).map(|n| format!("{{\n \"n\": {n}.5, \"é\": [true, null]\n}}"));
    let text = format!("[{}]", objects.collect::<Vec<_>>().join(","));
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    let path = folder.write("t.json", &text);
    let sql = format!("SELECT sum(n), sum(cardinality(\"é\")) FROM '{path}'");
    assert_eq!(rows(&session, &sql), ["12500000.0 10000"]);
    folder.write("t.json", text.replace("4999.5", "4999."));
    assert_mentions(&error(&session, &sql), &["line 10000", "expected a digit"]);
}

#[test]
fn limits_of_nesting_and_length_are_exact() {
    let nested = |depth: usize| {
        format!("{{\"n\": 1, \"x\": {}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1))
    };
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    let sql = format!("SELECT sum(n) FROM '{}'", folder.write("t.json", nested(127)));
    assert_eq!(rows(&session, &sql), ["1"]);
    folder.write("t.json", nested(128));
    assert_mentions(&error(&session, &sql), &["127 levels"]);
    folder.write("t.json", format!("{{\"n\": 1}}\n{{\"x\": \"{}\"}}\n", "x".repeat(64 << 20)));
    assert_mentions(&error(&session, &sql), &["line 2", "64 MiB"]);
}

#[test]
fn plain_and_compressed_files_are_one_table() {
    let zipped = compressed("SELECT 2 AS n", "JSON", "gzip");
    let table = read(&[("part-0", b"{\"n\": 1}"), ("part-1.json.gz", &zipped)], "").unwrap();
    assert_eq!(table.rows, ["1", "2"]);
    let packed = ["gzip", "bzip2", "xz", "zstd"]
        .map(|codec| (codec, compressed("SELECT 3 AS n", "JSON", codec)));
    let files: Vec<_> = packed.iter().map(|(codec, bytes)| (*codec, bytes.as_slice())).collect();
    assert_eq!(read(&files, "").unwrap().rows, ["3"; 4]);
    for (codec, bytes) in files {
        let message = read(&[("t.json", &bytes[..bytes.len() - 3])], "").unwrap_err();
        assert!(message.contains("t.json"), "{codec}: {message}");
    }
}

#[test]
fn a_late_fraction_key_or_fault_is_found() {
    let start = format!("{{\"n\": 1, \"pad\": \"{}\"}}\n", "x".repeat(5000)).repeat(1000);
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    let path = folder.write("t.json", format!("{start}{{\"n\": 0.5, \"late\": true}}"));
    let sql = format!("SELECT count(*), sum(n), count(late) FROM '{path}'");
    assert_eq!(rows(&session, &sql), ["1001 1000.5 1"]);
    folder.write("t.json", format!("{start}{{\"n\": 1,}}"));
    assert_mentions(&error(&session, &sql), &["line 1001", "column 9", "expected a key"]);
}

#[test]
fn a_fault_is_reported_with_its_place() {
    let deep = format!("{{\"x\": {}", "[".repeat(100_000));
    for (text, parts) in [
        (&b"{\"x\": 1}\n{\"x\": [1]}\n"[..], &["line 2", "'x' holds both"][..]),
        (b"{\"x\": 1}\n7\n", &["line 2", "an object for each row"]),
        (b"[{\"x\": 1},\n{\"x\":", &["line 2", "cut short"]),
        (b"{\"x\": \"caf\xe9\"}", &["line 1", "'encoding'"]),
        (deep.as_bytes(), &["line 1", "127 levels"]),
    ] {
        assert_mentions(&read(&[("t.json", text)], "").unwrap_err(), parts);
    }
    let message = read(&[("a.json", b"{\"x\": 1}"), ("b.json", b"{\"x\": {}}")], "").unwrap_err();
    assert_mentions(&message, &["a.json", "b.json", "'x'"]);
}

#[test]
fn declared_columns_match_in_any_case_and_lose_no_fraction() {
    let declared = |text: &[u8]| read(&[("t.json", text)], "(id INT, note TEXT) STORED AS JSON {}");
    assert_eq!(declared(b"{\"ID\": 1, \"note\": 2, \"more\": 3}").unwrap().rows, ["1 2"]);
    assert_mentions(&declared(b"{\"id\": 1.5}").unwrap_err(), &["line 1", "'1.5'", "'id'"]);
}
