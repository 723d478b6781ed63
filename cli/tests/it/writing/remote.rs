//! In the object stores that `scripts/with-stores` starts.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use super::relay::{self, Fate};
use super::{NEW, OLD, Table, assert_one_turning_point};
use crate::stores::s3_endpoint;
use crate::support::{Folder, Outcome, Running, wait_until};

pub fn table(scheme: &str, name: &str) -> Table {
    Table::with_old_data(format!("{scheme}://pelton/writing-{:x}/{name}", rand::random::<u64>()))
}

pub fn through(endpoint: &str, folder: &Folder, sql: &str) -> Command {
    let mut command = folder.command(&["sql", "--gpu", "off", "-e", sql]);
    command.env("AWS_ENDPOINT_URL", endpoint).env("NO_PROXY", "127.0.0.1");
    command
}

fn changes_store(request: &str) -> bool {
    !request.starts_with("GET") && !request.starts_with("HEAD")
}

/// Side by side, since each may wait for a dead writer's lease to end.
fn check_all(tables: &[Table]) -> Vec<bool> {
    thread::scope(|scope| {
        let checks: Vec<_> =
            tables.iter().map(|table| scope.spawn(|| table.check_whole())).collect();
        checks.into_iter().map(|check| check.join().unwrap()).collect()
    })
}

#[test]
fn a_kill_at_any_request_leaves_the_old_data_or_the_new() {
    let Some(server) = s3_endpoint() else { return };
    let killed_at_each_step = |name| {
        let (folder, mut tables) = (Folder::new(), Vec::new());
        for step in 0.. {
            let table = table("s3", name);
            let changes = Arc::new(AtomicUsize::new(0));
            let counted = Arc::clone(&changes);
            let endpoint = relay::start(&server, move |request| {
                let is_held =
                    changes_store(request) && counted.fetch_add(1, Ordering::SeqCst) >= step;
                if is_held { Fate::Hangs } else { Fate::Passes }
            });
            let mut running = Running::start(&mut through(&endpoint, &folder, &table.overwrite()));
            tables.push(table);
            wait_until("the write gets to its step", || {
                changes.load(Ordering::SeqCst) > step || running.child.try_wait().unwrap().is_some()
            });
            running.child.kill().unwrap();
            if let Outcome { status: Some(status), messages, .. } = running.wait() {
                assert_eq!(status, 0, "{messages}");
                break;
            }
        }
        tables
    };
    let (folders, files) = (killed_at_each_step("t/"), killed_at_each_step("t.parquet"));
    let count = folders.len();
    let is_new = check_all(&folders.into_iter().chain(files).collect::<Vec<_>>());
    assert_one_turning_point(&is_new[..count]);
    assert_one_turning_point(&is_new[count..]);
}

#[test]
fn a_failed_request_gives_an_error_that_tells_the_truth() {
    let Some(server) = s3_endpoint() else { return };
    let (folder, mut tables, mut verdicts) = (Folder::new(), Vec::new(), Vec::new());
    for fate in [Fate::Fails, Fate::SeemsToFail] {
        for step in 0.. {
            let table = table("s3", "t/");
            let changes = Arc::new(AtomicUsize::new(0));
            let counted = Arc::clone(&changes);
            let endpoint = relay::start(&server, move |request| {
                let is_hit =
                    changes_store(request) && counted.fetch_add(1, Ordering::SeqCst) == step;
                if is_hit { fate(500) } else { Fate::Passes }
            });
            let outcome = Outcome::of(
                through(&endpoint, &folder, &table.overwrite()).env("AWS_MAX_ATTEMPTS", "1"),
            );
            verdicts.push(
                outcome.status == Some(0) || outcome.messages.contains("data was committed and"),
            );
            if outcome.status != Some(0) {
                outcome.fails(1, &["cannot write to", &table.path, "500"]);
            }
            tables.push(table);
            if changes.load(Ordering::SeqCst) <= step {
                break;
            }
        }
    }
    assert!(verdicts.contains(&false));
    assert_eq!(check_all(&tables), verdicts);
}

#[test]
fn passing_failures_are_retried_without_duplicates() {
    let Some(server) = s3_endpoint() else { return };
    let (folder, table, seen) = (Folder::new(), table("s3", "t/"), Mutex::new(Vec::new()));
    let endpoint = relay::start(&server, move |request| {
        let mut seen = seen.lock().unwrap();
        let is_first = !seen.contains(&request.to_owned());
        seen.push(request.to_owned());
        if is_first && changes_store(request) { Fate::SeemsToFail(503) } else { Fate::Passes }
    });
    let append = table.copy("SELECT 'new' AS age, value AS k FROM range(4, 6)", "append");
    let outcome = Outcome::of(&mut through(&endpoint, &folder, &append));
    assert_eq!((outcome.status, outcome.messages.as_str()), (Some(0), "2 rows\n"));
    assert_eq!(table.read(), format!("{OLD},new 4,new 5"));
}

#[test]
fn a_prefix_is_enough_to_read_and_write() {
    let Some(server) = s3_endpoint() else { return };
    let (folder, table) = (Folder::new(), table("s3", "t/"));
    let endpoint = relay::start(&server, |request| {
        let is_inside =
            request.replace("%2F", "/").contains("/t/") || !request.contains("list-type");
        if is_inside { Fate::Passes } else { Fate::Fails(403) }
    });
    let outcome = Outcome::of(&mut through(&endpoint, &folder, &table.overwrite()));
    assert_eq!((outcome.status, table.read().as_str()), (Some(0), NEW), "{outcome:?}");
}

#[test]
fn both_stores_take_odd_names_large_files_and_rival_writers() {
    if s3_endpoint().is_none() {
        return;
    }
    for scheme in ["s3", "az"] {
        let table = table(scheme, "t/");
        let odd = "SELECT 'odd' AS age, 'a/../b %20+é?#' AS k";
        thread::scope(|scope| {
            (0..3).for_each(|_| drop(scope.spawn(|| table.query(&table.copy(odd, "append")))))
        });
        assert_eq!(table.read(), OLD.to_owned() + &",odd a/../b %20+é?#".repeat(3));
        table.query(&table.copy(odd, "overwrite"));
        assert_eq!(table.read(), "odd a/../b %20+é?#");

        let large = table.path.replace("/t/", "/large.arrow");
        table.query(&format!("COPY (FROM range(2500000)) TO '{large}'"));
        assert_eq!(table.query(&format!("SELECT sum(value) FROM '{large}'")), "3124998750000");
    }
}
