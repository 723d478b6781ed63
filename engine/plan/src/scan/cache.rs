//! Decoded chunks, kept for a session's later queries in memory that the budget has to spare.
//!
//! New pages of memory cost about as much as decoding, and most jobs read a file once. So only the
//! second query that reads a file keeps its chunks, or one that scans it twice.

use std::collections::{BTreeMap, HashMap};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use object_store::ObjectMeta;
use parking_lot::Mutex;

use super::chunk::Chunk;

/// About what an entry takes beside its chunk.
const ENTRY_BYTES: usize = 512;
/// Past so many, the files that have been read are forgotten.
const KNOWN_FILES: usize = 1 << 18;

/// One version of a file in some store.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Version(String);

impl Version {
    pub fn of(store: &str, file: &ObjectMeta) -> Arc<Self> {
        Arc::new(Self(format!("{store} {file:?}")))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub file: Arc<Version>,
    pub row_group: usize,
    pub leaf: usize,
    pub data_type: arrow::datatypes::DataType,
}

#[derive(Default)]
struct Entries {
    /// Each with the number of its last use.
    chunks: HashMap<Key, (Arc<Chunk>, u64)>,
    by_use: BTreeMap<u64, (Key, Instant)>,
    uses: u64,
}

#[derive(Default)]
pub(crate) struct ChunkCache {
    entries: Mutex<Entries>,
    bytes: AtomicUsize,
    /// When the first query that read each file began, by a hash of its version.
    first_reads: Mutex<HashMap<u64, Instant>>,
}

impl std::fmt::Debug for ChunkCache {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} bytes of chunks", self.bytes.load(Relaxed))
    }
}

impl ChunkCache {
    /// Notes that the query which `began` then reads a file, and says whether another was the first to.
    pub(super) fn was_read_before(&self, file: &Version, began: Instant) -> bool {
        let mut first_reads = self.first_reads.lock();
        if first_reads.len() >= KNOWN_FILES {
            first_reads.clear();
        }
        let hash = first_reads.hasher().hash_one(file);
        *first_reads.entry(hash).or_insert(began) != began
    }

    pub(super) fn get(&self, key: &Key) -> Option<Arc<Chunk>> {
        let Entries { chunks, by_use, uses } = &mut *self.entries.lock();
        let (chunk, used) = chunks.get_mut(key)?;
        *uses += 1;
        let (key, _) = by_use.remove(&std::mem::replace(used, *uses))?;
        by_use.insert(*uses, (key, Instant::now()));
        Some(Arc::clone(chunk))
    }

    /// Keeps a chunk if all then take at most `room`. It displaces none that has been used `since`, so a
    /// scan of more than fits leaves its first part for the next.
    pub(super) fn offer(&self, key: Key, chunk: &Arc<Chunk>, room: usize, since: Instant) {
        let (mut entries, bytes) = (self.entries.lock(), chunk.bytes() + ENTRY_BYTES);
        if entries.chunks.contains_key(&key)
            || !room.checked_sub(bytes).is_some_and(|room| self.evict(&mut entries, room, since))
        {
            return;
        }
        entries.uses += 1;
        let used = entries.uses;
        entries.by_use.insert(used, (key.clone(), Instant::now()));
        entries.chunks.insert(key, (Arc::clone(chunk), used));
        self.bytes.fetch_add(bytes, Relaxed);
    }

    pub fn shrink_to(&self, room: usize) {
        if self.bytes.load(Relaxed) > room {
            let mut entries = self.entries.lock();
            self.evict(&mut entries, room, Instant::now());
        }
    }

    /// Drops the chunks that were used longest ago, up to `until`. Tells whether the rest fit.
    fn evict(&self, entries: &mut Entries, room: usize, until: Instant) -> bool {
        while self.bytes.load(Relaxed) > room {
            let Some(oldest) = entries.by_use.first_entry().filter(|own| own.get().1 <= until)
            else {
                return false;
            };
            let dropped = entries.chunks.remove(&oldest.remove().0);
            self.bytes
                .fetch_sub(dropped.map_or(0, |(chunk, _)| chunk.bytes() + ENTRY_BYTES), Relaxed);
        }
        true
    }
}
