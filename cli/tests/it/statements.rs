//! Where statements come from, when they run, and which stream gets what.

use std::fs::{self, File};

use crate::support::{Folder, Outcome, pelton};

#[test]
fn arguments_and_files_run_in_their_order_in_one_session() {
    let folder = Folder::new();
    folder.write("a.sql", "\u{feff}-- a; comment\nSELECT n + 1 AS b FROM t;;\nSELECT ';' AS c");
    let create = "CREATE TABLE t AS SELECT 1 AS n";
    let mut pelton = folder.start(&[
        "sql",
        "--format=csv",
        "-e",
        create,
        "-f",
        "a.sql",
        "-f",
        "-",
        "-e",
        "-- last\nSELECT 5 AS e;",
    ]);
    pelton.send("SELECT 4 AS d");
    assert_eq!(pelton.finish().quiet(), "b\n2\nc\n;\nd\n4\ne\n5\n");
}

#[test]
fn a_statement_on_standard_input_runs_when_its_semicolon_arrives() {
    let folder = Folder::new();
    let mut pelton = folder.start(&["sql", "--format=jsonl"]);
    pelton.send("SELECT 1 AS a;");
    assert_eq!(pelton.line(), r#"{"a":1}"#);
    pelton.send("SELECT 2 AS a; SELECT 'x;");
    assert_eq!(pelton.line(), r#"{"a":2}"#);
    pelton.send("é' /* ; */ AS a;");
    assert_eq!(pelton.line(), r#"{"a":"x;é"}"#);
    pelton.send("SELECT 4 AS a");
    assert_eq!(pelton.finish().quiet(), "{\"a\":4}\n");
}

#[test]
fn no_statement_is_no_error() {
    assert_eq!(pelton(&["sql"]).quiet(), "");
    assert_eq!(pelton(&["sql", "-e", " ; -- nothing"]).quiet(), "");
}

#[test]
fn the_first_error_ends_the_run_while_input_is_still_open() {
    let folder = Folder::new();
    let mut pelton = folder.start(&["sql", "--format=csv"]);
    pelton.send("SELECT 1 AS a;\n\nSELECT missing;\nSELECT 3 AS c;\n");
    let out = pelton.wait().fails(1, &["line 3 of standard input", "missing"]);
    assert_eq!(out, "a\n1\n");
}

#[test]
fn the_next_statement_sees_a_changed_file() {
    let folder = Folder::new();
    let mut pelton = folder.start(&["sql", "--format=jsonl"]);
    for (rows, sum) in [("n\n1\n2\n", 3), ("n\n1\n2\n40\n", 43)] {
        folder.write("t.csv", rows);
        pelton.send("SELECT sum(n) AS s FROM 't.csv';");
        assert_eq!(pelton.line(), format!("{{\"s\":{sum}}}"));
    }
    assert_eq!(pelton.finish().quiet(), "");
}

#[test]
fn row_counts_go_to_standard_error() {
    let script = "CREATE TABLE t (n INT); INSERT INTO t VALUES (7); SET gpu.mode = 'off';
        COPY (SELECT n + value AS n FROM t, range(3)) TO 'out.parquet';
        SELECT sum(n) AS s FROM 'out.parquet'";
    let outcome = pelton(&["sql", "--format=csv", "-e", script]);
    assert_eq!(outcome.messages, "1 row\n3 rows\n");
    assert_eq!((outcome.status, outcome.out.as_str()), (Some(0), "s\n24\n"));
}

#[test]
fn a_time_follows_the_output_of_each_statement() {
    let script = "SELECT 1 AS a; CREATE TABLE t (n INT); SELECT 2 AS b";
    let arguments = ["sql", "--timing", "--format=csv", "-e", script];
    assert_eq!(pelton(&arguments).out, "a\n1\nb\n2\n");

    let folder = Folder::new();
    let both = File::create(folder.path("both")).unwrap();
    Outcome::of(folder.command(&arguments).stdout(both.try_clone().unwrap()).stderr(both)).quiet();
    let both = fs::read_to_string(folder.path("both")).unwrap();
    let lines: Vec<_> =
        both.lines().map(|line| if is_time(line) { "time" } else { line }).collect();
    assert_eq!(lines, ["a", "1", "time", "time", "b", "2", "time"]);
}

fn is_time(line: &str) -> bool {
    let seconds = line.strip_prefix("Time: ").and_then(|rest| rest.strip_suffix(" s"));
    seconds.is_some_and(|text| text.parse().is_ok_and(|n: f64| format!("{n:.3}") == text))
}
