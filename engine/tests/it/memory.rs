//! Answers under a tiny `memory` budget, against those with a large one.

use pelton::{ErrorKind, GpuMode, Session};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::{Folder, assert_mentions, device_available, error, rows, run, session};

/// Tables `a` and `b`, whose keys are skewed and sometimes null.
struct Tables(Folder);

impl Tables {
    fn new(seed: u64) -> Self {
        let (dice, folder) = (&mut StdRng::seed_from_u64(seed), Folder::new());
        for (name, count, hot) in [("a", 6000, 4), ("b", 4000, 500)] {
            let (step, start) = (dice.random_range(1000..9000), dice.random_range(0..1000));
            let rows = format!(
                "SELECT value AS n, k, 'the key is ' || k AS s, value % 13 AS v, \
                        [value, k] AS list, {{'text': 'a longer string ' || value}} AS record \
                 FROM (SELECT value, CASE WHEN value % {hot} = 1 THEN 7 WHEN value % 31 > 0 \
                              THEN (value * {step} + {start}) % 5003 END AS k FROM range({count}))"
            );
            folder.copy(&format!("{name}.parquet"), &rows);
        }
        Self(folder)
    }

    fn session(&self, threads: usize, mode: GpuMode) -> Session {
        let session = Session::builder().master(&format!("local[{threads}]")).gpu(mode);
        let session = session.set("datafusion.execution.batch_size", "100").build().unwrap();
        for name in ["a", "b"] {
            let path = self.0.path(&format!("{name}.parquet"));
            rows(
                &session,
                &format!("CREATE EXTERNAL TABLE {name} STORED AS PARQUET LOCATION '{path}'"),
            );
        }
        session
    }
}

fn answer(session: &Session, sql: &str) -> Vec<String> {
    let mut rows = rows(session, sql);
    if !sql.rsplit(')').next().unwrap().contains("ORDER BY") {
        rows.sort();
    }
    rows
}

#[track_caller]
fn assert_spills(session: &Session, operator: &str, sql: &str) {
    let plan = rows(session, &format!("EXPLAIN ANALYZE VERBOSE {sql}")).join("\n");
    let spilled = |line: &str| line.contains("spill_count=") && !line.contains("spill_count=0");
    assert!(plan.lines().any(|line| line.contains(operator) && spilled(line)), "{sql}\n{plan}");
}

/// Each query must spill in the operator that is named before it.
fn check(queries: &[(&str, &str)]) {
    for (seed, threads) in [(1, 1), (2, 4)] {
        let tables = Tables::new(seed);
        let [free, tight] = [(); 2].map(|()| tables.session(threads, GpuMode::Off));
        tight.set("memory", "64K").unwrap();
        tight.set("planner.distinct_as_groups", "true").unwrap();
        for (operator, sql) in queries {
            let expected = answer(&free, sql);
            assert!(!expected.is_empty() && answer(&tight, sql) == expected, "{threads}: {sql}");
            assert_spills(&tight, operator, sql);
        }
    }
}

#[test]
fn sorts_spill() {
    check(&[
        ("SortExec", "SELECT * FROM a ORDER BY s DESC, n"),
        ("SortExec", "SELECT n, s FROM a ORDER BY k NULLS FIRST, n LIMIT 4000 OFFSET 7"),
        (
            "SortExec",
            "SELECT n, sum(v) OVER (PARTITION BY k), count(*) OVER (PARTITION BY v) FROM a",
        ),
        (
            "SortExec",
            "SELECT n, max(s) OVER (PARTITION BY n / 200), rank() OVER (ORDER BY s) FROM a",
        ),
    ]);
}

#[test]
fn aggregates_spill() {
    check(&[
        ("AggregateExec", "SELECT s, count(*), sum(n), avg(v), min(record.text) FROM a GROUP BY s"),
        ("AggregateExec", "SELECT k, count(DISTINCT v), median(n), max(s) FROM a GROUP BY k"),
        ("AggregateExec", "SELECT k, array_agg(n ORDER BY n) FROM a GROUP BY k"),
        ("AggregateExec", "SELECT s, v, sum(n) FROM a GROUP BY ROLLUP (s, v)"),
        ("AggregateExec", "SELECT list FROM a UNION SELECT list FROM b"),
        ("AggregateExec", "SELECT count(DISTINCT s) FROM a"),
    ]);
}

#[test]
fn the_distinct_values_of_a_few_groups_spill() {
    let calls = "count(DISTINCT s), count(*), avg(DISTINCT n), min(s), median(v), max(list), \
                 sum(DISTINCT k * 0.5) FILTER (WHERE v > 3), count(k) FILTER (WHERE v = 2), \
                 count(DISTINCT CASE WHEN v = 0 THEN -0e0 ELSE v - 1e0 END)";
    check(&[
        ("AggregateExec", &format!("SELECT {calls} FROM a")),
        ("AggregateExec", &format!("SELECT k % 2, {calls} FROM a GROUP BY 1")),
        (
            "AggregateExec",
            "SELECT c, sum(d) FROM (SELECT count(*) AS c, count(DISTINCT s) AS d FROM a GROUP BY v) \
             WHERE d > (SELECT count(DISTINCT v) + count(DISTINCT v % 2) FROM b) GROUP BY c",
        ),
    ]);
    let tables = Tables::new(6);
    let session = tables.session(2, GpuMode::Off);
    session.set("planner.distinct_as_groups", "true").unwrap();
    let no_rows = rows(&session, &format!("SELECT {calls} FROM a WHERE v * n < 0"));
    assert_eq!(no_rows, ["0 0 NULL NULL NULL NULL NULL 0 0"]);
}

#[test]
fn joins_spill() {
    let hash = "HashJoinExec";
    check(&[
        (hash, "SELECT * FROM a FULL JOIN b ON a.s = b.s AND a.v < b.v"),
        (hash, "SELECT a.n, b.n FROM a LEFT JOIN b ON a.k + 1 = b.k + 1 AND a.v = b.v"),
        (
            hash,
            "SELECT a.v, count(*), max(c.s) FROM a JOIN b USING (k) JOIN a c ON c.n = b.n GROUP BY 1",
        ),
        (hash, "SELECT n FROM a WHERE k NOT IN (SELECT k FROM b WHERE k > 99)"),
        (hash, "SELECT n FROM a WHERE v = 1 OR EXISTS (SELECT 1 FROM b WHERE b.s = a.s)"),
        (hash, "SELECT s, v FROM a EXCEPT SELECT s, v FROM b"),
        (hash, "SELECT a.s FROM b JOIN a ON a.n = b.n ORDER BY a.k, a.n"),
        (
            "NestedLoopJoinExec",
            "SELECT a.n, b.s FROM a FULL JOIN b ON a.n - b.n > 5990 AND a.s <> b.s",
        ),
        (
            "CrossJoinExec",
            "SELECT count(*), max(x) FROM (SELECT n AS x FROM a WHERE v < 3), (SELECT n FROM b WHERE v < 4)",
        ),
    ]);
}

#[test]
fn a_table_that_is_computed_once_spills() {
    check(&[(
        "SharedTableExec",
        "WITH drawn AS (SELECT *, random() AS r FROM a) \
         SELECT n, s FROM drawn WHERE r < 0.5 UNION ALL SELECT n, s FROM drawn WHERE r >= 0.5",
    )]);
}

#[test]
fn an_aggregate_that_is_read_twice_spills() {
    check(&[(
        "ReuseExec",
        "WITH g AS (SELECT n, max(s) AS s FROM a GROUP BY n) FROM g x JOIN g y ON x.s = y.s AND x.n < y.n",
    )]);
}

#[test]
fn a_budget_changes_no_plan() {
    let tables = Tables::new(7);
    let session = tables.session(2, GpuMode::Off);
    let sql = "EXPLAIN WITH g AS (SELECT k, count(DISTINCT s) AS c, count(DISTINCT v) AS d FROM a GROUP BY k) \
               FROM g x JOIN g y ON x.c = y.d ORDER BY 1 LIMIT 100000";
    let plan = rows(&session, sql);
    session.set("memory", "64K").unwrap();
    assert_eq!(rows(&session, sql), plan);
}

fn with_budget(threads: usize, budget: &str) -> Session {
    let builder = Session::builder().master(&format!("local[{threads}]")).gpu(GpuMode::Off);
    builder.set("memory", budget).build().unwrap()
}

#[test]
fn distinct_values_that_do_not_fit_become_groups() {
    let sql = "SELECT count(DISTINCT repeat('x', 400) || value), count(DISTINCT value % 9) FROM range(100000)";
    let session = with_budget(2, "8M");
    assert_eq!(rows(&session, sql), ["100000 9"]);
    assert_spills(&session, "AggregateExec", sql);
}

#[test]
fn a_few_large_groups_spill() {
    let sql = "SELECT count(*), sum(cardinality(list)) FROM \
               (SELECT array_agg(repeat('x', 400) || value) AS list FROM range(150000) GROUP BY value % 500)";
    for threads in [1, 2] {
        assert_eq!(rows(&with_budget(threads, "32M"), sql), ["500 150000"]);
    }
}

#[test]
fn wide_rows_come_in_small_batches_and_are_written_once() {
    let (folder, session) = (Folder::new(), with_budget(2, "16M"));
    let wide = "SELECT value AS n, repeat('x', 20000) || value AS text FROM range(2000)";
    let file = folder.copy("wide.parquet", wide);
    for table in [format!("({wide})"), format!("'{file}'")] {
        let batches = run(&session, &format!("FROM {table} WHERE n % 7 < 6 ORDER BY n")).unwrap();
        assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 1715);
        assert!(batches.iter().all(|batch| batch.num_rows() * 20000 < 4 << 20), "{table}");
    }
    let copy = folder.path("copy/");
    rows(&session, &format!("COPY (FROM '{file}') TO '{copy}' OPTIONS ('mode' 'append')"));
    assert_eq!(rows(&session, &format!("SELECT count(*), sum(n) FROM '{copy}'")), ["2000 1999000"]);
}

#[test]
fn a_running_window_frees_the_strings_that_it_has_passed() {
    let sql = "SELECT max(r), count(DISTINCT length(s || p || q)) FROM (SELECT s, row_number() OVER w AS r, \
               lag(s) OVER w AS p, lead(s) OVER w AS q FROM (SELECT value, CAST(lpad(value::VARCHAR, 400, 'x') AS VARCHAR) AS s \
               FROM range(150000)) WINDOW w AS (ORDER BY value))";
    assert_eq!(rows(&with_budget(1, "32M"), sql), ["150000 1"]);
}

#[test]
fn a_recursive_query_spills_in_each_round() {
    let tables = Tables::new(3);
    let sql = "WITH RECURSIVE walk AS (SELECT n, 0 AS depth FROM a UNION ALL \
               SELECT b.k, depth + 1 FROM walk JOIN b ON b.n = walk.n WHERE depth < 3) FROM walk";
    let session = tables.session(2, GpuMode::Off);
    let expected = answer(&session, sql);
    session.set("memory", "64K").unwrap();
    assert!(answer(&session, sql) == expected);
    assert_needs_scratch(&session, sql);
}

/// For plans that do not show all of their metrics.
#[track_caller]
fn assert_needs_scratch(session: &Session, sql: &str) {
    let folder = Folder::new();
    session.set("scratch", &folder.path("")).unwrap();
    drop(folder);
    let error = run(session, sql).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Execution);
    assert_mentions(&error.to_string(), &["cannot use scratch files in", "'scratch'"]);
}

#[test]
fn queries_at_the_same_time_share_the_budget() {
    let tables = Tables::new(4);
    let session = tables.session(3, GpuMode::Off);
    let sql = "SELECT a.s, count(*) AS c FROM a JOIN b USING (n) GROUP BY 1 ORDER BY c, 1";
    let expected = rows(&session, sql);
    session.set("memory", "256K").unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!(rows(&session, sql) == expected));
        }
    });
}

#[test]
fn what_the_gpu_leaves_to_the_cpu_spills() {
    if !device_available() {
        return;
    }
    let tables = Tables::new(5);
    let whole = "SELECT count(*), sum(a.v) FROM a JOIN b USING (k)";
    // A join with a key that only the CPU computes is an input of the aggregate.
    let input = "SELECT count(*), sum(a.v) FROM a JOIN b ON a.n = b.n AND a.list <> b.list";
    for (sql, device_errors) in [(whole, "1"), (input, "0")] {
        let session = tables.session(2, GpuMode::Force);
        session.set("memory", "64K").unwrap();
        session.set("gpu.inject_device_errors", device_errors).unwrap();
        assert_mentions(&rows(&session, &format!("EXPLAIN {sql}")).join("\n"), &["GpuExec"]);
        assert_eq!(rows(&session, sql), rows(&tables.session(2, GpuMode::Off), sql));
        assert_spills(&session, "HashJoinExec", sql);
    }
}

#[test]
fn what_cannot_spill_fails_and_frees_its_memory() {
    let session = session(GpuMode::Off);
    session.set("memory", "8M").unwrap();
    for sql in [
        "SELECT array_agg(value) FROM range(6000000)",
        "SELECT array_agg(CAST(repeat('x', 400) || value AS VARCHAR)) FROM range(100000)",
        "SELECT max(total) FROM (SELECT sum(value) OVER () AS total FROM range(6000000))",
        "SELECT max(next) FROM (SELECT lead(value, 5000000) OVER (ORDER BY value) AS next FROM range(6000000))",
    ] {
        assert_mentions(&error(&session, sql), &["out of memory", "8.0 MiB", "'memory'"]);
    }
    assert_eq!(rows(&session, "SELECT cardinality(array_agg(value)) FROM range(99)"), ["99"]);
}
