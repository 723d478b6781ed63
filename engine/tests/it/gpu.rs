//! What goes to the device, what stays there, and what `EXPLAIN` says of it. That its answers equal
//! the CPU's is for `differential`.

use std::path::Path;

use pelton::{ErrorKind, GpuMode, Session, Wait};
use tempfile::TempDir;

use crate::support::{device_available, error, rows, run, session};

const TOTALS: &str = "SELECT k, sum(n) FROM t WHERE n >= 10 GROUP BY k ORDER BY k";

/// Writes the numbers below `count`, each with its remainder by three.
fn write(path: &Path, count: usize) {
    let query = format!("SELECT value AS n, value % 3 AS k, 'v' || value AS s FROM range({count})");
    rows(&session(GpuMode::Off), &format!("COPY ({query}) TO '{}'", path.display()));
}

/// A session whose table `t` is a folder with one such file.
fn with_table(mode: GpuMode, count: usize) -> Option<(Session, TempDir)> {
    if !device_available() {
        return None;
    }
    let (session, folder) = (session(mode), TempDir::new().unwrap());
    write(&folder.path().join("a.parquet"), count);
    session.register_path("t", folder.path()).wait().unwrap();
    Some((session, folder))
}

fn plan(session: &Session, statement: &str) -> String {
    rows(session, statement).join("\n")
}

/// A metric of the query's only `GpuExec`, as it is printed.
fn metric(analyzed: &str, name: &str) -> String {
    let line =
        analyzed.lines().find(|line| line.contains("GpuExec")).expect("nothing ran on the GPU");
    let (_, rest) =
        line.split_once(&format!("{name}=")).unwrap_or_else(|| panic!("{name}: {line}"));
    rest.split([',', ']']).next().unwrap().to_owned()
}

#[test]
fn columns_are_cached_whatever_the_filter_and_kernels_whatever_the_literals() {
    let Some((session, _folder)) = with_table(GpuMode::Strict, 100) else { return };
    let first = plan(&session, &format!("EXPLAIN ANALYZE VERBOSE {}", TOTALS.replace("10", "90")));
    let counts = ["cache_hits", "cache_misses", "bytes_uploaded", "rows_scanned", "output_rows"];
    assert_eq!(counts.map(|name| metric(&first, name)), ["0", "2", "200", "100", "3"]);
    assert_ne!(metric(&first, "kernel_time"), "0ns");

    let second = plan(&session, &format!("EXPLAIN ANALYZE VERBOSE {TOTALS}"));
    assert_eq!(counts.map(|name| metric(&second, name)), ["2", "0", "0", "100", "3"]);
    assert!(["0ns", "1ns"].contains(&&*metric(&second, "compile_time")), "{second}");
    assert_eq!(rows(&session, TOTALS), ["0 1665", "1 1605", "2 1635"]);
}

#[test]
fn a_changed_added_or_removed_file_is_seen() {
    let Some((session, folder)) = with_table(GpuMode::Strict, 100) else { return };
    let total = || rows(&session, "SELECT sum(n) FROM t WHERE k < 3");
    assert_eq!(total(), ["4950"]);
    std::fs::remove_file(folder.path().join("a.parquet")).unwrap();
    write(&folder.path().join("a.parquet"), 101);
    assert_eq!(total(), ["5050"]);
    write(&folder.path().join("b.parquet"), 4);
    assert_eq!(total(), ["5056"]);
    std::fs::remove_file(folder.path().join("a.parquet")).unwrap();
    assert_eq!(total(), ["6"]);
}

#[test]
fn text_files_are_cached_too() {
    let Some((session, folder)) = with_table(GpuMode::Strict, 1) else { return };
    for name in ["t.csv", "t.json"] {
        let path = folder.path().join(name);
        write(&path, 100);
        let query = format!("SELECT max(n * 2), min(s) FROM '{}' WHERE k = 1", path.display());
        assert_eq!(rows(&session, &query), ["194 v1"]);
        let analyzed = plan(&session, &format!("EXPLAIN ANALYZE VERBOSE {query}"));
        assert_eq!(metric(&analyzed, "cache_hits"), "3", "{name}");
    }
}

#[test]
fn what_stays_on_the_cpu_has_a_reason() {
    let Some((session, _folder)) = with_table(GpuMode::Force, 100) else { return };
    let query =
        "SELECT count(*) FROM (SELECT max(s) AS top FROM t GROUP BY k) WHERE md5(top) < '8'";
    let explained = plan(&session, &format!("EXPLAIN {query}"));
    let markers = ["GpuExec", "GpuInput", "OnCpu: the GPU has no function md5(Utf8View)"];
    let found = explained.lines().filter_map(|line| markers.iter().position(|m| line.contains(m)));
    assert_eq!(Vec::from_iter(found), [0, 1, 2, 0], "{explained}");

    let answer = rows(&session, query);
    session.set("gpu.mode", "off").unwrap();
    assert_eq!(rows(&session, query), answer);
    session.set("gpu.mode", "strict").unwrap();
    let refusal = error(&session, query);
    assert!(refusal.contains("FilterExec") && refusal.contains("md5"), "{refusal}");
}

#[test]
fn strict_lets_only_a_last_sort_without_a_limit_stay() {
    let Some((session, _folder)) = with_table(GpuMode::Strict, 3) else { return };
    assert_eq!(rows(&session, "SELECT s FROM t ORDER BY to_hex(n) DESC"), ["v2", "v1", "v0"]);
    assert!(error(&session, "SELECT s FROM t ORDER BY to_hex(n) LIMIT 2").contains("to_hex"));
    assert!(error(&session, "SELECT bit_xor(n) OVER (ORDER BY n) FROM t").contains("Window"));
}

#[test]
fn auto_keeps_a_small_query_on_the_cpu() {
    let Some((session, _folder)) = with_table(GpuMode::Auto, 100) else { return };
    let explained = plan(&session, &format!("EXPLAIN {TOTALS}"));
    assert!(explained.contains("too few rows") && !explained.contains("GpuExec"), "{explained}");
}

#[test]
fn a_device_error_falls_back_or_is_reported() {
    let Some((session, _folder)) = with_table(GpuMode::Force, 100) else { return };
    session.set("gpu.inject_device_errors", "1").unwrap();
    // The window's rows have been read by the time that the device fails.
    let query =
        "SELECT sum(r) FROM (SELECT bit_xor(n) OVER (PARTITION BY n) + 1 AS r FROM t) WHERE r > 98";
    assert_eq!(rows(&session, query), ["199"]);
    assert_eq!(
        metric(&plan(&session, &format!("EXPLAIN ANALYZE VERBOSE {query}")), "fell_back_to_cpu"),
        "1"
    );
    session.set("gpu.mode", "strict").unwrap();
    assert_eq!(run(&session, TOTALS).unwrap_err().kind(), ErrorKind::Device);
}

#[test]
fn operators_on_the_cpu_get_the_partitions_and_order_that_they_need() {
    let Some((session, _folder)) = with_table(GpuMode::Force, 30_000) else { return };
    let firsts = "SELECT n, bit_xor(n) OVER (PARTITION BY n % 1000 ORDER BY total DESC) AS so_far
                  FROM (SELECT n, sum(k + n) AS total FROM t GROUP BY n)";
    let query = format!("SELECT count(*), min(n) FROM ({firsts}) WHERE so_far = n AND n >= 28000");
    assert_eq!(rows(&session, &query), ["1000 29000"]);
}

#[test]
fn a_sort_below_a_join_still_orders_the_result() {
    let Some((_, folder)) = with_table(GpuMode::Strict, 5000) else { return };
    let query = "SELECT b.s FROM t a JOIN t b ON a.k = b.k WHERE a.n < 6 ORDER BY b.n DESC";
    let [expected, found] = [GpuMode::Off, GpuMode::Strict].map(|mode| {
        let session = Session::builder().master("local[1]").gpu(mode).build().unwrap();
        session.register_path("t", folder.path()).wait().unwrap();
        rows(&session, query)
    });
    assert_eq!(
        (found.len(), &found[..3]),
        (10_000, &["v4999", "v4999", "v4998"].map(String::from)[..])
    );
    assert_eq!(found, expected);
}

#[test]
fn source_is_written_out_without_the_text_of_the_query() {
    let Some((session, _folder)) = with_table(GpuMode::Strict, 100) else { return };
    let dump = TempDir::new().unwrap();
    session.set("gpu.dump_source", dump.path().to_str().unwrap()).unwrap();
    let query = "SELECT sum(n + 424242) AS secret FROM t WHERE s NOT LIKE '%\"); secret(%'";
    assert_eq!(rows(&session, query), ["42429150"]);
    let files = std::fs::read_dir(dump.path()).unwrap();
    let source: String =
        files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    assert!(source.contains("KERNEL accumulate"));
    assert!(!source.contains("secret") && !source.contains("424242"));
}

#[test]
fn concurrent_queries_share_a_budget_smaller_than_their_table() {
    let Some((session, _folder)) = with_table(GpuMode::Strict, 200_000) else { return };
    session.set("gpu.memory", "2M").unwrap();
    let query =
        "SELECT count(*), sum(c) FROM (SELECT count(*) AS c FROM t GROUP BY substr(s, 1, 6))";
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_eq!(rows(&session, query), ["100000 200000"]));
        }
    });
}

#[test]
fn a_join_that_multiplies_rows_comes_in_pieces() {
    let Some((session, _folder)) = with_table(GpuMode::Strict, 3000) else { return };
    session.set("gpu.memory", "1M").unwrap();
    let batches = run(&session, "SELECT a.n, b.n AS m FROM t a JOIN t b USING (k)").unwrap();
    assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 3_000_000);
}

#[test]
fn a_sort_that_does_not_fit_is_cut_into_ranges() {
    let Some((session, folder)) = with_table(GpuMode::Strict, 100_000) else { return };
    session.set("gpu.memory", "2M").unwrap();
    let cpu = crate::support::session(GpuMode::Off);
    cpu.register_path("t", folder.path()).wait().unwrap();
    // An offset makes it no last sort, which the CPU would take. The second has keys of many rows.
    for query in [
        "SELECT n, s FROM t ORDER BY nullif(k, 1) DESC NULLS LAST, s OFFSET 1",
        "SELECT k FROM t ORDER BY k OFFSET 1",
    ] {
        assert!(rows(&session, query) == rows(&cpu, query), "{query}");
    }
}

#[test]
fn a_last_sort_of_rows_that_another_run_could_change_is_left_to_the_cpu() {
    let Some((session, _folder)) = with_table(GpuMode::Strict, 100_000) else { return };
    session.set("gpu.memory", "2M").unwrap();
    let query = "SELECT n FROM t GROUP BY n ORDER BY sum(n::DOUBLE + k) DESC, n";
    let mut expected = Vec::from_iter(0..100_000);
    expected.sort_by_key(|n| (-(n + n % 3), *n));
    assert!(rows(&session, query).into_iter().eq(expected.iter().map(i32::to_string)));
    assert!(error(&session, &format!("{query} OFFSET 1")).contains("out of GPU memory"));
}

#[test]
fn a_window_that_does_not_fit_is_taken_by_partitions() {
    let Some((session, _folder)) = with_table(GpuMode::Strict, 100_000) else { return };
    session.set("gpu.memory", "2M").unwrap();
    let steps = "SELECT n - lag(n) OVER (PARTITION BY n % 500 ORDER BY n) AS step FROM t";
    let query = format!("SELECT count(*), count(step), min(step), max(step) FROM ({steps})");
    assert_eq!(rows(&session, &query), ["100000 99500 500 500"]);
}

#[test]
fn the_first_rows_of_each_group_are_found_with_no_sort_of_all() {
    let Some((session, _folder)) = with_table(GpuMode::Strict, 300_000) else { return };
    let dump = TempDir::new().unwrap();
    session.set("gpu.dump_source", dump.path().to_str().unwrap()).unwrap();
    let sorts_many = |test: &str| {
        let ranked = "SELECT n, row_number() OVER (PARTITION BY k ORDER BY n DESC) AS place FROM t";
        let found = rows(&session, &format!("SELECT sum(n) FROM ({ranked}) WHERE {test}"));
        assert_eq!(found, ["899994"]);
        let mut files = std::fs::read_dir(dump.path()).unwrap();
        files.any(|file| {
            std::fs::read_to_string(file.unwrap().path()).unwrap().contains("place_entries")
        })
    };
    assert!(!sorts_many("place = 1"));
    assert!(sorts_many("place % 1000000 = 1"));
}

#[test]
fn a_join_that_a_query_repeats_is_computed_once() {
    let Some((session, _folder)) = with_table(GpuMode::Strict, 100) else { return };
    for (kind, other) in [
        ("", "max(x) FROM j"),
        ("", "max(y) + 1 FROM j"),
        ("MATERIALIZED", "max(y) + 1 FROM j WHERE x > 5"),
    ] {
        let query = format!(
            "WITH j AS {kind} (SELECT a.n AS x, b.n AS y FROM t a JOIN t b ON a.n = b.n + 1)
             SELECT sum(x) FROM j UNION ALL SELECT {other} ORDER BY 1"
        );
        assert_eq!(rows(&session, &query), ["99", "4950"]);
        assert_eq!(
            metric(&plan(&session, &format!("EXPLAIN ANALYZE VERBOSE {query}")), "rows_scanned"),
            "200",
            "{query}"
        );
    }
}

#[test]
fn a_pattern_that_the_device_cannot_match_stays_on_the_cpu_with_its_reason() {
    let Some((session, _folder)) = with_table(GpuMode::Strict, 100) else { return };
    for (pattern, reason) in
        [(r"'\bv1'", "word boundary"), ("'(1.{30})+2'", "too large"), ("s", "literal")]
    {
        let query = format!("SELECT max(regexp_replace(s, {pattern}, '$1')) FROM t");
        assert!(error(&session, &query).contains(reason), "{query}");
    }
}

#[test]
fn a_write_starts_again_on_the_cpu_if_the_device_gives_up_late() {
    let Some((session, folder)) = with_table(GpuMode::Force, 40_000) else { return };
    session.set("gpu.segment_rows", "10000").unwrap();
    // The rows before the last take more memory than is held back. The device spells no year past 9999.
    let day = "CASE WHEN n < 39999 THEN DATE '2020-01-01' ELSE DATE '+10000-01-01' END";
    let output = folder.path().join("_out.parquet");
    let query = format!("SELECT rpad({day}::VARCHAR || s, 10000) AS s FROM t");
    assert_eq!(rows(&session, &format!("COPY ({query}) TO '{}'", output.display())), ["40000"]);
    session.set("gpu.mode", "off").unwrap();
    let written =
        format!("SELECT count(DISTINCT trim(s)), min(trim(s)) FROM '{}'", output.display());
    assert_eq!(rows(&session, &written), ["40000 +10000-01-01v39999"]);
}

#[test]
fn other_values_and_other_luck_need_no_other_kernels() {
    let Some((session, _folder)) = with_table(GpuMode::Strict, 200_000) else { return };
    let dump = TempDir::new().unwrap();
    session.set("gpu.dump_source", dump.path().to_str().unwrap()).unwrap();
    let programs = || std::fs::read_dir(dump.path()).unwrap().count();
    let joined = |most| {
        let few = format!("SELECT n % 100000 AS key FROM t WHERE n % 200 = 0 AND n < {most}");
        rows(&session, &format!("SELECT count(*) FROM ({few}) JOIN t ON key = n"))
    };
    let shifted = |by| rows(&session, &format!("SELECT max(n * 100000 + {by}) FROM t"));
    assert_eq!((joined(100_000), shifted(1_i64)), (vec!["500".into()], vec!["19999900001".into()]));
    let before = programs();
    assert_eq!(
        (joined(110_000), shifted(1 << 32)),
        (vec!["550".into()], vec!["24294867296".into()])
    );
    assert_eq!(programs(), before);
}

#[test]
fn launches_grow_with_the_pairs_that_a_join_tries() {
    let Some((session, _folder)) = with_table(GpuMode::Strict, 30_000) else { return };
    if session.device().unwrap().unwrap().kind != pelton::DeviceKind::Cpu {
        eprintln!("DID NOT RUN: a GPU does this much in one launch");
        return;
    }
    let launches = |condition: &str, rows: usize| {
        let side = format!("(FROM t WHERE n < {rows})");
        let query = format!("SELECT max(a.n - b.n) FROM {side} a JOIN {side} b ON {condition}");
        let analyzed = plan(&session, &format!("EXPLAIN ANALYZE VERBOSE {query}"));
        metric(&analyzed, "launches").parse::<usize>().unwrap()
    };
    assert_eq!(launches("a.n = b.n", 30_000), launches("a.n = b.n", 3000));
    // A device on the CPU tries 2^25 pairs in a launch.
    for (condition, rows, pairs) in [("a.k = b.k", 30_000, 3e8), ("a.n + 1 > b.n", 16_000, 2.5e8)] {
        let added = launches(condition, rows) - launches(condition, 300);
        assert!(added >= (pairs as usize >> 25) - 1, "{condition}: {added}");
    }
}

/// The planner is told to build each join's table from its left side, however large that is.
#[test]
fn joins_whose_rows_have_many_candidates_are_split_or_left_to_the_cpu() {
    let Some((_, folder)) = with_table(GpuMode::Strict, 600_000) else { return };
    let [cpu, gpu, either] = [GpuMode::Off, GpuMode::Strict, GpuMode::Force].map(|mode| {
        let builder = Session::builder().gpu(mode).set("planner.reorder_joins", "false");
        let session = builder.set("datafusion.optimizer.join_reordering", "false").build().unwrap();
        session.register_path("t", folder.path()).wait().unwrap();
        session
    });
    let (many, few) = ("(FROM t WHERE n < 60000) a", "(FROM t WHERE n % 1000 = 7) b");
    let near = "a.n BETWEEN b.n - 1 AND b.n + 1";
    let long = "(FROM t WHERE n < 140000) a";
    for query in [
        // Windows of the build side.
        format!("SELECT count(*), sum(a.n) FROM {many} JOIN {few} ON {near}"),
        format!("SELECT count(*), count(b.n), sum(a.n) FROM {many} LEFT JOIN {few} ON {near}"),
        format!("SELECT sum(n) FROM {many} WHERE NOT EXISTS (SELECT 1 FROM {few} WHERE {near})"),
        // Tiles of one turn, with rows that multiply and with rows that are only kept.
        format!("SELECT a.n, b.s FROM {many} JOIN {few} ON a.k = b.k AND {near} ORDER BY 1"),
        format!("SELECT b.n FROM {long} RIGHT SEMI JOIN {few} ON {near} ORDER BY 1"),
        // The rows of one join are stored before the next.
        format!(
            "SELECT count(*), sum(c.n) FROM (FROM t WHERE n < 3000) c JOIN \
             (SELECT a.k, a.n FROM {many} JOIN {few} ON a.k = b.k AND {near}) j ON c.k = j.k"
        ),
    ] {
        assert_eq!(rows(&gpu, &query), rows(&cpu, &query), "{query}");
    }
    let one_key = "SELECT count(*), max(a.n) FROM t a JOIN (FROM t WHERE n < 2) b ON a.k / 3 = b.k";
    assert!(error(&gpu, one_key).to_string().contains("more candidates than a launch can try"));
    assert_eq!(rows(&either, one_key), ["600000 599999"]);
}

#[test]
fn a_limit_beneath_work_in_parts_gives_its_rows_once() {
    let Some((session, _folder)) = with_table(GpuMode::Force, 100_000) else { return };
    session.set("gpu.memory", "3M").unwrap();
    let pairs = "SELECT a.n * 4294967311 AS x, b.n * 4294967311 AS y FROM t a JOIN t b ON a.n % 1000 = b.n % 1000 LIMIT 60000";
    let sql = format!("SELECT sum(c) FROM (SELECT count(*) AS c FROM ({pairs}) GROUP BY x, y)");
    assert_eq!(rows(&session, &sql), ["60000"]);
}
