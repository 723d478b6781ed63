//! Sends bytes through another program. One thread serves all three of its streams as they become
//! ready, so nothing that the program does or fails to do with them can cause a deadlock.

use std::io;
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::process::{ChildStderr, ChildStdin, ChildStdout, ExitStatus, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use pelton_base::Error;

use super::guard::Guarded;
use super::{BLOCK_BYTES, Items, Scope, stop, stop_for_now};

/// How long a wait lasts before the task looks whether it has been cancelled.
const PATIENCE_MS: i32 = 50;
const PIPE_BYTES: i32 = 1 << 20;
const MAX_LINE_BYTES: usize = 1 << 30;
/// So much of the end of standard error is shown.
const TAIL_BYTES: usize = 2000;

/// Waits a moment for any of these events, and says which have come. A closed end counts.
pub(super) fn wait_for<const N: usize>(events: [(Option<BorrowedFd>, i16); N]) -> [bool; N] {
    let mut polled = events.map(|(descriptor, events)| libc::pollfd {
        fd: descriptor.map_or(-1, |descriptor| descriptor.as_raw_fd()),
        events,
        revents: 0,
    });
    // SAFETY: the length is that of the array.
    unsafe { libc::poll(polled.as_mut_ptr(), N as _, PATIENCE_MS) };
    polled.map(|event| event.revents != 0)
}

pub(crate) struct Command {
    pub process: std::process::Command,
    /// What an error calls it.
    pub title: String,
    /// How long it may neither read nor write.
    pub timeout: Option<Duration>,
    pub ignores_status: bool,
    pub listener: Listener,
}

/// Takes each line of standard error, and says whether it was a report and not a complaint.
type Listener = Box<dyn FnMut(&[u8]) -> bool>;

/// A running program's output, in blocks of whole lines. Only the last may lack its line break.
pub(crate) struct Piped {
    command: Command,
    scope: Rc<Scope>,
    process: Guarded,
    stdin: Option<ChildStdin>,
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
    input: Items<Bytes>,
    unsent: Bytes,
    buffer: Box<[u8]>,
    output: Vec<u8>,
    /// How much of `output` is whole lines.
    whole: usize,
    error_line: Vec<u8>,
    tail: Vec<u8>,
    last_heard: Instant,
}

impl Piped {
    pub fn start(mut command: Command, input: Items<Bytes>, scope: &Rc<Scope>) -> Self {
        command.process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = Guarded::spawn(&mut command.process).unwrap_or_else(|cause| {
            stop(Error::failed(format!("cannot start {}: {cause}", command.title)))
        });
        let child = &mut process.child;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let pipes =
            stdin.iter().map(AsRawFd::as_raw_fd).chain(stdout.iter().map(AsRawFd::as_raw_fd));
        for pipe in pipes {
            // SAFETY: the descriptor is open. A pipe that may not grow works as it is.
            unsafe {
                libc::fcntl(pipe, libc::F_SETFL, libc::O_NONBLOCK);
                libc::fcntl(pipe, libc::F_SETPIPE_SZ, PIPE_BYTES);
            }
        }
        let (unsent, output, whole, error_line, tail) = Default::default();
        Self {
            scope: Rc::clone(scope),
            buffer: vec![0; BLOCK_BYTES].into(),
            last_heard: Instant::now(),
            command,
            process,
            stdin,
            stdout,
            stderr,
            input,
            unsent,
            output,
            whole,
            error_line,
            tail,
        }
    }

    /// Serves the streams that are ready, and says whether any was.
    fn serve(&mut self) -> bool {
        self.scope.check();
        while self.stdin.is_some() && self.unsent.is_empty() {
            match self.input.next() {
                Some(block) => self.unsent = block,
                None => self.stdin = None,
            }
            self.last_heard = Instant::now();
        }
        let ready = wait_for([
            (self.stdin.as_ref().map(AsFd::as_fd), libc::POLLOUT),
            (self.stdout.as_ref().map(AsFd::as_fd), libc::POLLIN),
            (self.stderr.as_ref().map(AsFd::as_fd), libc::POLLIN),
        ]);
        if let Some(stdin) = self.stdin.as_mut().filter(|_| ready[0]) {
            match stdin.write(&self.unsent) {
                Ok(length) => self.unsent.advance(length),
                Err(cause) if is_passing(&cause) => {}
                // It has read all that it wants. Its exit status tells whether that is well.
                Err(_) => self.stdin = None,
            }
        }
        if ready[1] {
            let fresh = read(&mut self.stdout, &mut self.buffer);
            let end = memchr::memrchr(b'\n', fresh).map(|at| self.output.len() + at + 1);
            self.whole = end.unwrap_or(self.whole);
            self.output.extend_from_slice(fresh);
            if self.output.len() > MAX_LINE_BYTES {
                self.fail(&format!("wrote a line of over {} GiB", MAX_LINE_BYTES >> 30));
            }
        }
        if ready[2] {
            self.read_complaints();
        }
        if ready.contains(&true) {
            self.last_heard = Instant::now();
        } else if let Some(limit) = self.command.timeout.filter(|&t| self.last_heard.elapsed() > t)
        {
            self.fail(&format!("timed out: it neither read nor wrote for {limit:?}"));
        }
        ready.contains(&true)
    }

    fn read_complaints(&mut self) {
        let fresh = read(&mut self.stderr, &mut self.buffer);
        let last = self.stderr.is_none().then_some(&b"\n"[..]);
        for piece in fresh.split_inclusive(|&byte| byte == b'\n').chain(last) {
            self.error_line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.error_line.len() > BLOCK_BYTES {
                if !(self.command.listener)(self.error_line.trim_ascii_end()) {
                    self.tail.extend_from_slice(&self.error_line);
                }
                self.error_line.clear();
            }
        }
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }

    /// Its output has ended.
    fn finish(&mut self) {
        let status: io::Result<ExitStatus> = loop {
            if let Some(status) = self.process.child.try_wait().transpose() {
                break status;
            } else if self.stdin.is_none() && self.stderr.is_none() && self.is_just_silent() {
                std::thread::sleep(Duration::from_micros(200));
            } else {
                self.serve();
            }
        };
        // What it has left running may keep the stream open, and write to it.
        let ended = Instant::now();
        self.stdin = None;
        while self.stderr.is_some() && ended.elapsed() < Duration::from_secs(1) && self.serve() {}
        match status {
            Ok(status) if status.success() || self.command.ignores_status => {}
            Ok(status) => self.fail(&format!("failed with {status}")),
            Err(cause) => self.fail(&format!("was lost: {cause}")),
        }
    }

    /// A program closes its streams a moment before it has ended.
    fn is_just_silent(&self) -> bool {
        self.last_heard.elapsed() < Duration::from_millis(PATIENCE_MS as u64)
    }

    fn fail(&self, what: &str) -> ! {
        let tail = [&self.tail[..], &self.error_line].concat();
        let tail = String::from_utf8_lossy(&tail[tail.len().saturating_sub(TAIL_BYTES)..]);
        let title = &self.command.title;
        stop_for_now(Error::failed(match tail.trim_end() {
            "" => format!("{title} {what}"),
            // A warning shows only the first line.
            tail => format!("{title} {what}\nIts standard error ends with:\n{tail}"),
        }))
    }
}

fn is_passing(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

/// Closes the stream at its end.
fn read<'a>(stream: &mut Option<impl Read>, buffer: &'a mut [u8]) -> &'a [u8] {
    match stream.as_mut().map(|stream| stream.read(buffer)) {
        Some(Ok(0)) => *stream = None,
        Some(Ok(length)) => return &buffer[..length],
        Some(Err(cause)) if !is_passing(&cause) => {
            stop_for_now(Error::failed(format!("cannot read from a command: {cause}")))
        }
        _ => {}
    }
    &[]
}

impl Iterator for Piped {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        self.last_heard = Instant::now();
        while self.stdout.is_some() {
            if self.whole > 0 && self.output.len() >= BLOCK_BYTES {
                let rest = self.output.split_off(std::mem::take(&mut self.whole));
                return Some(std::mem::replace(&mut self.output, rest).into());
            }
            self.serve();
            if self.stdout.is_none() {
                self.finish();
            }
        }
        Some(Bytes::from(std::mem::take(&mut self.output))).filter(|last| !last.is_empty())
    }
}
