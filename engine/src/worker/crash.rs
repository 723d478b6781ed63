//! Lets a worker that crashes tell its scheduler before it ends.
//!
//! The scheduler would otherwise take it for a lost worker, and give the task that crashed it to the
//! next one.

use std::ffi::c_int;
use std::io;
use std::io::Read;
use std::os::fd::IntoRawFd;
use std::sync::Once;
use std::sync::atomic::{AtomicI32, Ordering};

use libc::{SIGABRT, SIGBUS, SIGILL, SIGSEGV};
use pelton_base::preemption::current_task;
use pelton_cluster::protocol::AttemptId;
use tokio::sync::SetOnce;

/// How long the crashed thread waits for the report to be sent.
const REPORT_SECONDS: u32 = 1;
const NO_TASK: u64 = u64::MAX;

static PIPE: AtomicI32 = AtomicI32::new(-1);
static CRASH: SetOnce<Crash> = SetOnce::const_new();

#[derive(Clone, Copy, Debug)]
pub(super) struct Crash {
    signal: c_int,
    /// Absent if the thread was outside of any task's operators, as a device's threads are.
    task: Option<AttemptId>,
}

impl Crash {
    pub fn may_be_due_to(&self, run: AttemptId) -> bool {
        self.task.is_none_or(|task| task == run)
    }

    pub fn describe(&self, worker: &str) -> String {
        let cause = match self.signal {
            SIGABRT => "SIGABRT, as when memory cannot be allocated",
            SIGBUS => "SIGBUS, an invalid access to memory",
            SIGSEGV => "SIGSEGV, an invalid access to memory",
            _ => "SIGILL, an invalid instruction",
        };
        format!("a task crashed the worker at {worker} with {cause}. It is not tried again")
    }
}

/// Waits until a thread of this process has crashed.
pub(super) async fn happened() -> Crash {
    *CRASH.wait().await
}

pub(super) fn watch() {
    static WATCHING: Once = Once::new();
    WATCHING.call_once(|| {
        if let Err(cause) = install() {
            tracing::warn!("a crash of this worker will not be reported: {cause}");
        }
    });
}

fn install() -> io::Result<()> {
    let (mut reader, writer) = io::pipe()?;
    PIPE.store(writer.into_raw_fd(), Ordering::SeqCst);
    std::thread::Builder::new().name("pelton-crash".into()).spawn(move || {
        let mut words = [[0; 8]; 2];
        if reader.read_exact(words.as_flattened_mut()).is_ok() {
            let [signal, task] = words.map(u64::from_ne_bytes);
            let task = (task != NO_TASK).then_some(task);
            CRASH.set(Crash { signal: signal as c_int, task }).ok();
        }
    })?;
    // SAFETY: all zeros are a valid `sigaction`, and the handler makes only async-signal-safe calls.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = report as extern "C" fn(c_int) as usize;
        action.sa_flags = libc::SA_ONSTACK;
        for signal in [SIGABRT, SIGBUS, SIGILL, SIGSEGV] {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
    Ok(())
}

extern "C" fn report(signal: c_int) {
    let words = [signal as u64, current_task().unwrap_or(NO_TASK)];
    // SAFETY: `words` outlives the write. The signal is blocked until this returns, and then ends
    // the process.
    unsafe {
        libc::write(PIPE.load(Ordering::SeqCst), words.as_ptr().cast(), size_of_val(&words));
        libc::sleep(REPORT_SECONDS);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
