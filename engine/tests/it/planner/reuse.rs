//! An aggregate that a query repeats is computed once, and only then.

use super::Database;

const BEST_GROUP: &str = "WITH totals AS (SELECT k, sum(v) AS total FROM t GROUP BY k) \
    SELECT k, total FROM totals WHERE total = (SELECT max(total) FROM totals)";

fn database() -> Database {
    let database = Database::new();
    database.create("t", "SELECT value % 10 AS k, value AS v FROM range(1000)");
    database
}

fn copies(database: &Database, sql: &str) -> usize {
    database.plan("EXPLAIN", sql).iter().filter(|line| line.contains("ReuseExec")).count()
}

#[test]
fn a_cte_that_is_read_twice_is_scanned_once() {
    let database = database();
    let scans_run = || {
        let plan = database.plan("EXPLAIN ANALYZE VERBOSE", BEST_GROUP);
        let scans = plan.iter().filter(|line| line.contains("DataSourceExec"));
        scans.filter(|line| line.contains("output_rows=1.00 K")).count()
    };
    assert_eq!((database.rows(BEST_GROUP), scans_run()), (vec!["9 50400".into()], 1));
    database.set("planner.reuse_subplans", "false");
    assert_eq!((database.rows(BEST_GROUP), scans_run()), (vec!["9 50400".into()], 2));
}

#[test]
fn what_is_asked_of_one_copy_does_not_reach_the_others() {
    let database = database();
    let totals = "WITH s AS (SELECT k, max(v) AS top FROM t GROUP BY k)";
    for (query, answer) in [
        ("SELECT count(*), sum(a.top - b.top) FROM s a JOIN s b ON a.k = b.k + 7", "3 21"),
        (
            "SELECT count(*), sum(top) FROM \
             ((SELECT * FROM s ORDER BY top DESC LIMIT 1) UNION ALL SELECT * FROM s)",
            "11 10944",
        ),
        ("SELECT count(*), max(b.top + a.top * 0) FROM (SELECT * FROM s LIMIT 2) a, s b", "20 999"),
    ] {
        let sql = format!("{totals} {query}");
        assert_eq!((copies(&database, &sql), database.rows(&sql)), (2, vec![answer.into()]));
    }
}

#[test]
fn subplans_that_only_look_alike_are_not_shared() {
    let database = database();
    let ranges = "SELECT sum(value) FROM range(3) UNION ALL SELECT sum(value) FROM range(5)";
    assert_eq!(database.rows(ranges), ["10", "3"]);
    let random = "WITH r AS (SELECT sum(v * random()) AS x FROM t) SELECT * FROM r a, r b";
    assert_eq!(copies(&database, random), 0);
}

#[test]
fn a_memory_limit_does_not_end_the_sharing() {
    let database = database();
    database.set("memory", "64M");
    assert_eq!(copies(&database, BEST_GROUP), 2);
}

#[test]
fn a_failure_of_the_shared_subplan_is_reported() {
    let sql = BEST_GROUP.replace("sum(v)", "sum(v / (v - 500))");
    let error = database().try_rows(&sql).unwrap_err().to_string();
    assert!(error.to_lowercase().contains("zero"), "{error}");
}
