//! The plans of writes: in parallel, in order, and on the GPU.

use std::fs;

use pelton::GpuMode;

use super::{parts, tree};
use crate::support::{Folder, assert_mentions, device_available, on_both_paths, rows, session};

/// Three files, whose rows interleave.
fn numbers(folder: &Folder) -> String {
    for part in 0..3 {
        let query = format!("SELECT value AS n, value % 7 AS k FROM range({part}, 30000, 3)");
        folder.copy(&format!("in/{part}.parquet"), &query);
    }
    folder.path("in")
}

#[test]
fn each_task_writes_its_own_file_and_explain_writes_none() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let (input, out) = (numbers(&folder), folder.path("out"));
    let copy = format!(
        "COPY (SELECT * FROM '{input}' WHERE n > (SELECT min(n) FROM '{input}')) TO '{out}'"
    );
    assert_mentions(
        &rows(&session, &format!("EXPLAIN {copy}")).concat(),
        &["CommitExec", "WriteExec"],
    );
    assert_eq!(tree(&folder.path("")).len(), 3);
    // Otherwise a quick task may take another's file.
    session.set("datafusion.execution.enable_file_stream_work_stealing", "false").unwrap();
    assert_mentions(
        &rows(&session, &format!("EXPLAIN ANALYZE VERBOSE {copy}")).concat(),
        &["files_written=3"],
    );
    assert_eq!(parts(&out).len(), 3);
    assert_eq!(rows(&session, &format!("SELECT count(*) FROM '{out}'")), ["29999"]);
}

#[test]
fn files_keep_the_order_of_their_query() {
    let folder = Folder::new();
    let input = numbers(&folder);
    on_both_paths(|session| {
        rows(session, &format!("CREATE VIEW t AS FROM '{input}'"));
        for query in [
            "SELECT n FROM t ORDER BY n DESC",
            "SELECT n::TEXT || 'x' FROM t ORDER BY k, n",
            "SELECT n + 1 AS m FROM t ORDER BY -n",
            "SELECT n FROM t ORDER BY k DESC, n LIMIT 20000 OFFSET 5",
            "SELECT sum(n) FROM t GROUP BY k ORDER BY min(n) DESC",
        ] {
            let out = folder.path("out");
            let options = "STORED AS TEXT OPTIONS ('mode' 'overwrite', 'file_size' '50K')";
            rows(session, &format!("COPY ({query}) TO '{out}' {options}"));
            let text: String =
                parts(&out).iter().map(|part| fs::read_to_string(part).unwrap()).collect();
            assert!(text.lines().eq(rows(session, query)), "{query}");
        }
    });
}

#[test]
fn a_long_sorted_result_is_written_in_runs_whose_files_keep_the_order() {
    let builder = pelton::Session::builder().master("local[4]").gpu(GpuMode::Off).memory(1 << 30);
    let (folder, session) = (Folder::new(), builder.build().unwrap());
    let out = folder.path("out");
    // Its rows take 100 MB in memory, and far less than one file's size in Parquet.
    let query = "SELECT value AS n, repeat('x', 2000) AS wide FROM range(50000) ORDER BY n DESC";
    assert_eq!(rows(&session, &format!("COPY ({query}) TO '{out}'")), ["50000"]);
    let files =
        parts(&out).into_iter().map(|part| rows(&session, &format!("SELECT n FROM '{part}'")));
    let files = Vec::from_iter(files);
    assert_eq!(files.len(), 2);
    assert!(files.concat().into_iter().eq((0..50_000).rev().map(|n| n.to_string())));
}

#[test]
fn the_gpu_computes_what_is_written() {
    if !device_available() {
        return;
    }
    let (folder, session) = (Folder::new(), session(GpuMode::Strict));
    let input = numbers(&folder);
    let query = format!("SELECT k, sum(n) AS total FROM '{input}' WHERE n > 10 GROUP BY k");
    for (name, order, clauses) in
        [("a.csv", "ORDER BY total", ""), ("b/", "", "PARTITIONED BY (k)")]
    {
        let out = folder.path(name);
        let copy = format!("COPY ({query} {order}) TO '{out}' {clauses}");
        assert_mentions(&rows(&session, &format!("EXPLAIN {copy}")).concat(), &["GpuExec"]);
        assert_eq!(rows(&session, &copy), ["7"]);
        let written = rows(&session, &format!("SELECT k, total FROM '{out}' ORDER BY k"));
        assert_eq!(written, rows(&session, &format!("{query} ORDER BY k")));
    }
}
