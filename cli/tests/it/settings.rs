//! The flags of a job.

use crate::support::{Folder, Outcome, pelton};

#[track_caller]
fn setting(key: &str, flags: &[&str]) -> String {
    let show = format!("SHOW {key}");
    let out = pelton(&[&["sql", "--format=csv", "-e", &show], flags].concat()).quiet();
    out.trim_end().rsplit_once(',').unwrap().1.to_owned()
}

#[test]
fn each_flag_reaches_its_setting() {
    assert_eq!(setting("gpu.mode", &[]), "auto");
    assert_eq!(setting("gpu.mode", &["--gpu", "off"]), "off");
    assert_eq!(setting("gpu.device", &["--gpu=off", "--device", "H100"]), "H100");
    assert_eq!(setting("gpu.memory", &["--gpu-memory", "512M"]), "536870912");
    assert_eq!(setting("memory", &["--memory", "4G"]), "4294967296");
}

#[test]
fn the_master_sets_the_threads() {
    let partitions = "datafusion.execution.target_partitions";
    assert_eq!(setting(partitions, &["--master", "local[1]"]), "1");
    assert_eq!(setting(partitions, &["--master", "local[5]"]), "5");
    let cores = std::thread::available_parallelism().unwrap();
    assert_eq!(setting(partitions, &[]), cores.to_string());
    for master in ["local[0]", "local[two]", "local[99999999]", "yarn"] {
        pelton(&["sql", "--master", master, "-e", "SELECT 1"]).fails(2, &[master, "local[N]"]);
    }
}

#[test]
fn conf_sets_any_key_and_the_last_value_counts() {
    let flags = ["--conf", "gpu.dump_source=first", "--conf", "gpu.dump_source=a=b"];
    assert_eq!(setting("gpu.dump_source", &flags), "a=b");
    assert_eq!(setting("gpu.mode", &["--conf", "gpu.mode=off"]), "off");
    let sql = "SELECT TIMESTAMPTZ '2024-01-01 00:00:00Z' AS t";
    let zoned = pelton(&["sql", "--format=csv", "--conf", "timezone=+02:00", "-e", sql]);
    assert_eq!(zoned.quiet(), "t\n2024-01-01T02:00:00+02:00\n");
}

#[test]
fn sparks_dialect_takes_the_machines_zone_unless_one_is_set() {
    let hour = |flags: &[&str]| {
        let folder = Folder::new();
        let sql = "SELECT hour(timestamp_seconds(0)) AS h";
        let mut command = folder.command(&["sql", "--format=csv", "-e", sql]);
        Outcome::of(command.args(flags).env("TZ", "Asia/Tokyo")).quiet()
    };
    assert_eq!(hour(&["--conf=dialect=spark"]), "h\n9\n");
    assert_eq!(hour(&["--conf=timezone=+02:00", "--conf=dialect=spark"]), "h\n2\n");
    assert_eq!(hour(&[]), "h\n0\n");
}

#[test]
fn an_unknown_key_names_the_nearest() {
    let conf = |pair| pelton(&["sql", "--conf", pair, "-e", "SELECT 1"]);
    conf("gpu.memroy=1G").fails(2, &["'gpu.memroy'", "'gpu.memory'"]);
    conf("batchsize=10").fails(2, &["'datafusion.execution.batch_size'"]);
    pelton(&["sql", "-e", "SET gpu.mod = 'off'"]).fails(1, &["'gpu.mod'", "'gpu.mode'"]);
}

#[test]
fn a_bad_value_is_wrong_usage() {
    for (flag, value, advice) in [
        ("--gpu", "sometimes", "auto, off, force or strict"),
        ("--memory", "plenty", "4G"),
        ("--gpu-memory", "0", "4G"),
        ("--format", "xml", "jsonl"),
        ("--conf", "gpu.mode", "KEY=VALUE"),
        ("--conf", "gpu.mode=sometimes", "auto, off, force or strict"),
        ("--conf", "datafusion.execution.batch_size=many", "batch_size"),
    ] {
        let out = pelton(&["sql", flag, value, "-e", "SELECT 1"]).fails(2, &[advice]);
        assert_eq!(out, "");
    }
}

#[test]
fn the_settings_file_counts_unless_a_flag_overrides_it() {
    let folder = Folder::new();
    std::fs::create_dir_all(folder.path("config/pelton")).unwrap();
    let saved =
        "\u{feff}# Mine\r\nmaster = local[3]\r\nDialect = 'spark'\r\n\r\n[gpu]\r\nmode: off\r\n";
    folder.write("config/pelton/settings.ini", saved);
    let show = "SHOW gpu.mode; SHOW dialect; SHOW datafusion.execution.target_partitions";
    let values = |flags: &[&str]| {
        let shown = folder.run(&[&["sql", "--format=csv", "-e", show], flags].concat()).quiet();
        Vec::from_iter(shown.lines().skip(1).step_by(2).map(|line| line.split(',').nth(1).unwrap()))
            .join(" ")
    };
    assert_eq!(values(&[]), "off spark 3");
    assert_eq!(
        values(&["--gpu=auto", "--conf=dialect=pelton", "--master=local[5]"]),
        "auto pelton 5"
    );

    for (text, cause) in
        [("gpu.mod = off", "'gpu.mode'"), ("memory", "KEY = VALUE"), ("[gpu", "bracket")]
    {
        folder.write("config/pelton/settings.ini", text);
        folder.run(&["sql", "-e", "SELECT 1"]).fails(2, &["settings.ini", cause]);
    }
    let named =
        Outcome::of(folder.command(&["sql", "-e", "SELECT 1"]).env("PELTON_SETTINGS", "gone.ini"));
    named.fails(2, &["gone.ini"]);
}
