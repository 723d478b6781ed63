//! Numbers that tasks add to. A step's partition counts once, however often it has run.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use pelton_cluster::protocol::{Origin, Tally};

static LEDGERS: Mutex<BTreeMap<u64, Weak<Ledger>>> = Mutex::new(BTreeMap::new());

#[derive(Debug)]
pub(crate) struct Ledger {
    pub id: u64,
    entries: Mutex<BTreeMap<(String, Origin), Tally>>,
}

impl Ledger {
    pub fn new() -> Arc<Self> {
        let ledger = Arc::new(Self { id: rand::random(), entries: Mutex::default() });
        LEDGERS.lock().insert(ledger.id, Arc::downgrade(&ledger));
        ledger
    }

    /// By name, and then by step and partition.
    pub fn tallies(&self) -> Vec<Tally> {
        self.entries.lock().values().cloned().collect()
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        LEDGERS.lock().remove(&self.id);
    }
}

/// Takes in the tallies of tasks that have succeeded.
pub(crate) fn record(tallies: Vec<Tally>) {
    for tally in tallies {
        let Some(ledger) = LEDGERS.lock().get(&tally.ledger).and_then(Weak::upgrade) else {
            continue;
        };
        let (mut entries, key) = (ledger.entries.lock(), (tally.name.clone(), tally.origin));
        if tally.is_whole || entries.get(&key).is_none_or(|old| !old.is_whole) {
            entries.insert(key, tally);
        }
    }
}
