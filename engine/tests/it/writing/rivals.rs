//! Writers and readers at the same time.

use std::path::Path;
use std::thread;
use std::time::Duration;

use pelton::{ErrorKind, GpuMode, Wait};

use super::tree;
use crate::support::{Folder, assert_mentions, lines, rows, run, session};

#[test]
fn readers_see_whole_appends_and_whole_overwrites() {
    let (folder, reader) = (Folder::new(), session(GpuMode::Off));
    for mode in ["append", "overwrite"] {
        let out = folder.path(mode);
        let copy = |writer: u32| {
            let query = format!("SELECT {writer} AS writer, value AS k FROM range(8)");
            format!(
                "COPY ({query}) TO '{out}' STORED AS CSV PARTITIONED BY (k) OPTIONS ('mode' '{mode}')"
            )
        };
        rows(&reader, &copy(0));
        let summary = format!("SELECT count(*), count(DISTINCT writer) FROM '{out}'");
        thread::scope(|scope| {
            let write = |first: u32| {
                let session = session(GpuMode::Off);
                (first..first + 5).for_each(|writer| drop(rows(&session, &copy(writer))));
            };
            let writers = [10, 20, 30].map(|first| scope.spawn(move || write(first)));
            while !writers.iter().all(|writer| writer.is_finished()) {
                match run(&reader, &summary) {
                    Ok(batches) => {
                        let row = lines(&batches).concat();
                        let writers: u32 = row.split(' ').nth(1).unwrap().parse().unwrap();
                        assert_eq!(row, format!("{} {writers}", 8 * writers));
                        assert!(writers == 1 || mode == "append", "{row}");
                    }
                    // The files that it had listed are gone.
                    Err(error) => {
                        assert!(mode == "overwrite" && error.kind() == ErrorKind::Input, "{error}")
                    }
                }
            }
        });
        assert_eq!(rows(&reader, &summary), [if mode == "append" { "128 16" } else { "8 1" }]);
        assert!(!Path::new(&out).join("_pelton").exists());
    }
}

#[test]
fn an_overwrite_does_not_lose_rows_that_came_while_it_read() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let out = folder.path("out");
    rows(&session, &format!("COPY (SELECT 1 AS n) TO '{out}'"));
    // Under EXPLAIN ANALYZE a write is a stream, whose files are listed by the time it is made.
    let compact = format!("EXPLAIN ANALYZE INSERT OVERWRITE '{out}' SELECT sum(n) FROM '{out}'");
    let lock = Gate::close(&out);
    let running = session.sql(&compact).wait().unwrap().stream().wait().unwrap();
    folder.copy("out/late.parquet", "SELECT 2 AS n");
    drop(lock);
    let error = running.blocking().find_map(Result::err).unwrap();
    assert_mentions(&error.to_string(), &["'late.parquet' was added by another writer"]);
    assert_eq!(rows(&session, &format!("SELECT sum(n) FROM '{out}'")), ["3"]);
}

/// The claim of a living writer, which no other commit can pass.
struct Gate(#[expect(dead_code, reason = "it holds the lock")] std::fs::File);

impl Gate {
    fn close(folder: &str) -> Self {
        let job = format!("{folder}/_pelton/{}", "0".repeat(32));
        std::fs::create_dir(format!("{folder}/_pelton")).unwrap();
        let lease = std::fs::File::create(format!("{job}.lease")).unwrap();
        lease.lock().unwrap();
        std::fs::write(format!("{job}.1.claim"), "").unwrap();
        Self(lease)
    }
}

#[test]
fn a_cancelled_write_removes_its_files() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let copy = format!(
        "COPY (FROM range(1000000000000000)) TO '{}' OPTIONS ('file_size' '10K')",
        folder.path("out")
    );
    thread::scope(|scope| {
        let writer = scope.spawn(|| run(&session, &copy));
        let staged = folder.path("out/_pelton/*/*");
        while glob::glob(&staged).unwrap().count() < 3 && !writer.is_finished() {
            thread::sleep(Duration::from_millis(2));
        }
        session.cancel_all();
        assert_eq!(writer.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    });
    drop(session);
    assert!(pelton::wait_for_writes(Duration::from_secs(120)));
    assert_eq!(tree(&folder.path("")), [""; 0]);
}
