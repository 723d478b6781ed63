//! Errors name their cause, and statements past a limit are refused.

use std::fs;

use pelton::{ErrorKind, GpuMode};

use crate::support::{Folder, assert_mentions, error, on_both_paths, rows, run, session};

#[test]
fn bad_sql_says_what_and_where() {
    let session = session(GpuMode::Off);
    rows(&session, "CREATE TABLE sales (price INT)");
    for (sql, parts) in [
        ("SELECT 1 +\n* ) FROM sales", &["syntax error", "Line: 2"][..]),
        ("SELECT 'open", &["syntax error", "Unterminated"]),
        ("SELECT prise FROM sales", &["no column 'prise' at Line: 1, Column: 8", "'price'?"]),
        ("FROM salse", &["no table 'salse'", "Did you mean 'sales'?"]),
        ("SELECT summ(price) FROM sales", &["'summ'"]),
        ("SELECT price, count(*) FROM sales", &["price", "GROUP BY"]),
        ("SELECT price + true FROM sales", &["Int32 + Boolean"]),
        ("SELECT 1; SELECT 2", &["one statement"]),
        (" -- nothing", &["no statement"]),
        ("FROM 'ftp://127.0.0.1/t'", &["ftp://", "not supported"]),
    ] {
        let error = run(&session, sql).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Sql, "{sql}");
        assert_mentions(&error.to_string(), parts);
        assert!(!error.to_string().contains("Error"), "{error}");
    }
}

#[test]
fn a_missing_or_damaged_file_is_named() {
    on_both_paths(|session| {
        let folder = Folder::new();
        let whole = fs::read(folder.copy("t/a.parquet", "FROM range(5000)")).unwrap();
        let mut bad_page = whole.clone();
        bad_page[4..200].fill(0xff);
        folder.write("pages/a.parquet", &whole);
        folder.write("pages/b.parquet", bad_page);
        folder.write("t/b.parquet", &whole[..whole.len() / 2]);
        folder.write("empty.parquet", "");
        folder.write("cut.json", "{\"value\": 1}\n{\"val");
        folder.write("short.csv", "value,b\n1,2\n3\n");
        folder.write("nothing/_SUCCESS", "");
        for (path, parts) in [
            ("gone.csv", &["gone.csv", "does not exist"][..]),
            ("nothing", &["nothing", "no data"]),
            ("t/*.csv", &["t/*.csv", "no data"]),
            ("t", &["t/b.parquet", "truncated"]),
            ("empty.parquet", &["empty.parquet", "truncated"]),
            ("pages", &["pages/b.parquet"]),
            ("cut.json", &["cut.json"]),
            ("short.csv", &["short.csv", "line 3"]),
        ] {
            let sql = format!("SELECT sum(value) FROM '{}'", folder.path(path));
            let error = run(session, &sql).unwrap_err();
            assert_mentions(&error.to_string(), parts);
            assert_eq!(error.kind(), ErrorKind::Input, "{error}");
        }
    });
}

fn nested(open: &str, core: &str, close: &str, levels: usize) -> String {
    format!("{}{core}{}", open.repeat(levels), close.repeat(levels))
}

#[test]
fn statements_at_the_limits_run() {
    let session = session(GpuMode::Off);
    assert_eq!(rows(&session, &format!("SELECT {}", nested("(", "1", ")", 256))), ["1"]);
    assert_eq!(rows(&session, &nested("SELECT * FROM (", "SELECT 1", ")", 256)), ["1"]);
    assert_eq!(rows(&session, &format!("SELECT {}", nested("(SELECT ", "1", ")", 16))), ["1"]);
    assert_eq!(rows(&session, &format!("SELECT 1{} AS n", " + 1".repeat(2000))), ["2001"]);
    let terms: String = (1..2000).map(|n| format!(" OR value = {}", 2 * n)).collect();
    assert_eq!(rows(&session, &format!("SELECT * FROM range(3) WHERE false{terms}")), ["2"]);
    let union = format!("SELECT 1 AS n{}", " UNION ALL SELECT 1".repeat(2000));
    assert_eq!(rows(&session, &union).len(), 2001);
    let sum = format!("SELECT value{} AS n FROM range(2)", " + value".repeat(200));
    assert_eq!(rows(&session, &sum), ["0", "201"]);
}

#[test]
fn statements_past_the_limits_are_refused() {
    let session = session(GpuMode::Off);
    for (sql, limit) in [
        (format!("SELECT {}", nested("(", "1", ")", 257)), "256 levels"),
        (format!("SELECT {}", nested("[", "1", "]", 100_000)), "256 levels"),
        (nested("SELECT * FROM (", "SELECT 1", ")", 257), "256 levels"),
        (format!("SELECT {}", nested("CASE WHEN true THEN ", "1", " END", 1000)), "256 levels"),
        (format!("SELECT {}", nested("(SELECT ", "1", ")", 17)), "16 subqueries"),
        (format!("SELECT {}1", "- ".repeat(1000)), "256 levels"),
        (format!("SELECT 1{}", " + 1".repeat(2001)), "2000 operators"),
        (format!("SELECT 1{}", " + 1".repeat(150_000)), "200000 words"),
        (format!("SELECT 1{}", " UNION SELECT 1".repeat(2001)), "2000 set operations"),
        (format!("FROM t{}", " CROSS JOIN t".repeat(2001)), "2000 joins"),
    ] {
        assert_mentions(&error(&session, &sql), &[limit]);
    }
}
