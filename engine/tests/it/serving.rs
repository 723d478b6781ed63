//! What a server keeps of the queries that it has answered.

use std::env;
use std::process::Command;
use std::sync::Arc;

use arrow_flight::sql::client::FlightSqlServiceClient;
use futures::TryStreamExt;
use pelton::GpuMode;
use pelton::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use pelton::daemon::{Server, ServerOptions};
use tonic::transport::Channel;

use crate::support::{lines, rows, session};

/// Set in a child that runs the test alone, since the count is of the whole process.
const IS_ALONE: &str = "PELTON_TEST_IS_ALONE";
/// More than a server remembers of its jobs.
const WARM_UP: i64 = 250;
const QUERIES: i64 = 500;
const MOST_BYTES_PER_QUERY: i64 = 100;

/// Unlike the resident size, this does not vary with what the allocator keeps in reserve.
fn allocated_bytes() -> i64 {
    // SAFETY: `mallinfo2` has no preconditions.
    let heap = unsafe { libc::mallinfo2() };
    (heap.uordblks + heap.hblkhd) as i64
}

/// Each query has another text and another parameter.
async fn ask(client: &mut FlightSqlServiceClient<Channel>, turn: i64) {
    let sql = format!("SELECT count(*) AS count_{turn} FROM numbers WHERE n < ?");
    let mut statement = client.prepare(sql, None).await.unwrap();
    let most: ArrayRef = Arc::new(Int64Array::from(vec![turn % 100]));
    statement.set_parameters(RecordBatch::try_from_iter([("", most)]).unwrap()).unwrap();
    let ticket = statement.execute().await.unwrap().endpoint.remove(0).ticket.unwrap();
    let batches: Vec<RecordBatch> =
        client.do_get(ticket).await.unwrap().try_collect().await.unwrap();
    assert_eq!(lines(&batches), [(turn % 100).to_string()]);
    statement.close().await.unwrap();
}

#[test]
fn memory_is_flat_over_many_queries() {
    if env::var_os(IS_ALONE).is_none() {
        let test = std::thread::current().name().unwrap().to_owned();
        let mut child = Command::new(env::current_exe().unwrap());
        // What a thread's cache holds would count as allocated.
        child.env(IS_ALONE, "1").env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
        let ended = child.args([&test, "--exact"]).output().unwrap();
        let report = String::from_utf8_lossy(&ended.stdout);
        return assert!(report.contains("1 passed"), "{report}");
    }
    let session = session(GpuMode::Off);
    rows(&session, "CREATE TABLE numbers AS SELECT value AS n FROM range(100)");
    let server = Server::bind(&session, "127.0.0.1:0", ServerOptions::default()).unwrap();
    let (address, _serving) = (format!("http://{}", server.address()), server.start());
    let growth = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let channel = Channel::from_shared(address).unwrap().connect().await.unwrap();
        let (mut client, mut before) = (FlightSqlServiceClient::new(channel), 0);
        for turn in -WARM_UP..QUERIES {
            before = if turn == 0 { allocated_bytes() } else { before };
            ask(&mut client, turn + WARM_UP).await;
        }
        allocated_bytes() - before
    });
    assert!(growth < QUERIES * MOST_BYTES_PER_QUERY, "{growth} bytes for {QUERIES} queries");
}
