//! Ctrl-C. Running work is asked to stop, so that it can clean up. Outside the shell the process
//! ends within a second even if the work does not, such as when it waits on a pipe.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::failure::{self, Failure, Result};

const TIME_TO_CLEAN_UP: Duration = Duration::from_millis(600);

static PRESSED: LazyLock<watch::Sender<bool>> = LazyLock::new(|| watch::Sender::new(false));
static ENDS_PROCESS: AtomicBool = AtomicBool::new(true);

/// Starts to listen for Ctrl-C.
pub fn watch() -> Result<()> {
    let failed = |error| Failure::of("cannot listen for Ctrl-C", error);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
    let mut presses =
        runtime.block_on(async { signal(SignalKind::interrupt()) }).map_err(failed)?;
    let listen = move || {
        while runtime.block_on(presses.recv()).is_some() {
            PRESSED.send_replace(true);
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
    PRESSED.send_replace(false)
}

/// Fails if Ctrl-C was pressed.
pub fn check() -> Result<()> {
    if *PRESSED.borrow() { Err(Failure::Interrupted) } else { Ok(()) }
}

/// Runs `work` to its end, or drops it at Ctrl-C.
pub fn run<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut pressed = PRESSED.subscribe();
    futures::executor::block_on(async {
        tokio::select! {
            biased;
            _ = pressed.wait_for(|&pressed| pressed) => Err(Failure::Interrupted),
            outcome = work => outcome,
        }
    })
}
