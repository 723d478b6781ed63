//! Cleans up after this process, also if it is killed.
//!
//! A guard is a shell that waits for its input to close, which the system does when we end.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

struct Guard(Child);

impl Guard {
    /// The script finds `argument` in `$1`.
    fn start(script: &str, argument: &OsStr) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", script, "pelton-guard"]).arg(argument).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }
}

/// A child that ends with this, and so do all its descendants that stay in its process group.
pub(super) struct Guarded {
    pub child: Child,
    guard: Guard,
}

impl Guarded {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let mut guard = Guard::start("read _; kill -s KILL 0", OsStr::new(""))?;
        match command.process_group(guard.0.id() as i32).spawn() {
            Ok(child) => Ok(Self { child, guard }),
            Err(cause) => guard.0.wait().and(Err(cause)),
        }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: `kill` has no preconditions. The guard has not been reaped, so the group is ours.
        unsafe { libc::kill(-(self.guard.0.id() as i32), libc::SIGKILL) };
        self.child.kill().ok();
        self.child.wait().ok();
        self.guard.0.wait().ok();
    }
}

/// A scratch folder.
pub(crate) struct Folder {
    folder: TempDir,
    guard: Guard,
}

impl Folder {
    pub fn new(parent: &Path) -> io::Result<Self> {
        let folder = TempDir::with_prefix_in("pelton-", parent)?;
        let guard = Guard::start(r#"read _; rm -rf -- "$1""#, folder.path().as_os_str())?;
        Ok(Self { folder, guard })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.guard.0.wait().ok();
    }
}
