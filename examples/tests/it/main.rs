//! Runs the example programs, and the examples in the manual.

mod manual;
mod programs;

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

fn built(name: &str) -> PathBuf {
    let program = std::env::current_exe().unwrap().parent().unwrap().with_file_name(name);
    assert!(program.exists(), "{} is missing: test with --workspace", program.display());
    program
}

/// Its words, without the borders of tables.
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    Vec::from_iter(text.split_whitespace().filter(|word| !word.starts_with(['+', '|']))).join(" ")
}

fn device_available() -> bool {
    let is_available = pelton::devices().iter().any(|device| device.unusable.is_none());
    if !is_available {
        assert!(std::env::var_os("PELTON_REQUIRE_DEVICE").is_none(), "there is no OpenCL device");
        writeln!(std::io::stderr(), "an example DID NOT RUN: there is no OpenCL device").ok();
    }
    is_available
}

/// A command that finds the `pelton` under test, and none of the user's settings.
fn with_pelton(program: &str) -> Command {
    let (own, mut command) = (built("pelton").with_file_name(""), Command::new(program));
    command.env("PATH", format!("{}:{}", own.display(), std::env::var("PATH").unwrap()));
    command.env("PELTON_SETTINGS", "/dev/null");
    command
}
