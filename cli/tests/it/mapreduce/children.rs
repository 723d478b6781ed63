//! Commands that fail, hang or misbehave.

use std::path::Path;

use super::{MASTERS, job, parts, with_input};
use crate::support::{Folder, Outcome, Running, wait_until};

fn with_script(script: &str) -> Folder {
    let folder = with_input("line\n".repeat(400_000));
    folder.write("script", script);
    folder
}

const FLAGS: [&str; 5] = ["-mapper", "sh script", "-numReduceTasks", "0", "-Dmapred.map.tasks=1"];

#[test]
fn a_retried_task_counts_once() {
    let folder = with_script(
        "echo 'reporter:counter:Mine,Some lines,2' >&2; echo reporter:counter:Mine,Some lines,3 >&2
         echo reporter:status:nearly >&2; echo ${mapreduce_task_attempt_id##*_}
         case $mapreduce_task_attempt_id in *_2) ;; *) exit 1; esac",
    );
    for master in MASTERS {
        let outcome = job(&folder, &[&FLAGS[..], &[master]].concat());
        assert!(outcome.messages.contains("Mine\n    Some lines=5\n"), "{outcome:?}");
        assert!(outcome.messages.contains("Status of m_000000: nearly"), "{outcome:?}");
        assert_eq!(std::fs::read_to_string(folder.path("out/part-00000")).unwrap(), "2\t\n");
    }
}

#[test]
fn a_failure_shows_the_end_of_standard_error() {
    let folder = with_script("echo x >> attempts; seq 200000 >&2; printf 'the cause' >&2; exit 7");
    for master in MASTERS {
        let outcome =
            job(&folder, &[&FLAGS[..], &[master, "-Dmapreduce.map.maxattempts=3"]].concat());
        assert_eq!(outcome.status, Some(1));
        let error = outcome
            .messages
            .split_once("error: after 3 attempts: the mapper 'sh script' on file:")
            .unwrap()
            .1;
        assert!(
            error.contains("exit status: 7")
                && error.ends_with("200000\nthe cause\n")
                && error.len() < 3000
        );
        assert!(!folder.path("out").exists());
    }
    assert_eq!(std::fs::read_to_string(folder.path("attempts")).unwrap(), "x\n".repeat(6));
    assert_eq!(
        parts(&folder, &[&FLAGS[..], &["-Dstream.non.zero.exit.is.failure=false"]].concat()),
        [""]
    );
}

#[test]
fn no_use_of_its_streams_causes_a_deadlock() {
    for (script, expected) in [
        ("head -n 1", "line\t\n"),
        ("exec <&-; echo deaf", "deaf\t\n"),
        ("head -c 9000000 /dev/zero >&2; wc -l", "400000\t\n"),
        ("exec >&-; cat >&2", ""),
    ] {
        assert_eq!(parts(&with_script(script), &FLAGS), [expected], "{script}");
    }
    assert_eq!(
        parts(&with_script("yes | head -n 900000; cat"), &FLAGS)[0].lines().count(),
        1_300_000
    );
}

/// The script leaves a process behind, whose number it notes.
const STRAGGLER: &str = "sleep 1000 >&- & echo $! > next; mv next straggler;";

fn assert_straggler_ends(folder: &Folder) {
    let id = std::fs::read_to_string(folder.path("straggler")).unwrap();
    let state = || std::fs::read_to_string(Path::new("/proc").join(id.trim()).join("stat"));
    wait_until("it ends", || state().map_or(true, |state| state.contains(") Z ")));
}

#[test]
fn a_silent_task_times_out_and_a_reporting_one_does_not() {
    let flags =
        [&FLAGS[..], &["-Dmapred.task.timeout=1500", "-Dmapred.map.max.attempts=1"]].concat();
    let folder = with_script(&format!("{STRAGGLER} wait"));
    job(&folder, &flags).fails(1, &["timed out"]);
    assert_straggler_ends(&folder);
    let folder = with_script(&format!(
        "{STRAGGLER} for n in $(seq 20); do echo reporter:status:$n >&2; sleep 0.1; done"
    ));
    assert_eq!(parts(&folder, &flags), [""]);
    assert_straggler_ends(&folder);
}

#[test]
fn nothing_outlives_the_client() {
    for (signal, master) in
        [(libc::SIGINT, MASTERS[0]), (libc::SIGKILL, MASTERS[0]), (libc::SIGKILL, MASTERS[1])]
    {
        let folder = with_script(&format!("cd \"$BACK\"; {STRAGGLER} wait"));
        std::fs::create_dir(folder.path("scratch")).unwrap();
        let mut command = folder.command(&[
            "mapreduce",
            "-input",
            "in",
            "-output",
            "out",
            "-file",
            "script",
            master,
        ]);
        let client = Running::start(
            command.args(FLAGS).env("BACK", folder.path("")).env("TMPDIR", folder.path("scratch")),
        );
        wait_until("the mapper starts", || folder.path("straggler").exists());
        client.signal(signal);
        assert_straggler_ends(&folder);
        let is_folder = |name: &String| folder.path("scratch").join(name).is_dir();
        wait_until("its files are gone", || !folder.list("scratch").iter().any(is_folder));
    }
}

#[test]
fn an_open_cluster_runs_no_commands_unless_it_is_told_to() {
    let folder = with_input("a\n");
    let scheduler = folder.start(&["scheduler", "--listen=0.0.0.0:0", "--insecure"]);
    let master =
        format!("--master=pelton://127.0.0.1:{}", scheduler.message().rsplit(':').next().unwrap());
    let run = |flags: &[&str]| -> Outcome {
        let mut worker = folder.start(&[&["worker", &master, "--gpu=off"], flags].concat());
        assert!(scheduler.message().contains("has joined"));
        let outcome = job(&folder, &["-mapper", "cat", &master]);
        worker.child.kill().unwrap();
        assert!(scheduler.message().contains("was lost"));
        outcome
    };
    run(&[]).fails(1, &["--allow-user-code"]);
    assert_eq!(run(&["--allow-user-code"]).status, Some(0));
}
