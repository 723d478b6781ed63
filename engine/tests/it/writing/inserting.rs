//! `INSERT` into a table of files.

use std::fs;

use pelton::GpuMode;

use super::{parts, tree};
use crate::support::{Folder, assert_mentions, error, rows, session};

#[test]
fn a_partitioned_table_is_appended_to_and_overwritten() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let out = folder.path("");
    let columns = "(k INT, n BIGINT NOT NULL, note TEXT DEFAULT 'none')";
    rows(
        &session,
        &format!(
            "CREATE EXTERNAL TABLE t {columns} STORED AS PARQUET PARTITIONED BY (k) LOCATION '{out}'"
        ),
    );
    let after = |statement: &str| {
        rows(&session, statement);
        rows(&session, "SELECT k, n, note FROM t ORDER BY n")
    };
    assert_eq!(
        after("INSERT INTO t (k, n) VALUES (1, 10), (NULL, 20)"),
        ["1 10 none", "NULL 20 none"]
    );
    assert_eq!(after("INSERT INTO t SELECT n + 1, 'more', 2 FROM t WHERE k = 1").len(), 3);
    assert_mentions(&error(&session, "INSERT INTO t (k, n) SELECT 1, NULL"), &["'n'", "NOT NULL"]);
    session.set("write.overwrite_partitions", "true").unwrap();
    assert_eq!(
        after("INSERT OVERWRITE t VALUES (30, 'new', 1)"),
        ["2 11 more", "NULL 20 none", "1 30 new"]
    );
    session.set("write.overwrite_partitions", "false").unwrap();
    assert_eq!(after("INSERT OVERWRITE t SELECT n, note, 5 FROM t WHERE k = 2"), ["5 11 more"]);
    assert_eq!(tree(&out), ["_SUCCESS", "k=5/part-00000.parquet"]);
    assert!(after("INSERT OVERWRITE t SELECT * FROM t WHERE false").is_empty());
    rows(&session, "PREPARE add (BIGINT) AS INSERT INTO t VALUES ($1, 'again', 7)");
    rows(&session, "EXECUTE add (1)");
    assert_eq!(after("EXECUTE add (2)"), ["7 1 again", "7 2 again"]);
}

#[test]
fn new_files_look_like_the_old() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    folder.write("a/Year=2023/old.csv", "n;note\n1;a\n");
    rows(&session, &format!("INSERT INTO '{}' VALUES (2, 'b;c', 2024)", folder.path("a/")));
    let table =
        "CREATE EXTERNAL TABLE t (n INT, note TEXT, year INT) STORED AS CSV PARTITIONED BY (year)";
    rows(&session, &format!("{table} LOCATION '{}'", folder.path("a")));
    rows(&session, "INSERT INTO t VALUES (3, 'd', 2025)");
    let texts: Vec<_> =
        parts(&folder.path("a")).iter().map(|part| fs::read_to_string(part).unwrap()).collect();
    assert_eq!(texts, ["n;note\n2;\"b;c\"\n", "n;note\n3;d\n"]);
    assert_eq!(rows(&session, &format!("SELECT sum(year) FROM '{}'", folder.path("a"))), ["6072"]);

    folder.write("b/.keep", "");
    let options = "OPTIONS ('has_header' 'false', 'delimiter' '|', 'null_value' 'n/a')";
    let table = "CREATE EXTERNAL TABLE sorted (n INT, note TEXT) STORED AS CSV WITH ORDER (n DESC)";
    rows(&session, &format!("{table} LOCATION '{}' {options}", folder.path("b")));
    rows(&session, "INSERT INTO sorted VALUES (1, NULL), (3, 'c'), (2, 'b')");
    assert_eq!(fs::read_to_string(&parts(&folder.path("b"))[0]).unwrap(), "3|c\n2|b\n1|n/a\n");
}

#[test]
fn only_one_plain_folder_takes_rows() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let file = folder.write("a/old.csv", "n\n1\n");
    let table = format!(
        "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{}' OPTIONS ('encoding' 'latin1')",
        folder.path("a")
    );
    rows(&session, &table);
    for (statement, cause) in [
        (format!("INSERT INTO '{file}'"), "folder"),
        (format!("INSERT OVERWRITE '{}'", folder.path("a/*.csv")), "folder"),
        (format!("REPLACE INTO '{}'", folder.path("a")), "REPLACE"),
        ("INSERT INTO t".into(), "'encoding'"),
    ] {
        assert_mentions(&error(&session, &format!("{statement} VALUES (2)")), &[cause]);
    }
    assert_eq!(tree(&folder.path("")), ["a/old.csv"]);
}
