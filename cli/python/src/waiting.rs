//! Waits for the engine without the interpreter's lock, and stops at Ctrl-C.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

const LOOK_EVERY: Duration = Duration::from_millis(100);

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// An exception of the class that `pelton.errors` has for its kind.
pub fn raised(py: Python, error: &pelton::Error) -> PyErr {
    let arguments = (format!("{:?}", error.kind()), error.to_string());
    let made = py.import("pelton.errors").and_then(|own| own.call_method1("_of_kind", arguments));
    made.map_or_else(|cause| cause, PyErr::from_value)
}

/// Calls `tick` now and then. An exception from it or from a signal drops the work, which cancels it.
pub fn wait<T: Send>(
    py: Python,
    tick: Option<&Py<PyAny>>,
    work: impl Future<Output = pelton::Result<T>> + Send,
) -> PyResult<T> {
    let (mut work, waker) = (pin!(work), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        let outcome = py.detach(|| {
            let start = Instant::now();
            loop {
                match work.as_mut().poll(&mut Context::from_waker(&waker)) {
                    Poll::Ready(outcome) => return Some(outcome),
                    Poll::Pending => thread::park_timeout(LOOK_EVERY.checked_sub(start.elapsed())?),
                }
            }
        });
        if let Some(outcome) = outcome {
            return outcome.map_err(|error| raised(py, &error));
        }
        py.check_signals()?;
        tick.map(|own| own.call0(py)).transpose()?;
    }
}
