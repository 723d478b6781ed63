//! The library on a cluster.

use futures::StreamExt;
use pelton::{AttemptState, ErrorKind, GpuMode, JobState, Session, Wait};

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
    let again = rows(&session, &format!("EXPLAIN ANALYZE {sql}")).concat();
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
