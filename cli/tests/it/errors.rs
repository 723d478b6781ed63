//! Exit statuses, and errors that name their cause.

use std::fs;

use crate::support::{Folder, pelton};

#[test]
fn help_and_version_succeed_and_wrong_usage_is_status_2() {
    assert!(pelton(&["sql", "--help"]).quiet().contains("--gpu-memory"));
    assert_eq!(pelton(&["--version"]).quiet(), format!("pelton {}\n", env!("CARGO_PKG_VERSION")));
    assert_eq!(pelton(&[]).status, Some(2));
    pelton(&["sqll"]).fails(2, &["'sql'"]);
    pelton(&["sql", "--timings"]).fails(2, &["'--timing'"]);
    pelton(&["gen", "tpch"]).fails(2, &["--output"]);
}

#[test]
fn a_failed_statement_names_its_cause_and_prints_no_header() {
    for (sql, cause) in [
        ("SELEC 1", "SELEC"),
        ("SELECT 'open", "Unterminated"),
        ("SELECT valu FROM range(3)", "Did you mean 'value'"),
        ("SELECT * FROM nowhere", "nowhere"),
        ("SELECT * FROM 'nowhere.csv'", "nowhere.csv"),
        ("SELECT 9223372036854775807 + value FROM range(2)", "overflow"),
        ("SELECT 1 / value FROM range(2)", "division by zero"),
        ("SELECT CAST('seven' AS INT)", "seven"),
    ] {
        assert_eq!(pelton(&["sql", "--format=csv", "-e", sql]).fails(1, &[cause]), "");
    }
}

#[test]
fn an_error_names_the_script_and_the_line() {
    let folder = Folder::new();
    folder.write("job.sql", "SELECT 1;\n-- next\n\nSELECT\n  1 + ) 2;");
    folder
        .run(&["sql", "-f", "job.sql"])
        .fails(1, &["line 4 of job.sql", "syntax error", "Line: 2, Column: 7"]);
}

#[test]
fn a_missing_script_is_found_before_anything_runs() {
    let out = pelton(&["sql", "-e", "SELECT 1", "-f", "lost.sql"]).fails(1, &["lost.sql"]);
    assert_eq!(out, "");
}

#[test]
fn a_script_must_be_text() {
    let folder = Folder::new();
    folder.write("job.sql", b"SELECT '\xff';");
    folder.run(&["sql", "-f", "job.sql"]).fails(1, &["job.sql", "UTF-8"]);
    folder.run(&["sql", "-f", "."]).fails(1, &["cannot read ."]);
}

#[test]
fn a_damaged_file_is_named() {
    let folder = Folder::new();
    let copy = folder.run(&["sql", "-e", "COPY (SELECT * FROM range(1000)) TO 'whole.parquet'"]);
    assert_eq!(copy.status, Some(0), "{copy:?}");
    let whole = fs::read(folder.path("whole.parquet")).unwrap();
    folder.write("cut.parquet", &whole[..whole.len() / 2]);
    folder.write("ragged.csv", "a,b\n1,2\n3,4,5\n");
    folder.write("broken.jsonl", "{\"a\":1}\n{\"a\":");
    for name in ["cut.parquet", "ragged.csv", "broken.jsonl"] {
        folder.run(&["sql", "-e", &format!("SELECT * FROM '{name}'")]).fails(1, &[name]);
    }
}

#[test]
fn an_error_points_at_its_place_and_suggests_a_name() {
    for (sql, excerpt, advice) in [
        (
            "SELECT 1,\n  nme FROM (SELECT 1 AS name)",
            "    nme FROM (SELECT 1 AS name)\n    ^\n",
            "'name'?",
        ),
        ("SELECT lenght('a')", "  SELECT lenght('a')\n         ^\n", "'length'?"),
        ("SELECT cuont(*) FROM range(1)", "         ^\n", "there is no function 'cuont'"),
        ("CREATE TABLE sales (a INT); FROM salse", "  FROM salse\n       ^\n", "'sales'?"),
        ("SELECT (1 + ) * 2", "  SELECT (1 + ) * 2\n              ^\n", "syntax error"),
    ] {
        pelton(&["sql", "-e", sql]).fails(1, &[excerpt, advice]);
    }
}
