//! Scratch files, however a process ends. `scripts/acceptance memory` checks the resident memory.
#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Folder, Outcome, Running, wait_until};

const FLAGS: [&str; 6] = ["sql", "--gpu=off", "--memory=1M", "--conf", "scratch=.", "-e"];

/// The files that a process has open in a folder, with or without a name.
fn open_files(pelton: &Running, folder: &Path) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", pelton.child.id())).unwrap();
    let targets = descriptors.flatten().flat_map(|entry| fs::read_link(entry.path()));
    targets.filter(|target| target.starts_with(folder)).count()
}

#[test]
fn no_scratch_file_outlasts_ctrl_c_or_a_kill() {
    let endless = "SELECT value FROM range(1000000000000000000) ORDER BY value % 7";
    for is_killed in [false, true] {
        let folder = Folder::new();
        let path = folder.path("").canonicalize().unwrap();
        let mut pelton = folder.start(&[&FLAGS[..], &[endless]].concat());
        wait_until("the sort spills", || open_files(&pelton, &path) > 0);
        if is_killed {
            pelton.child.kill().unwrap()
        } else {
            pelton.interrupt()
        }
        assert_eq!(pelton.wait().status, (!is_killed).then_some(130));
        assert_eq!(folder.list(""), [""; 0]);
    }
}

#[test]
fn a_query_gives_its_disk_space_back_while_the_process_lives() {
    let folder = Folder::new();
    let path = folder.path("").canonicalize().unwrap();
    let mut pelton = folder.start(&[&FLAGS[..5], &["--format=csv"]].concat());
    pelton.send("SELECT count(*) FROM range(200000) a JOIN range(200000) b USING (value);");
    assert_eq!([pelton.line(), pelton.line()], ["count(*)", "200000"]);
    wait_until("the files are closed", || open_files(&pelton, &path) == 0);
    pelton.finish().quiet();
}

#[test]
fn a_full_scratch_disk_is_a_clear_error() {
    let rows = "(SELECT value % 299993 AS k FROM range(300000))";
    for query in [
        format!("SELECT k FROM {rows} ORDER BY k"),
        format!("SELECT k, count(*) FROM {rows} GROUP BY k"),
        format!("SELECT count(*) FROM {rows} a JOIN {rows} b USING (k)"),
    ] {
        let folder = Folder::new();
        // The small disk is in a mount namespace that ends with the process.
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c"]);
        command.arg(r#"mount -t tmpfs -o size=256k small "$0" && cd "$0" && exec "$@""#);
        command.arg(folder.path("")).arg(env!("CARGO_BIN_EXE_pelton")).args(FLAGS).arg(query);
        let name = folder.path("").file_name().unwrap().to_str().unwrap().to_owned();
        Outcome::of(&mut command).fails(1, &["the disk is full", &name, "'scratch'"]);
    }
}
