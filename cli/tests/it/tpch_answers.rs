//! All of TPC-H on a device and on clusters, against one process's CPU.

use std::process::Command;

use crate::cluster::Rig;
use crate::support::{Folder, Outcome, device_available};
use crate::tpch::generated;

/// At this scale every query has rows. At 0.01 and 0.02 some have none.
const SCALE: &str = "0.015";

/// So that a table of this size is divided among the workers.
const DIVIDED: [&str; 2] = [
    "--conf=cluster.single_task_bytes=20K",
    "--conf=datafusion.optimizer.repartition_file_min_size=1",
];
const AFTER_EACH: &str = "end\n1\n";

/// `subject` gives a `pelton sql` that runs in a folder.
fn agrees_with_the_cpu(folder: &Folder, subject: impl Fn() -> Command) {
    let define = |table: &String| {
        let path = folder.path("data").join(table);
        format!("CREATE EXTERNAL TABLE {table} STORED AS PARQUET LOCATION '{}/';", path.display())
    };
    let tables: String = folder.list("data").iter().map(define).collect();
    let queries = folder.run(&["bench", "tpch", "--data=data", "--print-sql=0"]).quiet();
    let script = tables + &queries.replace(";\n", "; SELECT 1 AS \"end\";\n");
    let run =
        |mut command: Command| Outcome::of(command.args(["--format=csv", "-e", &script])).quiet();
    let (expected, found) = (run(folder.command(&["sql", "--gpu=off"])), run(subject()));
    let [expected, found] =
        [&expected, &found].map(|out| Vec::from_iter(out.split_terminator(AFTER_EACH)));
    assert_eq!((expected.len(), found.len()), (22, 22));
    for (number, (expected, found)) in (1..).zip(expected.into_iter().zip(found)) {
        let has_values = expected.lines().nth(1).is_some_and(|row| row != "\"\"");
        assert!(has_values, "Q{number} has no rows to compare");
        assert!(expected == found, "Q{number}: expected\n{expected:.600}\ngot\n{found:.600}");
    }
}

fn agrees_with_flags(flags: &[&str]) {
    let folder = generated(SCALE);
    agrees_with_the_cpu(&folder, || folder.command(&[&["sql"], flags].concat()));
}

#[test]
fn strict() {
    if device_available() {
        agrees_with_flags(&["--gpu=strict"]);
    }
}

#[test]
fn cluster_off() {
    agrees_with_flags(&["--master=local-cluster[2]", "--gpu=off", DIVIDED[0], DIVIDED[1]]);
}

#[test]
fn cluster_force() {
    if device_available() {
        agrees_with_flags(&["--master=local-cluster[2]", "--gpu=force", DIVIDED[0], DIVIDED[1]]);
    }
}

#[test]
fn cluster_mixed() {
    if device_available() {
        let rig = Rig::new();
        let _workers = ["--gpu=off", "--gpu=force"].map(|mode| rig.worker_on(&Vec::new(), &[mode]));
        agrees_with_the_cpu(&generated(SCALE), || rig.client(&["sql", DIVIDED[0], DIVIDED[1]]));
        let attempts = rig.jobs(&[]).into_iter().flat_map(|job| rig.jobs(&["show", &job[0]]));
        let mut places = attempts.map(|attempt| attempt[5].clone());
        assert!(places.any(|place| place == "gpu") && places.any(|place| place == "cpu"));
    }
}
