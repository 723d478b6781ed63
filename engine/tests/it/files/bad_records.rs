//! Records that are skipped and counted, where by default they fail a query.

use std::fmt::Write;

use super::read;
use crate::support::{Folder, assert_mentions, on_both_paths, rows};

#[test]
fn bad_records_leave_no_trace_but_their_count() {
    for (format, columns, text, count) in [
        ("CSV", "", &b"n,s\n1,a\nx\nx,b,c\nx,\"d\" e\r\nx,\xe9\n2,b\nx,\"cut"[..], 5),
        ("CSV", "", b"n,s\n1,a\nx,\"open\n2,b\n", 1),
        ("CSV", "(n INT, s TEXT)", b"n,s\n1,a\nx,c\n2,b\n1.5,d\n", 2),
        (
            "JSON",
            "",
            b"{\"n\":1,\"s\":\"a\"}\n\n{\"n\":\"x\",\"z\":[\n7\n{\"n\":2,\"s\":\"b\"}\n{",
            3,
        ),
        (
            "JSON",
            "(n INT, s TEXT)",
            b"{\"n\":1,\"s\":\"a\"}\n\n{\"n\":[]}\n{\"N\":2,\"s\":\"b\"}",
            1,
        ),
    ] {
        let declaration = format!("{columns} STORED AS {format} {{}}");
        assert_mentions(&read(&[("t", text)], &declaration).unwrap_err(), &["line 3"]);
        let declaration = declaration + " OPTIONS ('skip_bad_records' 'true')";
        let table = read(&[("t", text)], &declaration).unwrap();
        assert_mentions(&table.columns, &["n Int"]);
        assert_eq!(table.rows, ["1 a", "2 b"]);
        assert_mentions(
            &table.warnings,
            &[&format!("bad records were skipped ({count})"), "line 3"],
        );
    }
}

#[test]
fn skipping_does_not_hide_the_way_of_quoting_or_a_bad_header() {
    let skipping = |text: &[u8], format: &str| {
        read(
            &[("t", text)],
            &format!("STORED AS {format} {{}} OPTIONS ('skip_bad_records' 'true')"),
        )
    };
    assert_eq!(skipping(b"n,s\n1,\"a \\\"b\\\" c\"\nx\n", "CSV").unwrap().rows, ["1 a \"b\" c"]);
    assert_mentions(&skipping(b"caf\xe9,n\na,1\n", "CSV").unwrap_err(), &["line 1", "'encoding'"]);
    assert_eq!(skipping(b"{\"n\":\n{\"n\":1}\n", "JSON").unwrap().rows, ["1"]);
    assert_mentions(&skipping(b"[{\"n\":1},\n{\"n\":}]", "JSON").unwrap_err(), &["line 2"]);
}

#[test]
fn every_query_leaves_out_the_same_records_of_a_large_file() {
    let mut text = "n,pad\n".to_owned();
    for n in 0..9000 {
        let rest = if n % 9 == 0 { ",more" } else { "" };
        writeln!(text, "{n},{}{rest}", "x".repeat(600)).unwrap();
    }
    let folder = Folder::new();
    let path = folder.write("t.csv", text);
    on_both_paths(|session| {
        let table = format!("read_csv('{path}', skip_bad_records => true)");
        assert_eq!(rows(session, &format!("SELECT count(*) FROM {table}")), ["8000"]);
        let sql = format!("SELECT count(n + 1), sum(n), min(n % 9) FROM {table}");
        assert_eq!(rows(session, &sql), ["8000 36000000 1"]);
    });
}
