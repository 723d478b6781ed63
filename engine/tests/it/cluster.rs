//! The library on a cluster.

use futures::StreamExt;
use pelton::{AttemptState, ErrorKind, GpuMode, JobState, Session, StageStatus, Wait};

use crate::support::{Folder, assert_mentions, device_available, error, lines, on_cluster, rows};

const SUMS: &str = "SELECT value % 3 AS k, sum(value) FROM range(10) GROUP BY k ORDER BY k";

#[test]
fn a_job_can_be_watched_and_awaited() {
    let session = on_cluster(GpuMode::Off).build().unwrap();
    let job = session.sql(SUMS).wait().unwrap().submit();
    let last = job.watch().collect::<Vec<_>>().wait().pop().unwrap();
    assert_eq!((last.state, last.stages.len()), (JobState::Succeeded, 3));
    assert!(last.stages.iter().all(|stage| stage.tasks_done() == stage.tasks));
    assert_eq!(lines(&job.wait().unwrap()), ["0 18", "1 12", "2 15"]);
    assert_eq!(session.jobs().wait().unwrap()[0].id, last.id);
}

#[test]
fn a_job_can_be_cancelled() {
    let session = on_cluster(GpuMode::Off).build().unwrap();
    let endless = session.sql("SELECT max(value % 7) FROM range(1000000000000000000)").wait();
    let job = endless.unwrap().submit();
    let started = job.watch().next().wait().unwrap();
    assert_eq!(started.stages[0].attempts[0].state, AttemptState::Running);
    job.cancel();
    assert_eq!(job.wait().unwrap_err().kind(), ErrorKind::Cancelled);
    while session.jobs().wait().unwrap()[0].state == JobState::Running {}
    assert_eq!(session.jobs().wait().unwrap()[0].state, JobState::Cancelled);
    assert_eq!(rows(&session, SUMS).len(), 3);
}

#[test]
fn a_local_job_has_a_handle_too() {
    let session = Session::new().unwrap();
    let job = session.sql(SUMS).wait().unwrap().submit();
    assert_eq!(job.watch().count().wait(), 0);
    assert_eq!(lines(&job.wait().unwrap()).len(), 3);
    assert_eq!(session.jobs().wait().unwrap_err().kind(), ErrorKind::Setting);
}

#[test]
fn each_worker_keeps_its_share_of_a_file_on_its_device() {
    if !device_available() {
        return;
    }
    let folder = Folder::new();
    let path = folder.path("t.parquet");
    let session = on_cluster(GpuMode::Strict).set("datafusion.execution.batch_size", "100");
    let session = session.build().unwrap();
    let writer = Session::builder().set("datafusion.execution.parquet.max_row_group_size", "100");
    let values = "SELECT value % 2 AS k, nullif(value % 2, 0) * 0.5 AS d, value,
        sha512(value::TEXT) AS padding FROM range(1000)";
    rows(&writer.build().unwrap(), &format!("COPY ({values}) TO '{path}'"));
    let sql = format!(
        "SELECT k, count(d), avg(d), sum(value), min(value) FROM '{path}' GROUP BY k ORDER BY k"
    );
    assert_eq!(rows(&session, &sql), ["0 0 NULL 249500 0", "1 500 0.50000 250000 1"]);
    let scans = session.jobs().wait().unwrap().remove(0).stages.remove(0).attempts;
    assert_eq!(
        scans.iter().map(|scan| (scan.on_gpu, scan.rows)).collect::<Vec<_>>(),
        [(true, 2); 2]
    );
    let again = rows(&session, &format!("EXPLAIN ANALYZE VERBOSE {sql}")).concat();
    assert_mentions(&again, &["cache_hits=3", "cache_misses=0"]);
}

#[test]
fn a_device_is_asked_of_the_workers() {
    let session = on_cluster(GpuMode::Off).build().unwrap();
    session.set("gpu.mode", "force").unwrap();
    assert_mentions(&error(&session, SUMS), &["no worker has an OpenCL device"]);
}

#[test]
fn a_missing_worker_program_is_named() {
    let builder = on_cluster(GpuMode::Off).worker_program("no-such-pelton");
    assert_mentions(&builder.build().unwrap_err().to_string(), &["cannot start 'no-such-pelton'"]);
}

#[test]
fn only_a_window_that_would_lose_a_clause_stays_on_the_client() {
    let session = on_cluster(GpuMode::Off).build().unwrap();
    let stays = |call: &str| {
        let sql =
            format!("EXPLAIN SELECT {call} OVER (ORDER BY value ROWS 1 PRECEDING) FROM range(9)");
        rows(&session, &sql).concat().contains("OnClient")
    };
    assert!(!stays("sum(value)") && !stays("lag(value)"));
    assert!(!stays("sum(value) FILTER (WHERE value > 1)"));
    assert!(stays("array_agg(value) FILTER (WHERE value > 1)") && stays("lag(value) IGNORE NULLS"));
}

#[test]
fn a_false_declared_order_fails_a_divided_sort_and_loses_no_rows() {
    let (folder, session) = (Folder::new(), on_cluster(GpuMode::Off).build().unwrap());
    let table = "(n BIGINT) STORED AS PARQUET WITH ORDER (n)";
    for (name, n) in [("sorted", "value"), ("shuffled", "value * 7919 % 20000")] {
        for part in 0..2 {
            let numbers = format!("SELECT {n} AS n FROM range(20000) ORDER BY value");
            folder.copy(&format!("{name}/{part}.parquet"), &numbers);
        }
        let location = folder.path(name);
        rows(&session, &format!("CREATE EXTERNAL TABLE {name} {table} LOCATION '{location}'"));
    }
    let expected = Vec::from_iter((0..40000).map(|row| (row / 2).to_string()));
    assert_eq!(rows(&session, "FROM sorted ORDER BY n"), expected);
    assert_mentions(&error(&session, "FROM shuffled ORDER BY n"), &["WITH ORDER"]);
}

/// A session with `facts`, half of whose rows have the key 0, and with `labels`, which has each key once.
fn with_skew(folder: &Folder) -> Session {
    let session = on_cluster(GpuMode::Off).set("cluster.tasks", "4");
    let session = session.set("datafusion.optimizer.hash_join_single_partition_threshold", "0");
    let session =
        session.set("datafusion.optimizer.hash_join_single_partition_threshold_rows", "0");
    let session = session.build().unwrap();
    for part in 0..4 {
        let range = format!("range({part}, 40000, 4)");
        let facts = format!("SELECT value * (value / 4 % 2) AS k, value AS v FROM {range}");
        folder.copy(&format!("facts/{part}.parquet"), &facts);
        let labels = format!("SELECT value AS k, value % 100 AS label FROM {range}");
        folder.copy(&format!("labels/{part}.parquet"), &labels);
    }
    for name in ["facts", "labels"] {
        session.register_path(name, folder.path(name)).wait().unwrap();
    }
    session
}

/// The stage that was adapted, if one was. The answer must be that of the plan as it was made.
fn adapted(session: &Session, sql: &str) -> Option<StageStatus> {
    session.set("cluster.adaptive", "false").unwrap();
    let expected = rows(session, sql);
    session.set("cluster.adaptive", "true").unwrap();
    assert_eq!(rows(session, sql), expected);
    let stages = session.jobs().wait().unwrap().pop().unwrap().stages;
    stages.into_iter().find(|stage| stage.notes.iter().any(|note| !note.starts_with("On the")))
}

#[test]
fn a_key_with_half_of_the_rows_is_joined_by_all_tasks() {
    let folder = Folder::new();
    let session = with_skew(&folder);
    let join = |kind| {
        format!("SELECT count(*), sum(v), sum(label) FROM facts {kind} JOIN labels USING (k)")
    };
    for kind in ["INNER", "LEFT"] {
        let stage = adapted(&session, &join(kind)).unwrap();
        assert_mentions(&stage.notes[0], &["Skewed"]);
        let read = Vec::from_iter(stage.counted().map(|attempt| attempt.rows_read));
        assert!(read.iter().max().unwrap() * 3 < read.iter().sum(), "{read:?}");
    }
    // Each task would give the labels that its own share does not match.
    assert!(adapted(&session, &join("FULL")).is_none());
}

#[test]
fn a_side_that_turns_out_small_is_broadcast_and_small_partitions_are_merged() {
    let folder = Folder::new();
    let session = with_skew(&folder);
    let few = "(SELECT k, label FROM labels WHERE k * k % 997 < 1)";
    let stage = adapted(
        &session,
        &format!("SELECT count(*), sum(v + label) FROM facts JOIN {few} USING (k)"),
    );
    assert_mentions(&stage.unwrap().notes[0], &["broadcast"]);

    session.set("cluster.single_task_bytes", "50000").unwrap();
    let stage =
        adapted(&session, "SELECT label, sum(k) FROM labels GROUP BY 1 ORDER BY 1").unwrap();
    assert_eq!((stage.attempts.len(), stage.tasks_done()), (1, 4));
}

fn last_stages(session: &Session) -> Vec<StageStatus> {
    session.jobs().wait().unwrap().pop().unwrap().stages
}

fn most_shuffled_rows(session: &Session) -> u64 {
    let rows = |stage: &StageStatus| stage.counted().map(|attempt| attempt.rows).sum();
    last_stages(session).iter().map(rows).max().unwrap()
}

#[test]
fn the_keys_of_a_join_filter_the_stage_of_its_other_side() {
    let folder = Folder::new();
    let session = with_skew(&folder);
    let few = "(SELECT k, label FROM labels WHERE abs(k % 1000 - 7) < 1)";
    for (join, answer, is_filtered) in [
        (format!("facts JOIN {few} USING (k)"), "40 780280", true),
        (format!("{few} LEFT JOIN facts USING (k)"), "40 780280", true),
        (format!("facts SEMI JOIN {few} USING (k)"), "40 780280", true),
        (format!("facts LEFT JOIN {few} USING (k)"), "40000 799980000", false),
        (format!("facts ANTI JOIN {few} USING (k)"), "39960 799199720", false),
    ] {
        for adapts in [false, true] {
            session.set("cluster.adaptive", &adapts.to_string()).unwrap();
            assert_eq!(rows(&session, &format!("SELECT count(*), sum(v) FROM {join}")), [answer]);
            let expected = if adapts && is_filtered { 40 } else { 40000 };
            assert_eq!(most_shuffled_rows(&session), expected, "{join}");
        }
    }
}

#[test]
fn the_keys_of_a_join_filter_the_rows_that_its_other_side_groups() {
    let folder = Folder::new();
    let session = with_skew(&folder);
    let few = "(SELECT k FROM labels WHERE abs(k % 1000 - 7) < 1)";
    let query =
        |groups: &str| format!("SELECT count(*), sum(n) FROM {few} JOIN ({groups}) USING (k)");
    let plain = query("SELECT k, sum(v) AS n FROM facts GROUP BY k");
    assert_eq!(rows(&session, &plain), ["40 780280"]);
    assert_eq!(most_shuffled_rows(&session), 40);
    // The key of the join is no key of these groups.
    let other = query("SELECT min(k) AS k, count(*) AS n FROM facts GROUP BY v % 997");
    let filtered = rows(&session, &other);
    session.set("cluster.adaptive", "false").unwrap();
    assert_eq!(rows(&session, &other), filtered);
}

#[test]
fn keys_pass_a_stage_that_only_ends_groups() {
    let folder = Folder::new();
    let session = with_skew(&folder);
    let few = "(SELECT k + 0 AS k, label FROM labels WHERE abs(k % 1000 - 7) < 1)";
    let sql = format!(
        "SELECT count(*), sum(n) FROM {few} a
         JOIN (SELECT k, v % 100 AS label, sum(v) AS n FROM facts GROUP BY 1, 2, v % 2) b USING (k, label)"
    );
    assert_eq!(rows(&session, &sql), ["40 780280"]);
    assert_eq!(most_shuffled_rows(&session), 40);
}

#[test]
fn a_small_filtered_side_filters_a_shuffle_beneath_its_join() {
    let folder = Folder::new();
    let session = with_skew(&folder);
    folder.copy("few.parquet", "SELECT value AS k, value % 10 AS kind FROM range(100)");
    session.set("cluster.single_task_bytes", "10000").unwrap();
    session.set("datafusion.optimizer.hash_join_single_partition_threshold_rows", "1000").unwrap();
    session.set("datafusion.optimizer.hash_join_single_partition_threshold", "10000").unwrap();
    session.set("planner.reorder_joins", "false").unwrap();
    let few = folder.path("few.parquet");
    let sql = format!(
        "SELECT count(*), sum(label) FROM '{few}' few
         JOIN (SELECT v, label FROM labels JOIN facts USING (k)) ON v = few.k WHERE kind = 7"
    );
    assert_eq!(rows(&session, &sql), ["10 255"]);
    let given = |stage: &StageStatus| stage.counted().map(|attempt| attempt.rows).sum::<u64>();
    // Of the two sides of the inner query's join, only the labels are shuffled whole.
    assert_eq!(last_stages(&session).iter().filter(|stage| given(stage) == 40000).count(), 1);
    session.set("cluster.adaptive", "false").unwrap();
    rows(&session, &sql);
    assert_eq!(last_stages(&session).iter().filter(|stage| given(stage) == 40000).count(), 2);
}

#[test]
fn a_repeated_aggregate_is_computed_once_for_a_query_and_its_subquery() {
    let folder = Folder::new();
    let session = with_skew(&folder);
    // Sums of floats that were computed twice might differ in their last digit.
    let best = "WITH totals AS (SELECT v % 10 AS g, sum(v / 7e0) AS total FROM facts GROUP BY g)
        SELECT g FROM totals WHERE total = (SELECT max(total) FROM totals)";
    let scans = || {
        let stages = last_stages(&session);
        stages.iter().filter(|stage| stage.operators.iter().any(|own| own == "Scan")).count()
    };
    assert_eq!((rows(&session, best), scans()), (vec!["9".into()], 1));
    rows(&session, &format!("COPY ({best}) TO '{}/' STORED AS CSV", folder.path("best")));
    assert_eq!(scans(), 1);
    assert_eq!(rows(&session, &format!("FROM '{}'", folder.path("best"))), ["9"]);
    session.set("planner.reuse_subplans", "false").unwrap();
    rows(&session, best);
    assert_eq!(scans(), 2);
}

#[test]
fn a_small_repeated_aggregate_is_shared_by_the_stages_of_a_larger_query() {
    let folder = Folder::new();
    let session = with_skew(&folder);
    folder.copy("few.parquet", "SELECT value % 10 AS g, value AS v FROM range(100)");
    session.set("cluster.single_task_bytes", "10000").unwrap();
    let sql = format!(
        "WITH totals AS (SELECT g, sum(v / 7e0) AS total FROM '{}' GROUP BY g)
         SELECT count(*) FROM labels JOIN totals ON label = g WHERE total = (SELECT max(total) FROM totals)",
        folder.path("few.parquet")
    );
    assert_eq!(rows(&session, &sql), ["400"]);
    let reads_few =
        |stage: &&StageStatus| stage.details.iter().any(|own| own.starts_with("Scan few"));
    assert_eq!(last_stages(&session).iter().filter(reads_few).count(), 1);
}

#[test]
fn rows_with_no_values_pass_between_stages() {
    let folder = Folder::new();
    let session = with_skew(&folder);
    assert_eq!(rows(&session, "SELECT count(*) FROM (FROM facts WHERE v > 9 LIMIT 5)"), ["5"]);
    assert_eq!(rows(&session, "SELECT NULL FROM facts WHERE v = 3"), ["NULL"]);
}

#[test]
fn a_scalar_subquery_is_a_stage_that_gives_one_value_or_null() {
    let folder = Folder::new();
    let session = with_skew(&folder);
    let below = |rows: &str| {
        format!("SELECT count(*) FROM facts WHERE v < (SELECT k FROM labels WHERE {rows})")
    };
    assert_eq!(rows(&session, &below("k = (SELECT max(label) FROM labels)")), ["99"]);
    assert_eq!(rows(&session, &below("label > k")), ["0"]);
    assert_mentions(&error(&session, &below("k IN (1, 2)")), &["more than one row"]);
}

#[test]
fn the_ranges_of_a_small_sort_are_merged() {
    let folder = Folder::new();
    let session = with_skew(&folder);
    let sql = "SELECT k FROM labels WHERE k % 1000 = label ORDER BY k DESC";
    let expected = (0..40000).rev().filter(|k| k % 1000 < 100).map(|k| k.to_string());
    let expected = Vec::from_iter(expected);
    for (bytes, tasks) in [("1", 4), ("20000", 2), ("50000", 1)] {
        session.set("cluster.single_task_bytes", bytes).unwrap();
        assert_eq!(rows(&session, sql), expected);
        assert_eq!(last_stages(&session).pop().unwrap().attempts.len(), tasks, "{bytes}");
    }
}

#[test]
fn tables_that_each_task_can_read_whole_are_not_shuffled() {
    let folder = Folder::new();
    let session = with_skew(&folder);
    for (join, is_repeated) in [("INNER", true), ("LEFT", true), ("RIGHT", true), ("FULL", false)] {
        let sql = format!(
            "SELECT label % 3 AS g, count(*), sum(v) FROM facts {join} JOIN labels USING (k) GROUP BY g ORDER BY g"
        );
        session.set("cluster.repeated_bytes", "1").unwrap();
        let expected = rows(&session, &sql);
        session.set("cluster.repeated_bytes", "1G").unwrap();
        assert_eq!(rows(&session, &sql), expected);
        assert_eq!(last_stages(&session)[0].tasks, 4);
        assert_eq!(most_shuffled_rows(&session) < 100, is_repeated, "{join}");
    }
}

#[test]
fn a_statement_is_one_job_wherever_it_fails() {
    let session = on_cluster(GpuMode::Off).build().unwrap();
    let on_client =
        "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n - 1 + 0 / n FROM r) FROM r";
    error(&session, "SELECT nothing");
    error(&session, on_client);
    rows(&session, "SET cluster.tasks = 2");
    rows(
        &session,
        "CREATE TABLE t AS SELECT value FROM range(9) WHERE value > (SELECT avg(value) FROM range(9))",
    );
    let jobs = session.jobs().wait().unwrap();
    let states = Vec::from_iter(jobs.iter().map(|job| job.state));
    assert_eq!(states, [JobState::Failed, JobState::Failed, JobState::Succeeded]);
    assert_mentions(jobs[0].error.as_ref().unwrap(), &["nothing"]);
    assert_mentions(jobs[1].error.as_ref().unwrap(), &["by zero"]);
    assert_mentions(&jobs[1].stages[0].notes[0], &["On the client"]);
}

#[test]
fn an_analyzed_plan_fits_a_terminal_and_names_its_slowest_steps() {
    let folder = Folder::new();
    let local = Session::builder().gpu(GpuMode::Off).build().unwrap();
    for session in [with_skew(&folder), local] {
        let [facts, labels] = ["facts", "labels"].map(|name| folder.path(name));
        let sql = format!(
            "EXPLAIN ANALYZE SELECT label, sum(v) FROM '{facts}' JOIN '{labels}' USING (k) GROUP BY 1"
        );
        let [steps, slowest, _] = &rows(&session, &sql)[..] else { panic!() };
        assert_mentions(steps, &["Scan facts", "HashJoin", "40,000", "└ ", "CPU"]);
        assert!(steps.lines().skip(1).all(|line| line.chars().count() <= 85), "{steps}");
        assert_eq!(slowest.lines().count(), 3, "{slowest}");
    }
}
