//! A worker's own budget and scratch disk.

use super::rig::Rig;

const ROWS: &str = "(SELECT value % 299993 AS k, value FROM range(300000))";
const SMALL: [&str; 2] = ["--gpu=off", "--memory=1M"];

#[test]
fn a_worker_spills_past_its_budget() {
    let rig = Rig::new();
    let _worker = rig.worker_on(&Vec::new(), &SMALL);
    let join = format!("SELECT count(*) AS n FROM {ROWS} a JOIN {ROWS} b USING (k)");
    let groups = format!("SELECT count(*) AS n FROM (SELECT k FROM {ROWS} GROUP BY k)");
    for (query, answer) in [(join, "n\n300014\n"), (groups, "n\n299993\n")] {
        assert_eq!(rig.start(&query).finish().quiet(), answer);
        let job = rig.jobs(&[]).pop().unwrap();
        let spilled =
            rig.jobs(&["show", &job[0]]).into_iter().map(|attempt| attempt[9].parse::<u64>());
        assert!(spilled.map(Result::unwrap).sum::<u64>() > 1 << 20, "{query}");
    }
}

#[test]
fn a_full_disk_in_a_shuffle_is_a_clear_error_and_the_worker_goes_on() {
    let rig = Rig::new();
    let disk = rig.folder.path("disk");
    std::fs::create_dir(&disk).unwrap();
    let disk = disk.to_str().unwrap();
    // The small disk is in a mount namespace that ends with the worker.
    let mount = r#"mount -t tmpfs -o size=256k small "$0" && exec "$@""#;
    let host = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, disk].map(String::from);
    let _worker =
        rig.worker_on(&host.into(), &[SMALL[0], SMALL[1], &format!("--conf=scratch={disk}")]);
    let rows = rig.start("SELECT md5(v || '-' || value) FROM 'rows/', range(100)");
    rows.finish().fails(1, &["the disk is full", disk]);
    assert_eq!(rig.start("SELECT sum(v) AS v FROM 'rows/'").finish().quiet(), "v\n1999000\n");
}
