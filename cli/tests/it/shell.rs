//! `pelton sql` on a terminal.

use std::fs::File;
use std::io::Write;
use std::os::fd::FromRawFd;
use std::ptr::null_mut;

use crate::support::{ENDLESS, Folder, Running};

/// Starts the shell, and gives its keyboard.
fn shell(folder: &Folder) -> (Running, File) {
    let (mut keyboard, mut terminal) = (0, 0);
    // SAFETY: the optional arguments are null, and on success both descriptors are new.
    let (keyboard, terminal) = unsafe {
        let status =
            libc::openpty(&mut keyboard, &mut terminal, null_mut(), null_mut(), null_mut());
        assert_eq!(status, 0);
        (File::from_raw_fd(keyboard), File::from_raw_fd(terminal))
    };
    (Running::start(folder.command(&["sql", "--format=jsonl"]).stdin(terminal)), keyboard)
}

#[test]
fn the_shell_prompts_outlives_an_error_and_ends_at_ctrl_d() {
    let folder = Folder::new();
    let (pelton, mut keyboard) = shell(&folder);
    keyboard.write_all(b"SELECT missing;\nSELECT\n2 AS a;\n\x04").unwrap();
    let outcome = pelton.wait();
    assert_eq!((outcome.status, outcome.out.as_str()), (Some(0), "{\"a\":2}\n"));
    for part in ["pelton> error: there is no column 'missing'", "pelton>      -> "] {
        assert!(outcome.messages.contains(part), "{outcome:?}");
    }
}

#[test]
fn ctrl_c_ends_only_the_statement() {
    let folder = Folder::new();
    let (pelton, mut keyboard) = shell(&folder);
    writeln!(keyboard, "CREATE TABLE t AS SELECT 1 AS a; SELECT * FROM t; {ENDLESS};").unwrap();
    assert_eq!(pelton.line(), r#"{"a":1}"#);
    pelton.interrupt();
    while !pelton.message().ends_with("Interrupted") {}
    keyboard.write_all(b"SELECT a + 1 AS a FROM t;\nexit\n").unwrap();
    let outcome = pelton.wait();
    assert_eq!((outcome.status, outcome.out.as_str()), (Some(0), "{\"a\":2}\n"));
}
