//! Why a command stopped early. Exit statuses are decided here and nowhere else.

use std::fmt::Display;
use std::io;
use std::panic::{self, AssertUnwindSafe};

use crate::output::note;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// The command line is wrong.
    Usage(String),
    /// The work failed.
    Job(String),
    /// The reader of standard output has all that it wants.
    ClosedPipe,
    /// The user pressed Ctrl-C.
    Interrupted,
}

impl Failure {
    /// A failed job, with the file or statement that was at fault.
    pub fn of(subject: impl Display, cause: impl Display) -> Self {
        Self::Job(format!("{subject}: {cause}"))
    }

    /// An error with the line of `sql` that it points at.
    pub fn within_sql(error: &pelton::Error, sql: &str) -> Self {
        Self::Job(match error.excerpt(sql) {
            Some(excerpt) => format!("{error}\n{excerpt}"),
            None => error.to_string(),
        })
    }

    /// Puts the file or statement that was at fault before the message.
    pub fn within(self, subject: impl Display) -> Self {
        match self {
            Self::Job(cause) => Self::of(subject, cause),
            other => other,
        }
    }

    pub fn report(&self) {
        match self {
            Self::Usage(message) | Self::Job(message) => note(format_args!("error: {message}")),
            Self::Interrupted => note("Interrupted"),
            Self::ClosedPipe => {}
        }
    }

    fn status(&self) -> i32 {
        match self {
            Self::ClosedPipe => 0,
            Self::Job(_) => 1,
            Self::Usage(_) => 2,
            Self::Interrupted => 130,
        }
    }
}

/// A bare I/O error is one of standard output. Errors of files go through [`Failure::of`].
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::of("cannot write the output", error),
        }
    }
}

impl From<pelton::Error> for Failure {
    fn from(error: pelton::Error) -> Self {
        Self::Job(error.to_string())
    }
}

/// Makes a panic a failed job, as the engine does with those of its threads. Rust's own report is
/// kept for those who ask for it with `RUST_BACKTRACE`.
pub fn without_panics(work: impl FnOnce() -> Result<()>) -> Result<()> {
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        panic::set_hook(Box::new(|panic| tracing::debug!("{panic}")));
    }
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied());
        Err(Failure::of("internal error", text.unwrap_or("no message")))
    })
}

/// Reports the outcome and ends the process. Standard output must have been flushed.
pub fn exit(outcome: Result<()>) -> ! {
    match outcome {
        Ok(()) => exit_now(0),
        Err(failure) => {
            failure.report();
            exit_silently(&failure)
        }
    }
}

/// Ends the process without touching a stream, which another thread may be blocked on.
pub fn exit_silently(failure: &Failure) -> ! {
    exit_now(failure.status())
}

/// Skips the exit handlers: those of a driver can crash while an abandoned query still compiles.
fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}
