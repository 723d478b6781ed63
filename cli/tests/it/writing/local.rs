//! On a disk.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{OLD, Table, assert_one_turning_point};
use crate::support::{Folder, Outcome, wait_until};

fn table_in(folder: &Folder, name: &str) -> Table {
    Table::with_old_data(format!("{}{name}", folder.path("").display()))
}

/// A folder with `die.so`, which kills a process before one of its changes to files.
pub fn killer() -> Folder {
    let tools = Folder::new();
    tools.write("die.c", include_str!("die.c"));
    let mut compiler = Command::new("cc");
    compiler
        .args(["-shared", "-fPIC", "-o", "die.so", "die.c", "-ldl"])
        .current_dir(tools.path(""));
    assert!(compiler.status().unwrap().success());
    tools
}

#[cfg(target_os = "linux")]
#[test]
fn a_kill_at_any_step_leaves_the_old_data_or_the_new() {
    let tools = killer();
    for name in ["t/", "t.parquet"] {
        let mut is_new = Vec::new();
        for step in 0.. {
            let folder = Folder::new();
            let table = table_in(&folder, name);
            let mut command = folder.command(&["sql", "--gpu", "off", "-e", &table.overwrite()]);
            command.env("LD_PRELOAD", tools.path("die.so")).env("DIE_AT_STEP", step.to_string());
            let outcome = Outcome::of(&mut command);
            is_new.push(table.check_whole());
            assert_eq!(folder.list(""), [name.trim_end_matches('/')], "step {step}");
            if name == "t/" {
                let names = folder.list(name);
                assert!(
                    names[0] == "_SUCCESS" && names[1..].iter().all(|n| n.starts_with("k=")),
                    "step {step}: {names:?}"
                );
            }
            if outcome.status.is_some() {
                assert_eq!(outcome.status, Some(0), "{outcome:?}");
                break;
            }
        }
        assert_one_turning_point(&is_new);
    }
}

#[test]
fn ctrl_c_leaves_the_old_data_and_nothing_else() {
    let folder = Folder::new();
    let table = table_in(&folder, "t/");
    let endless = "COPY (FROM range(1000000000000000)) TO 't/' OPTIONS ('mode' 'overwrite', 'file_size' '1M')";
    let running = folder.start(&["sql", "--gpu", "off", "-e", endless]);
    wait_until("a task has written a file", || {
        let jobs = folder.path("t/_pelton").read_dir().into_iter().flatten().flatten();
        jobs.flat_map(|job| job.path().read_dir()).flatten().count() > 0
    });
    assert_eq!(table.read(), OLD);
    running.interrupt();
    assert_eq!(running.wait().status, Some(130));
    assert_eq!(folder.list("t"), ["_SUCCESS", "k=1", "k=2", "k=3"]);
    assert_eq!(table.read(), OLD);
}

#[test]
fn a_disk_that_takes_no_more_leaves_the_old_data() {
    let folder = Folder::new();
    let table = table_in(&folder, "t/");
    let large = "COPY (FROM range(100000)) TO 't/' STORED AS CSV OPTIONS ('mode' 'overwrite')";
    let mut command = folder.command(&["sql", "--gpu", "off", "-e", large]);
    // SAFETY: both calls are safe between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 4096, rlim_max: 4096 });
            Ok(())
        });
    }
    Outcome::of(&mut command).fails(1, &["cannot write to 't/'", "too large"]);
    assert_eq!(folder.list("t"), ["_SUCCESS", "k=1", "k=2", "k=3"]);
    assert_eq!(table.read(), OLD);
}

#[test]
fn an_overwrite_refuses_a_folder_that_is_no_table() {
    for other in ["notes.txt", "k=1/report.pdf", "orders/part-00000.parquet"] {
        let folder = Folder::new();
        let table = table_in(&folder, "t/");
        let path = folder.path("t").join(other);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "kept").unwrap();
        let copy = table.copy("SELECT 'new' AS age, 1 AS k", "overwrite");
        folder.run(&["sql", "-e", &copy]).fails(1, &[other, "no file of a table"]);
        fs::remove_file(path).unwrap();
        assert_eq!(table.read(), OLD);
    }
}

#[test]
fn an_overwrite_keeps_permissions() {
    let folder = Folder::new();
    let tables = ["t.parquet", "t/"].map(|name| table_in(&folder, name));
    let first_in = |partition: &str| folder.path(partition).join(&folder.list(partition)[0]);
    for path in [folder.path("t.parquet"), first_in("t/k=2")] {
        fs::set_permissions(path, Permissions::from_mode(0o600)).unwrap();
    }
    tables.iter().for_each(|table| drop(table.query(&table.overwrite())));
    for path in [folder.path("t.parquet"), first_in("t/k=5")] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}
