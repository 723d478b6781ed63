//! Pelton's own catalog.

use std::fs;
use std::path::Path;

use pelton::{Wait, WriteMode};

use super::session_in;
use crate::support::{Folder, assert_mentions, error, lines, rows, run};

#[test]
fn reading_makes_no_catalog() {
    let folder = Folder::new();
    let session = session_in(&folder);
    assert_eq!(rows(&session, "SHOW DATABASES"), ["default"]);
    rows(&session, "CREATE TABLE t AS SELECT 1");
    assert_mentions(&error(&session, "FROM other"), &["there is no table"]);
    assert!(!Path::new(&folder.path("warehouse")).exists());
}

#[test]
fn a_catalog_outlasts_its_session_and_can_be_moved() {
    let (folder, elsewhere) = (Folder::new(), Folder::new());
    let first = session_in(&folder);
    for sql in [
        "CREATE DATABASE d",
        "SET dialect = spark",
        "CREATE TABLE d.t USING delta AS SELECT 7 AS n",
        "USE d",
        "CREATE VIEW v AS SELECT n / 2 AS half, \"a\" AS a FROM t;",
    ] {
        rows(&first, sql);
    }
    fs::rename(folder.path("warehouse"), elsewhere.path("warehouse")).unwrap();
    let second = session_in(&elsewhere);
    assert_eq!(rows(&second, "FROM d.v"), ["3.5 a"]);
    rows(&second, "DROP DATABASE d CASCADE");
    assert_eq!(fs::read_dir(elsewhere.path("warehouse")).unwrap().count(), 1);
}

/// The file was made by the first release that had a catalog, and must never be made again.
#[test]
fn version_1_opens() {
    let folder = Folder::new();
    let file = folder.write("warehouse/catalog.sqlite", include_bytes!("catalog-1.sqlite"));
    let session = session_in(&folder);
    assert_eq!(rows(&session, "SHOW DATABASES"), ["default", "shop"]);
    let definition = rows(&session, "SHOW CREATE TABLE shop.sales").concat();
    assert_mentions(
        &definition,
        &[
            "id bigint NOT NULL COMMENT 'key'",
            "USING csv",
            "'sep' = ';'",
            "PARTITIONED BY (day)",
            "'owner' = 'me'",
        ],
    );
    let location = fs::read(&file).unwrap().windows(14).find_map(|own| {
        str::from_utf8(own).ok().filter(|own| own.starts_with("sales-")).map(str::to_owned)
    });
    folder.write(
        &format!("warehouse/shop.db/{}/day=2024-01-01/a.csv", location.unwrap()),
        "id;price\n1;2.5\n",
    );
    assert_eq!(rows(&session, "FROM shop.totals"), ["2024-01-01 2.50"]);

    let mut newer = fs::read(&file).unwrap();
    // SQLite keeps the user's version there.
    newer[63] = 2;
    fs::write(&file, newer).unwrap();
    assert_mentions(&error(&session, "FROM shop.totals"), &["version 2", "up to 1"]);
}

#[test]
fn of_sessions_that_make_one_table_at_once_only_one_does() {
    let folder = Folder::new();
    let outcomes = std::thread::scope(|scope| {
        let make = |n: usize| {
            let session = session_in(&folder);
            scope.spawn(move || {
                run(&session, &format!("CREATE TABLE t USING parquet AS SELECT {n} AS n"))
                    .map(|_| n)
            })
        };
        Vec::from_iter(Vec::from_iter((0..4).map(make)).into_iter().map(|own| own.join().unwrap()))
    });
    let (won, lost): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(Result::is_ok);
    lost.into_iter()
        .for_each(|own| assert_mentions(&own.unwrap_err().to_string(), &["already exists"]));
    assert_eq!(
        rows(&session_in(&folder), "FROM t"),
        Vec::from_iter(won.into_iter().map(|n| n.unwrap().to_string()))
    );
    assert_eq!(fs::read_dir(folder.path("warehouse/default.db")).unwrap().count(), 1);
}

#[test]
fn frames_are_saved_as_tables_and_follow_them() {
    let folder = Folder::new();
    let session = session_in(&folder);
    let frame = session.sql("SELECT value AS n, value % 2 AS k FROM range(4)").wait().unwrap();
    for format in ["delta", "parquet"] {
        let writer = || frame.write().format(format).partition_by(&["k"]);
        assert_eq!(writer().save_as_table(format).wait().unwrap(), 4);
        assert_mentions(
            &writer().save_as_table(format).wait().unwrap_err().to_string(),
            &["already exists"],
        );
        let total = session.table(format).wait().unwrap().aggregate(&[], &["sum(n)"]).unwrap();
        frame
            .select(&["k", "n"])
            .unwrap()
            .write()
            .mode(WriteMode::Append)
            .save_as_table(format)
            .wait()
            .unwrap();
        assert_eq!(lines(&total.clone().collect().wait().unwrap()), ["12"]);
        frame
            .filter("n = 1")
            .unwrap()
            .write()
            .mode(WriteMode::OverwritePartitions)
            .save_as_table(format)
            .wait()
            .unwrap();
        assert_eq!(lines(&total.collect().wait().unwrap()), ["5"]);
    }
    frame.write().format("delta").save(folder.path("by_path")).wait().unwrap();
    session.register_path("named", folder.path("by_path")).wait().unwrap();
    assert_eq!(rows(&session, "DELETE FROM named WHERE k = 0"), ["2"]);
    assert_eq!(
        lines(
            &session
                .read(folder.path("by_path"))
                .wait()
                .unwrap()
                .sort(&["n"])
                .unwrap()
                .collect()
                .wait()
                .unwrap()
        ),
        ["1 1", "3 1"]
    );
}
