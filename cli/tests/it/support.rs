//! Starts `pelton` in a folder of its own, and checks how it ends.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// Only there to turn a hang into a failure.
const TIMEOUT: Duration = Duration::from_secs(120);

/// A query that gives no row for years.
pub const ENDLESS: &str = "SELECT max(value % 7) FROM range(1000000000000000000)";

/// An empty working directory.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// The names in one of its folders, sorted.
    pub fn list(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.command_after(&[]);
        command.args(arguments);
        command
    }

    /// `pelton`, started by another program if there are words for one.
    pub fn command_after(&self, launcher: &[String]) -> Command {
        let mut words = launcher.iter().map(String::as_str).chain([env!("CARGO_BIN_EXE_pelton")]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.0).env_remove("PELTON_LOG");
        command.env_remove("PELTON_SETTINGS").env("XDG_CONFIG_HOME", self.path("config"));
        command.env("XDG_STATE_HOME", self.path("state"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.command(arguments))
    }
}

/// Runs a command that needs no files.
pub fn pelton(arguments: &[&str]) -> Outcome {
    Folder::new().run(arguments)
}

/// Whether kernels can run. If not, the test says that it did not run, or fails under
/// `PELTON_REQUIRE_DEVICE`.
pub fn device_available() -> bool {
    if pelton::devices().iter().any(|device| device.unusable.is_none()) {
        return true;
    }
    assert!(std::env::var_os("PELTON_REQUIRE_DEVICE").is_none(), "there is no OpenCL device");
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    // `eprintln!` would be captured and hidden.
    writeln!(std::io::stderr(), "{test} DID NOT RUN: there is no OpenCL device").ok();
    false
}

/// How a process ended.
#[derive(Debug)]
#[must_use]
pub struct Outcome {
    pub status: Option<i32>,
    pub out: String,
    pub messages: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, messages] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code(), out, messages }
    }

    /// The output of a run that must succeed with nothing on standard error.
    #[track_caller]
    pub fn quiet(self) -> String {
        assert_eq!((self.status, self.messages.as_str()), (Some(0), ""), "{}", self.out);
        self.out
    }

    /// Requires this status and one plain error that has each of `parts`. Gives the output.
    #[track_caller]
    pub fn fails(self, status: i32, parts: &[&str]) -> String {
        assert_eq!(self.status, Some(status), "{self:?}");
        assert!(self.messages.starts_with("error: "), "{self:?}");
        for part in parts {
            assert!(self.messages.contains(part), "no {part:?} in {self:?}");
        }
        for noise in ["panicked", "Error(", "Error: ", "DataFusion error", "Arrow error"] {
            assert!(!self.messages.contains(noise), "{noise:?} in {self:?}");
        }
        self.out
    }
}

/// A process that a test talks to. It is killed if the test fails.
pub struct Running {
    pub child: Child,
    out: Receiver<String>,
    messages: Receiver<String>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        Self { out: lines_of(child.stdout.take()), messages: lines_of(child.stderr.take()), child }
    }

    pub fn send(&mut self, text: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_ref()).unwrap();
    }

    /// The next line of standard output.
    #[track_caller]
    pub fn line(&self) -> String {
        self.out.recv_timeout(TIMEOUT).unwrap().trim_end().to_owned()
    }

    /// The next line of standard error.
    #[track_caller]
    pub fn message(&self) -> String {
        self.messages.recv_timeout(TIMEOUT).unwrap().trim_end().to_owned()
    }

    pub fn interrupt(&self) {
        self.signal(libc::SIGINT);
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: `kill` has no preconditions. The child has not been waited for, so the id is its.
        assert_eq!(unsafe { libc::kill(self.child.id() as i32, signal) }, 0);
    }

    /// Closes standard input, and waits for the end.
    pub fn finish(mut self) -> Outcome {
        self.child.stdin.take();
        self.wait()
    }

    /// Waits for the process to end by itself. The outcome has the lines that were not taken.
    pub fn wait(mut self) -> Outcome {
        let mut status = None;
        wait_until("the process ends", || {
            status = self.child.try_wait().unwrap();
            status.is_some()
        });
        let rest = |lines: &Receiver<String>| {
            let next = || match lines.recv_timeout(TIMEOUT) {
                Err(RecvTimeoutError::Disconnected) => None,
                line => Some(line.unwrap()),
            };
            std::iter::from_fn(next).collect()
        };
        let status = status.and_then(|status| status.code());
        Outcome { status, out: rest(&self.out), messages: rest(&self.messages) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < TIMEOUT, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn lines_of(stream: Option<impl Read + Send + 'static>) -> Receiver<String> {
    let (sender, lines) = mpsc::channel();
    if let Some(mut reader) = stream.map(BufReader::new) {
        std::thread::spawn(move || {
            let mut line = String::new();
            while reader.read_line(&mut line).is_ok_and(|length| length > 0) {
                sender.send(std::mem::take(&mut line)).ok();
            }
        });
    }
    lines
}
