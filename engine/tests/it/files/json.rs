//! JSON: its layouts and its types.

use pelton::GpuMode;

use super::{gzipped, read, utf16};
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
fn plain_and_compressed_files_are_one_table() {
    let zipped = gzipped("SELECT 2 AS n", "JSON");
    let table = read(&[("part-0", b"{\"n\": 1}"), ("part-1.json.gz", &zipped)], "").unwrap();
    assert_eq!(table.rows, ["1", "2"]);
}

#[test]
fn a_late_fraction_key_or_fault_is_found() {
    let start = format!("{{\"n\": 1, \"pad\": \"{}\"}}\n", "x".repeat(5000)).repeat(1000);
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    let path = folder.write("t.json", format!("{start}{{\"n\": 0.5, \"late\": true}}"));
    let sql = format!("SELECT count(*), sum(n), count(late) FROM '{path}'");
    assert_eq!(rows(&session, &sql), ["1001 1000.5 1"]);
    folder.write("t.json", format!("{start}{{\"n\": 1,}}"));
    assert_mentions(&error(&session, &sql), &["line 1001", "trailing comma"]);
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
    assert_mentions(&declared(b"{\"id\": 1.5}").unwrap_err(), &["'id' holds fractions"]);
}
