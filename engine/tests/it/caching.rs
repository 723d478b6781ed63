//! `CACHE TABLE` and `UNCACHE TABLE`.

use pelton::{GpuMode, Session};

use crate::support::{
    Folder, assert_mentions, device_available, error, on_both_paths, rows, session,
};

fn define(session: &Session, folder: &Folder) -> String {
    let path = folder.copy("t.parquet", "SELECT value AS n, [value] AS list FROM range(10)");
    rows(session, &format!("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{path}'"));
    path
}

#[test]
fn the_first_query_finds_a_cached_table_on_the_device() {
    if !device_available() {
        return;
    }
    let (session, folder) = (session(GpuMode::Strict), Folder::new());
    let path = define(&session, &folder);
    for (statement, misses) in [
        ("CACHE TABLE t", 0),
        ("UNCACHE TABLE t", 1),
        ("CACHE LAZY TABLE t", 1),
        (&format!("CACHE TABLE '{path}'"), 0),
        ("CACHE TABLE small AS SELECT n FROM t WHERE n < 3", 0),
    ] {
        rows(&session, "UNCACHE TABLE t");
        rows(&session, statement);
        let plan = rows(&session, "EXPLAIN ANALYZE VERBOSE SELECT sum(n) FROM t").concat();
        assert!(plan.contains(&format!("cache_misses={misses}")), "after {statement}: {plan}");
    }
}

#[test]
fn caching_changes_no_answer() {
    let check = |session: &Session| {
        let folder = Folder::new();
        define(session, &folder);
        rows(session, "CACHE TABLE t;");
        rows(session, "CACHE TABLE Small SELECT n FROM t WHERE n < 3");
        assert_eq!(rows(session, "SELECT sum(n) FROM small"), ["3"]);
        folder.copy("t.parquet", "SELECT value AS n, [value] AS list FROM range(2, 10)");
        assert_eq!(rows(session, "SELECT sum(n) FROM small"), ["2"]);
        rows(session, "UNCACHE TABLE small");
        assert_eq!(rows(session, "SELECT sum(n) FROM small"), ["2"]);
        rows(session, "CREATE TABLE own AS VALUES (1)");
        rows(session, "CACHE TABLE own");
        assert_eq!(rows(session, "FROM own"), ["1"]);
    };
    on_both_paths(check);
    check(&session(GpuMode::Auto));
}

#[test]
fn mistakes_are_reported() {
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    define(&session, &folder);
    for (sql, cause) in [
        ("CACHE TABLE nowhere", "no table 'nowhere'"),
        ("CACHE LAZY TABLE nowhere", "no table 'nowhere'"),
        ("UNCACHE TABLE nowhere", "no table 'nowhere'"),
        ("CACHE TABLE t AS SELECT 1", "already exists"),
        ("CACHE TABLE u AS SELECT 1 AS n INTO v", "changes nothing"),
        ("CACHE EAGER TABLE t", "EAGER"),
        ("CACHE TABLE t OPTIONS ('storageLevel' = 'DISK_ONLY')", "OPTIONS"),
    ] {
        assert_mentions(&error(&session, sql), &[cause]);
    }
    rows(&session, "UNCACHE TABLE IF EXISTS nowhere");
    rows(&session, &format!("UNCACHE TABLE IF EXISTS '{}'", folder.path("gone.csv")));
}
