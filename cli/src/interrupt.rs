//! Ctrl-C. Running work is asked to stop, so that it can clean up. Outside the shell the process
//! ends within a second even if the work does not, such as when it waits on a pipe.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use pelton::Session;
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;
use tokio::sync::Notify;

use crate::failure::{self, Failure, Result};

pub const TIME_TO_CLEAN_UP: Duration = Duration::from_millis(600);

/// Set by the signal's handler itself: the same Ctrl-C may end the program that writes standard
/// input, and that must not pass for the end of a script.
static PRESSED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static WAKE: Notify = Notify::const_new();
static ENDS_PROCESS: AtomicBool = AtomicBool::new(true);

/// Starts to listen for Ctrl-C.
pub fn watch() -> Result<()> {
    let failed = |error| Failure::of("cannot listen for Ctrl-C", error);
    signal_hook::flag::register(SIGINT, Arc::clone(&PRESSED)).map_err(failed)?;
    let mut presses = Signals::new([SIGINT]).map_err(failed)?;
    let listen = move || {
        for _ in presses.forever() {
            WAKE.notify_one();
            if ENDS_PROCESS.load(Ordering::Relaxed) {
                std::thread::sleep(TIME_TO_CLEAN_UP);
                failure::exit_silently(&Failure::Interrupted);
            }
        }
    };
    std::thread::Builder::new().name("interrupt".into()).spawn(listen).map_err(failed)?;
    Ok(())
}

/// From now on Ctrl-C stops only the running statement.
pub fn spare_process() {
    ENDS_PROCESS.store(false, Ordering::Relaxed);
}

/// Forgets a Ctrl-C, and says whether there was one.
pub fn take() -> bool {
    PRESSED.swap(false, Ordering::SeqCst)
}

/// Fails if Ctrl-C was pressed.
pub fn check() -> Result<()> {
    if PRESSED.load(Ordering::SeqCst) { Err(Failure::Interrupted) } else { Ok(()) }
}

/// Runs `work` to its end, or at Ctrl-C drops it and cancels the session's jobs.
pub fn run<T>(session: &Session, work: impl Future<Output = Result<T>>) -> Result<T> {
    let pressed = async {
        while check().is_ok() {
            WAKE.notified().await;
        }
    };
    futures::executor::block_on(async {
        tokio::select! {
            biased;
            () = pressed => {
                session.cancel_all();
                Err(Failure::Interrupted)
            }
            outcome = work => outcome,
        }
    })
}
