//! The queries here would never end by themselves.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::Duration;

use pelton::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use pelton::{BatchStream, ErrorKind, GpuMode, Session, Wait};

use crate::support::{error, on_both_paths, rows, session};

const ENDLESS: &str = "range(9000000000000000000)";

fn start(session: &Session, sql: &str) -> BatchStream {
    session.sql(sql).wait().unwrap().stream().wait().unwrap()
}

#[test]
fn a_handle_ends_the_stream_with_one_error() {
    let stream = start(&session(GpuMode::Off), &format!("FROM {ENDLESS}"));
    let handle = stream.cancel_handle();
    let mut batches = stream.blocking();
    batches.next().unwrap().unwrap();
    handle.cancel();
    assert_eq!(batches.next().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(batches.next().is_none());
}

#[test]
fn another_thread_cancels_a_query_that_gives_no_batch() {
    on_both_paths(|session| {
        let stream = start(session, &format!("SELECT max(value) FROM {ENDLESS}"));
        let handle = stream.cancel_handle();
        let reader = thread::spawn(|| stream.blocking().next().unwrap().unwrap_err().kind());
        handle.cancel();
        assert_eq!(reader.join().unwrap(), ErrorKind::Cancelled);
        assert_eq!(rows(session, "SELECT 1"), ["1"]);
    });
}

#[test]
fn a_cancelled_statement_leaves_no_table() {
    let session = session(GpuMode::Off);
    let sql = format!("CREATE TABLE t AS SELECT max(value) FROM {ENDLESS}");
    thread::scope(|scope| {
        let creating = scope.spawn(|| error(&session, &sql));
        while !creating.is_finished() {
            session.cancel_all();
            thread::sleep(Duration::from_millis(5));
        }
        assert_eq!(creating.join().unwrap(), "the query was cancelled");
    });
    assert!(error(&session, "FROM t").starts_with("there is no table 't'"));
}

#[test]
fn dropping_a_stream_frees_what_its_query_held() {
    let session = session(GpuMode::Off);
    let column: ArrayRef = Arc::new(Int64Array::from(vec![1, 2]));
    let batch = RecordBatch::try_from_iter([("n", Arc::clone(&column))]).unwrap();
    session.register_batches("t", batch.schema(), vec![batch]).unwrap();
    let stream = start(&session, &format!("SELECT max(value % 7 + n) FROM t, {ENDLESS}"));
    rows(&session, "DROP TABLE t");
    assert!(Arc::strong_count(&column) > 1);
    drop(stream);
    let freed = (0..6000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        Arc::strong_count(&column) == 1
    });
    assert!(freed, "the query is still running");
}

fn wait_until(holds: impl Fn() -> bool) {
    let held = (0..6000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        holds()
    });
    assert!(held, "waited for a minute");
}

#[test]
fn planning_holds_up_no_other_query_and_stops_within_a_rule() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    static IS_OPEN: AtomicBool = AtomicBool::new(false);
    let session = Session::builder().master("local[1]").gpu(GpuMode::Off).build().unwrap();
    // The optimizer calls this function to fold a constant, and so waits within a rule.
    let gate = |number: i64| {
        CALLS.fetch_add(1, SeqCst);
        wait_until(|| IS_OPEN.load(SeqCst));
        number
    };
    session.register_function("gate", gate).unwrap();
    let column: ArrayRef = Arc::new(Int64Array::from(vec![1]));
    let batch = RecordBatch::try_from_iter([("n", Arc::clone(&column))]).unwrap();
    session.register_batches("t", batch.schema(), vec![batch]).unwrap();
    let branches = (0..20).map(|at| format!("SELECT n + gate({at}) FROM t"));
    let frame = session.sql(&Vec::from_iter(branches).join(" UNION ALL ")).wait().unwrap();
    rows(&session, "DROP TABLE t");
    let planning = thread::spawn(|| frame.collect().wait().unwrap_err().kind());
    wait_until(|| CALLS.load(SeqCst) == 1);
    assert_eq!(rows(&session, "SELECT 1"), ["1"]);
    session.cancel_all();
    assert_eq!(planning.join().unwrap(), ErrorKind::Cancelled);
    IS_OPEN.store(true, SeqCst);
    // The plan holds the table's rows until its planning has ended.
    wait_until(|| Arc::strong_count(&column) == 1);
    assert_eq!(CALLS.load(SeqCst), 1);
}

#[test]
fn joins_that_give_no_row_hold_up_no_other_query_and_stop() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let session = Session::builder().master("local[1]").gpu(GpuMode::Off).build().unwrap();
    // The first batch alone would keep a join busy for hours.
    let slow = |number: i64| {
        CALLS.fetch_add(1, SeqCst);
        if number % 1000 == 0 {
            thread::sleep(Duration::from_millis(1));
        }
        number
    };
    session.register_function("slow", slow).unwrap();
    for keys in ["", "a.value % 2 = b.value % 2 AND"] {
        let sql = format!(
            "SELECT count(*) FROM range(500000) a JOIN range(500000) b ON {keys} slow(a.value + b.value) < 0"
        );
        let before = CALLS.load(SeqCst);
        let streams = [(); 2].map(|()| start(&session, &sql));
        wait_until(|| CALLS.load(SeqCst) > before);
        assert_eq!(rows(&session, "SELECT 1"), ["1"]);
        drop(streams);
        wait_until(|| {
            let before = CALLS.load(SeqCst);
            thread::sleep(Duration::from_millis(300));
            CALLS.load(SeqCst) == before
        });
    }
}
