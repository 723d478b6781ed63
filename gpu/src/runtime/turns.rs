//! Lets a query that ran out of memory have the device to itself.
//!
//! No one waits for ever: the query ahead may itself be waiting for the reader of this one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::error::{Error, Result};

const LONGEST_WAIT: Duration = Duration::from_secs(20);
const CANCELLATION_DELAY: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Turns {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    running: usize,
    /// The queries that run alone or are waiting to.
    exclusive: usize,
    /// How many have ever started.
    started: u64,
}

/// A query's time on a device.
pub struct Turn<'a> {
    turns: &'a Turns,
    exclusive: bool,
    /// Its number among those that have started, if no other was running then.
    alone_as: Option<u64>,
}

impl Turns {
    pub fn take(&self, exclusive: bool, cancelled: &AtomicBool) -> Result<Turn<'_>> {
        let (mut state, start) = (self.state.lock(), Instant::now());
        state.exclusive += usize::from(exclusive);
        let must_wait =
            |state: &State| if exclusive { state.running > 0 } else { state.exclusive > 0 };
        while must_wait(&state)
            && start.elapsed() < LONGEST_WAIT
            && !cancelled.load(Ordering::Relaxed)
        {
            self.changed.wait_for(&mut state, CANCELLATION_DELAY);
        }
        state.running += 1;
        state.started += 1;
        let alone_as = (state.running == 1).then_some(state.started);
        drop(state);
        let turn = Turn { turns: self, exclusive, alone_as };
        if cancelled.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(turn) }
    }
}

impl Turn<'_> {
    /// Whether no other query has run during it.
    pub fn was_alone(&self) -> bool {
        self.alone_as == Some(self.turns.state.lock().started)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.turns.state.lock();
        state.running -= 1;
        state.exclusive -= usize::from(self.exclusive);
        self.turns.changed.notify_all();
    }
}
