//! Keeps chunks: in memory while there is room, and then in a file that has no name, which the
//! system removes however the process ends.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use crate::Result;
use crate::cluster::protocol::{RunId, Source};
use crate::memory::{budget_of, scratch_failure};

/// The memory for chunks in a process that has no budget.
const MEMORY_BYTES: usize = 512 << 20;
/// With a budget, they get one part in so many, on top of it.
const PARTS_OF_BUDGET: usize = 8;

/// The memory and the folder that a process's chunks share.
#[derive(Debug)]
pub(crate) struct Room {
    free: AtomicUsize,
    folder: PathBuf,
}

impl Room {
    pub fn new(runtime: &RuntimeEnv, folder: PathBuf) -> Arc<Self> {
        let free = MEMORY_BYTES.min(budget_of(&runtime.memory_pool) / PARTS_OF_BUDGET);
        Arc::new(Self { free: free.into(), folder })
    }
}

#[derive(Clone, Debug)]
enum Chunk {
    Memory(Bytes),
    Disk(Range<u64>),
}

/// The rows of one task.
#[derive(Debug)]
pub(crate) struct Kept {
    room: Arc<Room>,
    buckets: Vec<Vec<Chunk>>,
    file: Arc<OnceLock<File>>,
    file_bytes: u64,
    memory_bytes: usize,
    pub rows: u64,
    /// The first sort key of each chunk, if the rows are to be divided into ranges.
    pub samples: Vec<Bytes>,
}

/// Rows that several threads are adding to.
#[derive(Debug)]
pub(crate) struct Keeping(Mutex<Kept>);

impl Keeping {
    pub fn new(room: Arc<Room>, buckets: usize) -> Self {
        Self(Mutex::new(Kept {
            room,
            buckets: vec![Vec::new(); buckets],
            file: Arc::default(),
            file_bytes: 0,
            memory_bytes: 0,
            rows: 0,
            samples: Vec::new(),
        }))
    }

    pub fn add(&self, bucket: usize, chunk: Bytes, rows: usize) -> Result<()> {
        let mut kept = self.0.lock();
        kept.rows += rows as u64;
        let take = |free: usize| free.checked_sub(chunk.len());
        if kept.room.free.fetch_update(Relaxed, Relaxed, take).is_ok() {
            kept.memory_bytes += chunk.len();
            kept.buckets[bucket].push(Chunk::Memory(chunk));
            return Ok(());
        }
        let (room, start) = (Arc::clone(&kept.room), kept.file_bytes);
        let failed = |cause: io::Error| scratch_failure(&room.folder, &cause);
        let end = start + chunk.len() as u64;
        kept.file_bytes = end;
        kept.buckets[bucket].push(Chunk::Disk(start..end));
        let shared = Arc::clone(&kept.file);
        let file = match shared.get() {
            Some(file) => file,
            None => {
                let file = tempfile::tempfile_in(&room.folder).map_err(failed)?;
                shared.get_or_init(|| file)
            }
        };
        drop(kept);
        file.write_all_at(&chunk, start).map_err(failed)
    }

    pub fn add_sample(&self, key: Bytes) {
        self.0.lock().samples.push(key);
    }

    pub fn finish(self) -> Kept {
        self.0.into_inner()
    }
}

impl Kept {
    pub fn bytes(&self) -> u64 {
        self.file_bytes + self.memory_bytes as u64
    }

    /// In the first bucket.
    pub fn chunk_count(&self) -> usize {
        self.buckets[0].len()
    }

    /// Those of these chunks that there are, or `None` if there is no such bucket.
    pub fn chunks(
        self: Arc<Self>,
        bucket: usize,
        chunks: Range<usize>,
    ) -> Option<BoxStream<'static, io::Result<Bytes>>> {
        let chunks = chunks.start..chunks.end.min(self.buckets.get(bucket)?.len());
        Some(stream::iter(chunks).then(move |at| Arc::clone(&self).read(bucket, at)).boxed())
    }

    async fn read(self: Arc<Self>, bucket: usize, at: usize) -> io::Result<Bytes> {
        let place = match &self.buckets[bucket][at] {
            Chunk::Memory(bytes) => return Ok(bytes.clone()),
            Chunk::Disk(place) => place.clone(),
        };
        let read = move || {
            let mut bytes = vec![0; (place.end - place.start) as usize];
            let file = self.file.get().ok_or(io::ErrorKind::NotFound)?;
            file.read_exact_at(&mut bytes, place.start).map(|()| bytes.into())
        };
        tokio::task::spawn_blocking(read).await?
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.room.free.fetch_add(self.memory_bytes, Relaxed);
    }
}

/// The rows that a worker keeps for running jobs, by the name under which it joined and their run.
#[derive(Debug, Default)]
pub(in crate::cluster) struct Shelf(Mutex<HashMap<(String, RunId), Arc<Kept>>>);

impl Shelf {
    pub fn get(&self, source: &Source) -> Option<Arc<Kept>> {
        self.0.lock().get(&(source.worker.clone(), source.run)).cloned()
    }

    pub fn put(&self, worker: &str, run: RunId, kept: Kept) {
        self.0.lock().insert((worker.into(), run), Arc::new(kept));
    }

    pub fn remove(&self, worker: &str, run: RunId) {
        self.0.lock().remove(&(worker.into(), run));
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}
