//! Closed pipes and Ctrl-C. `scripts/acceptance interrupt` checks how soon Ctrl-C takes effect.

use std::fs::File;
use std::io::{self, Read};

use crate::support::{ENDLESS, Folder, Outcome, Running, wait_until};

const ENDLESS_ROWS: &str = "SELECT * FROM range(1000000000000000000)";

#[test]
fn rows_are_streamed_and_a_closed_pipe_is_success() {
    let folder = Folder::new();
    for format in ["table", "csv", "tsv", "json", "jsonl"] {
        let (mut reader, writer) = io::pipe().unwrap();
        let arguments = ["sql", "--format", format, "-e", ENDLESS_ROWS];
        let pelton = Running::start(folder.command(&arguments).stdout(writer));
        reader.read_exact(&mut [0; 1000]).unwrap();
        drop(reader);
        pelton.wait().quiet();
    }
}

#[test]
fn every_command_takes_a_closed_pipe() {
    let folder = Folder::new();
    for arguments in [&["devices"][..], &["bench", "tpch", "--print-sql=0"], &["--help"]] {
        let (_, writer) = io::pipe().unwrap();
        Outcome::of(folder.command(arguments).stdout(writer)).quiet();
    }
}

#[test]
fn a_closed_standard_error_stops_nothing() {
    let folder = Folder::new();
    let (_, writer) = io::pipe().unwrap();
    let arguments = ["sql", "--timing", "--format=csv", "-e", "SELECT 1 AS a; SELECT 2 AS b"];
    assert_eq!(Outcome::of(folder.command(&arguments).stderr(writer)).quiet(), "a\n1\nb\n2\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_a_failure() {
    let folder = Folder::new();
    let full = File::options().write(true).open("/dev/full").unwrap();
    Outcome::of(folder.command(&["sql", "-e", "SELECT 1"]).stdout(full))
        .fails(1, &["cannot write the output", "No space"]);
}

/// Interrupts whatever follows a first statement, which shows that the process is listening.
#[track_caller]
fn interrupt_after_start(rest: &str) {
    let folder = Folder::new();
    let mut pelton = folder.start(&["sql", "--format=jsonl"]);
    pelton.send(format!("SELECT 1 AS a; {rest}"));
    assert_eq!(pelton.line(), r#"{"a":1}"#);
    pelton.interrupt();
    let outcome = pelton.wait();
    assert_eq!((outcome.status, outcome.out.as_str()), (Some(130), ""), "{outcome:?}");
}

#[test]
fn ctrl_c_stops_a_query_and_those_after_it() {
    interrupt_after_start(&format!("{ENDLESS}; SELECT 3;"));
}

#[test]
fn ctrl_c_stops_a_wait_for_input() {
    interrupt_after_start("");
}

#[test]
fn ctrl_c_counts_even_if_it_also_ends_the_input() {
    let folder = Folder::new();
    let mut pelton = folder.start(&["sql", "--format=jsonl"]);
    pelton.send("SELECT 1 AS a;");
    pelton.line();
    pelton.interrupt();
    assert_eq!(pelton.finish().status, Some(130));
}

#[test]
fn ctrl_c_stops_a_wait_for_the_reader() {
    let folder = Folder::new();
    let (mut reader, writer) = io::pipe().unwrap();
    let pelton = Running::start(folder.command(&["sql", "-e", ENDLESS_ROWS]).stdout(writer));
    reader.read_exact(&mut [0]).unwrap();
    pelton.interrupt();
    assert_eq!(pelton.wait().status, Some(130));
}

#[test]
fn an_interrupted_generator_leaves_no_table() {
    let folder = Folder::new();
    let pelton = folder.start(&["gen", "tpch", "--scale=10", "--output=."]);
    wait_until("it starts to write", || !folder.list(".").is_empty());
    pelton.interrupt();
    assert_eq!(pelton.wait().status, Some(130));
    let names = folder.list(".");
    assert!(names.iter().all(|name| name.starts_with(".unfinished")), "{names:?}");
}
