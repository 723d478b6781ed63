//! Closures that fail, and workers that are lost.

use std::io::Write;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};

use pelton::{Data, Dataset, ErrorKind, GpuMode, Wait};
use serde::{Deserialize, Serialize};

use super::{assert_fails, cluster, contents, everywhere};
use crate::support::session;

pub fn note(path: &Path, line: &str) {
    let file = std::fs::OpenOptions::new().append(true).create(true).open(path);
    file.unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
}

fn kill(process: u32) {
    // SAFETY: `kill` has no preconditions.
    assert_eq!(unsafe { libc::kill(process as i32, libc::SIGKILL) }, 0);
}

/// Kills the worker that has the first partition of a cached dataset.
pub fn kill_a_worker_of<T: Data>(cached: &Dataset<T>) {
    let workers = || cached.map_partitions(|_| [parent_id()]).collect().unwrap();
    let (first, again) = (workers(), workers());
    assert_eq!(first, again, "tasks go to the worker that has their partition");
    kill(first[0]);
}

fn is_first_time(marker: &PathBuf) -> bool {
    std::fs::File::create_new(marker).is_ok()
}

#[test]
fn an_error_or_a_panic_fails_the_job_with_its_message() {
    everywhere(|session| {
        let (words, calls) =
            (session.parallelize(["1", "x"].map(String::from)), session.accumulator::<i64>());
        assert_fails(
            words.try_map(|word| word.parse::<u8>()).count(),
            "invalid digit found in string",
        );
        let panicking = words.map(|word| assert!(word != "x", "no {word} here"));
        assert_fails(panicking.count(), "a closure panicked: no x here");
        assert_fails(words.pipe(&["sh", "-c", "echo why >&2; exit 3"]).count(), "after 4 attempts");
        assert_fails(words.pipe(&["no-such-program"]).count(), "cannot start the command 'no-such");
        assert_fails(words.repartition(0).map(drop).count(), "1 to 10000 partitions, not 0");
        assert_fails(words.sample(1.5, 0).count(), "not 1.5");
        words.for_each_with(calls.clone(), |calls, _| calls.add(1)).unwrap();
        assert_eq!(calls.value(), 2);
    });
}

#[test]
fn a_type_that_cannot_travel_is_refused() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Sparse {
        #[serde(skip_serializing_if = "Option::is_none", default)]
        first: Option<u8>,
        second: u8,
    }
    let items = session(GpuMode::Off).range(0..9).map(|_| Sparse { first: None, second: 0 });
    assert_fails(items.collect(), "skip_serializing_if");
}

#[test]
fn a_crash_fails_only_the_attempt_which_then_counts_once() {
    let (session, folder) = (cluster(), tempfile::tempdir().unwrap());
    let seen = session.accumulator::<i64>();
    let numbers = session.range(0..100).map_with(
        (seen.clone(), folder.path().join("crashed")),
        |(seen, marker), n| {
            seen.add(1);
            if n == 99 && is_first_time(marker) {
                kill(std::process::id());
            }
            n
        },
    );
    assert_eq!((numbers.count().unwrap(), seen.value()), (100, 100));
    assert!(folder.path().join("crashed").exists());
    let crashing = numbers.map(|_| kill(std::process::id()));
    assert_fails(
        crashing.count(),
        "after 4 attempts: the job's program ended in a task, with signal: 9",
    );
    assert_eq!(numbers.count().unwrap(), 100);
}

#[test]
fn only_what_a_lost_worker_had_is_computed_again() {
    let (session, log) = (cluster(), tempfile::NamedTempFile::new().unwrap());
    let seen = session.accumulator::<f64>();
    let cached =
        session.range(0..2).map_with((log.path().to_owned(), seen.clone()), |(log, seen), n| {
            note(log, &n.to_string());
            seen.add(0.5);
            n
        });
    let cached = cached.cache();
    let frame = cached.to_frame().unwrap().aggregate(&[], &["count(*)"]).unwrap();
    kill_a_worker_of(&cached);
    assert_eq!(frame.to_dataset::<i64>().collect().unwrap(), [2]);
    assert_eq!(cached.collect().unwrap(), [0, 1]);
    let calls = std::fs::read_to_string(log).unwrap();
    assert_eq!((super::sorted(calls.lines()), seen.value()), (vec!["0", "0", "1"], 1.0));
}

#[test]
fn a_worker_can_be_lost_in_the_middle_of_a_shuffle() {
    let (session, folder) = (cluster(), tempfile::tempdir().unwrap());
    let sums = session.range(0..1000).map(|n| (n % 10, n)).reduce_by_key(|a, b| a + b);
    let sums = sums.map_with(folder.path().join("killed"), |marker, pair| {
        if is_first_time(marker) {
            kill(parent_id());
        }
        pair
    });
    assert_eq!(contents(sums), Vec::from_iter((0..10).map(|key| (key, 49_500 + 100 * key))));
    assert!(folder.path().join("killed").exists());
}

#[test]
fn rows_that_could_differ_are_not_mixed_with_those_made_again() {
    let session = cluster();
    let shuffled = session.sql("SELECT value FROM range(50000) ORDER BY random()").wait().unwrap();
    let cached = shuffled.to_dataset::<i64>().cache();
    kill_a_worker_of(&cached);
    assert_eq!(contents(cached), Vec::from_iter(0..50_000));
}

#[test]
fn an_endless_job_can_be_cancelled() {
    everywhere(|session| {
        let started = tempfile::NamedTempFile::new().unwrap();
        let endless =
            session.range(0..u64::MAX).filter_with(started.path().to_owned(), |started, &n| {
                (n == 0).then(|| note(started, "")).is_some()
            });
        let running = std::thread::spawn(move || endless.count());
        while started.as_file().metadata().unwrap().len() == 0 {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        session.cancel_all();
        assert_eq!(running.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
        assert_eq!(session.range(0..5).count().unwrap(), 5);
    });
}
