//! The default budget, resident memory, and scratch files however a process ends.
//! `scripts/acceptance memory` checks the resident memory at full size.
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

/// `pelton` in a mount namespace whose cgroup seems to have this limit.
fn in_container(folder: &Folder, bytes: u64) -> Command {
    let script = format!(
        "mount -t tmpfs groups /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory && \
         echo {bytes} | tee /sys/fs/cgroup/memory/memory.limit_in_bytes >/sys/fs/cgroup/memory.max && \
         exec \"$@\""
    );
    let launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", &script, "sh"];
    let mut command = folder.command_after(&launcher.map(String::from));
    command.args(["sql", "--gpu=off", "--format=csv"]);
    command
}

#[test]
fn with_no_flags_a_sort_spills_within_the_limit_of_its_container() {
    let folder = Folder::new();
    let sql = "SHOW memory; EXPLAIN ANALYZE VERBOSE SELECT value FROM range(3000000) ORDER BY -value % 1000";
    let out = Outcome::of(in_container(&folder, 176 << 20).args(["-e", sql])).quiet();
    assert!(out.contains(&format!("memory,{}", 32 << 20)), "{out}");
    let sort = out.lines().find(|line| line.contains("SortExec")).unwrap();
    assert!(sort.contains("spill_count=") && !sort.contains("spill_count=0"), "{sort}");
}

#[test]
fn the_workers_of_a_local_cluster_divide_the_default_budget() {
    let folder = Folder::new();
    let sql = "SELECT cardinality(array_agg(repeat('x', 1000) || value)) FROM range(100000)";
    let mut pelton = in_container(&folder, 248 << 20);
    pelton.args(["--master=local-cluster[2]", "-e", sql]);
    Outcome::of(&mut pelton).fails(1, &["out of memory", "40.0 MiB"]);
}

#[test]
fn a_value_that_the_machine_cannot_hold_is_refused() {
    for call in
        ["repeat('ab', n)", "range(0, n, 2)", "array_repeat(1, n)", "lpad('', n)", "space(n::INT)"]
    {
        let sql =
            format!("SELECT {call} IS NULL FROM (SELECT 30000000 + value AS n FROM range(2))");
        let refused = Outcome::of(in_container(&Folder::new(), 176 << 20).args(["-e", &sql]));
        refused.fails(1, &["more than this machine can hold"]);
    }
}

fn peak_bytes(pelton: &Running) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", pelton.child.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.split_whitespace().next().unwrap().parse::<u64>().unwrap() << 10
}

#[test]
fn windows_lists_and_wide_rows_keep_to_the_budget() {
    let texts =
        "(SELECT value, CAST(repeat('x', 1000) || value AS VARCHAR) AS s FROM range(400000))";
    for (sql, answer) in [
        (format!("SELECT max(r + length(s)) FROM (SELECT s, row_number() OVER (ORDER BY value) AS r FROM {texts})"), "401006"),
        (format!("SELECT sum(cardinality(a)) FROM (SELECT array_agg(s) AS a FROM {texts} GROUP BY value % 1000)"), "400000"),
        ("SELECT count(*) FROM (SELECT unnest(range(0, 5000)) FROM range(9000))".into(), "45000000"),
        ("SELECT max(length(s)) FROM (SELECT repeat('x', 50000) || value AS s FROM range(8000) ORDER BY 1 OFFSET 1)".into(), "50004"),
    ] {
        let folder = Folder::new();
        let flags = ["sql", "--gpu=off", "--master=local[2]", "--memory=64M", "--format=csv"];
        let mut pelton = folder.start(&flags);
        pelton.send("SELECT 1;");
        assert_eq!([pelton.line(), pelton.line()][1], "1");
        let idle = peak_bytes(&pelton);
        pelton.send(format!("{sql};"));
        assert_eq!([pelton.line(), pelton.line()][1], answer);
        let growth = (peak_bytes(&pelton) - idle) >> 20;
        assert!(growth < 220, "{growth} MiB for {sql}");
    }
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
