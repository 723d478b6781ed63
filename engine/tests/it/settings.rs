//! Settings, from the builder, the session and SQL.

use std::collections::BTreeMap;

use pelton::{ErrorKind, GpuMode, Session};

use crate::support::{assert_mentions, error, rows, session};

#[test]
fn every_way_reaches_the_same_setting() {
    let session = Session::builder().gpu_memory(1024).set("GPU.Mode", "off").build().unwrap();
    assert_eq!(session.get("gpu.memory").unwrap().unwrap(), "1024");
    rows(&session, "SET gpu.memory = '2K'");
    assert_eq!(session.get("gpu.memory").unwrap().unwrap(), "2048");
    session.set("planner.reorder_joins", "false").unwrap();
    rows(&session, "RESET gpu.memory");
    assert_eq!(rows(&session, "SHOW gpu.memory"), ["gpu.memory 1024"]);
    assert_eq!(rows(&session, "SHOW planner.reorder_joins"), ["planner.reorder_joins false"]);
    assert!(rows(&session, "SHOW ALL").contains(&"gpu.mode off".into()));
    assert!(session.device().unwrap().is_none());
}

#[test]
fn the_manual_lists_every_setting_with_its_default() {
    let manual = include_str!("../../../docs/settings.md");
    let table = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` | "));
    let listed = BTreeMap::from_iter(table);
    let session = Session::new().unwrap();
    for line in rows(&session, "SHOW ALL") {
        let key = line.split(' ').next().unwrap();
        assert!(key.starts_with("datafusion.") || listed.contains_key(key), "{key} is not listed");
    }
    for (key, rest) in listed {
        let default = session.get(key).unwrap();
        if let Some((value, _)) = rest.strip_prefix('`').and_then(|rest| rest.split_once('`')) {
            session.set(key, value).unwrap();
            assert_eq!(session.get(key).unwrap(), default, "{key}");
        }
    }
}

#[test]
fn a_change_of_settings_keeps_the_tables() {
    let session = session(GpuMode::Off);
    for sql in ["CREATE TABLE t AS SELECT 7", "SET memory = '1G'", "CREATE VIEW v AS FROM t"] {
        rows(&session, sql);
    }
    rows(&session, "RESET memory");
    assert_eq!(rows(&session, "FROM v"), ["7"]);
}

#[test]
fn an_unknown_key_names_the_nearest() {
    let session = session(GpuMode::Off);
    assert_mentions(&error(&session, "SET gpu.mdoe = 'off'"), &["'gpu.mdoe'", "'gpu.mode'"]);
    assert_mentions(&error(&session, "SHOW batch_size"), &["'datafusion.execution.batch_size'"]);
}

#[test]
fn a_bad_value_changes_nothing() {
    let session = session(GpuMode::Off);
    for (key, value) in [
        ("gpu.mode", "fast"),
        ("gpu.memory", "-1"),
        ("gpu.segment_rows", "0"),
        ("memory", "lots"),
        ("scratch", "/no/such/folder"),
        ("datafusion.runtime.memory_limit", "1G"),
        ("timezone", "Mars/Olympus"),
        ("datafusion.execution.batch_size", "0"),
        ("datafusion.execution.target_partitions", "99999999"),
    ] {
        let before = session.get(key).unwrap();
        let error = session.set(key, value).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Setting);
        assert_mentions(&error.to_string(), &[value]);
        assert_eq!(session.get(key).unwrap(), before);
    }
}

#[test]
fn the_builder_refuses_what_it_cannot_give() {
    for master in ["local[0]", "local[x]", "yarn"] {
        let error = Session::builder().master(master).build().unwrap_err();
        assert_mentions(&error.to_string(), &[master, "local[N]"]);
    }
    let builder = Session::builder().gpu(GpuMode::Force).device("no such device");
    assert_eq!(builder.build().unwrap_err().kind(), ErrorKind::Device);
}
