//! Notices a command that failed after it was queued.
//!
//! Some drivers go on with later commands, which then read buffers that were never written.

use parking_lot::Mutex;

use super::handle::{Event, failed};
use crate::error::Result;

/// With this many commands in the list, those that have ended are taken out.
const SWEEP_EVERY: usize = 1024;

#[derive(Default)]
pub(super) struct Watch(Mutex<State>);

#[derive(Default)]
struct State {
    unfinished: Vec<Event>,
    /// It stays: cached columns and other queries' buffers may hold what the command left.
    failure: Option<i32>,
}

impl State {
    fn sweep(&mut self) {
        self.unfinished.retain(|event| match event.outcome() {
            Some(outcome) => {
                self.failure = self.failure.or(outcome.err());
                false
            }
            None => true,
        });
    }
}

impl Watch {
    pub fn add(&self, event: &Event) {
        let mut state = self.0.lock();
        state.unfinished.push(event.clone());
        if state.unfinished.len().is_multiple_of(SWEEP_EVERY) {
            state.sweep();
        }
    }

    /// Fails if any command that has ended did.
    pub fn check(&self) -> Result<()> {
        let mut state = self.0.lock();
        state.sweep();
        state.failure.map_or(Ok(()), |code| Err(failed("a queued command")(code)))
    }
}
