//! Keeps chunks: in memory while there is room, and then in a file that has no name, which the
//! system removes however the process ends.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use pelton_base::Result;
use pelton_base::machine::budget_of;
use pelton_base::scratch::ScratchFile;

use crate::protocol::{AttemptId, Source};

/// The memory for chunks in a process that has no budget.
const MEMORY_BYTES: usize = 512 << 20;
/// With a budget, they get one part in so many, on top of it.
const PARTS_OF_BUDGET: usize = 8;

/// The memory and the folder that a process's chunks share.
#[derive(Debug)]
pub struct BufferPool {
    free: AtomicUsize,
    folder: PathBuf,
}

impl BufferPool {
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
pub struct TaskOutput {
    pool: Arc<BufferPool>,
    buckets: Vec<Vec<Chunk>>,
    file: Option<Arc<ScratchFile>>,
    memory_bytes: usize,
    pub rows: u64,
    /// The first sort key of each chunk, if the rows are to be divided into ranges. Otherwise, the
    /// sets of keys that other stages filter by.
    pub samples: Vec<Bytes>,
}

/// Rows that several threads are adding to.
#[derive(Debug)]
pub struct TaskOutputBuilder(Mutex<TaskOutput>);

impl TaskOutputBuilder {
    pub fn new(pool: Arc<BufferPool>, buckets: usize) -> Self {
        Self(Mutex::new(TaskOutput {
            pool,
            buckets: vec![Vec::new(); buckets],
            file: None,
            memory_bytes: 0,
            rows: 0,
            samples: Vec::new(),
        }))
    }

    pub fn add(&self, bucket: usize, chunk: Bytes, rows: usize) -> Result<()> {
        let mut kept = self.0.lock();
        kept.rows += rows as u64;
        let take = |free: usize| free.checked_sub(chunk.len());
        if kept.pool.free.fetch_update(Relaxed, Relaxed, take).is_ok() {
            kept.memory_bytes += chunk.len();
            kept.buckets[bucket].push(Chunk::Memory(chunk));
            return Ok(());
        }
        let file = match &kept.file {
            Some(file) => Arc::clone(file),
            None => Arc::new(ScratchFile::new(&kept.pool.folder)?),
        };
        let place = kept.file.insert(Arc::clone(&file)).reserve(chunk.len());
        kept.buckets[bucket].push(Chunk::Disk(place.clone()));
        drop(kept);
        file.write_at(place.start, &chunk)
    }

    pub fn add_sample(&self, key: Bytes) {
        self.0.lock().samples.push(key);
    }

    pub fn finish(self) -> TaskOutput {
        self.0.into_inner()
    }
}

impl TaskOutput {
    pub fn bytes(&self) -> u64 {
        self.file.as_ref().map_or(0, |file| file.size()) + self.memory_bytes as u64
    }

    /// The bytes in each bucket.
    pub fn sizes(&self) -> Vec<u64> {
        let size = |chunk: &Chunk| match chunk {
            Chunk::Memory(bytes) => bytes.len() as u64,
            Chunk::Disk(place) => place.end - place.start,
        };
        self.buckets.iter().map(|chunks| chunks.iter().map(size).sum()).collect()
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

    /// The same of several buckets, one after the other.
    pub fn chunks_of_each(
        self: Arc<Self>,
        buckets: &[usize],
        chunks: Range<usize>,
    ) -> Option<BoxStream<'static, io::Result<Bytes>>> {
        let each = buckets.iter().map(|&bucket| Arc::clone(&self).chunks(bucket, chunks.clone()));
        Some(stream::iter(each.collect::<Option<Vec<_>>>()?).flatten().boxed())
    }

    async fn read(self: Arc<Self>, bucket: usize, at: usize) -> io::Result<Bytes> {
        let place = match &self.buckets[bucket][at] {
            Chunk::Memory(bytes) => return Ok(bytes.clone()),
            Chunk::Disk(place) => place.clone(),
        };
        let file = self.file.clone().ok_or(io::ErrorKind::NotFound)?;
        let read = move || file.read(place).map_err(io::Error::other);
        tokio::task::spawn_blocking(read).await?
    }
}

impl Drop for TaskOutput {
    fn drop(&mut self) {
        self.pool.free.fetch_add(self.memory_bytes, Relaxed);
    }
}

/// The rows that a worker keeps for running jobs, by the name under which it joined and their run.
#[derive(Debug, Default)]
pub struct BlockStore(Mutex<HashMap<(String, AttemptId), Arc<TaskOutput>>>);

impl BlockStore {
    pub fn get(&self, source: &Source) -> Option<Arc<TaskOutput>> {
        self.0.lock().get(&(source.worker.clone(), source.run)).cloned()
    }

    pub fn put(&self, worker: &str, run: AttemptId, kept: TaskOutput) {
        self.0.lock().insert((worker.into(), run), Arc::new(kept));
    }

    pub fn remove(&self, worker: &str, run: AttemptId) {
        self.0.lock().remove(&(worker.into(), run));
    }

    pub fn clear(&self, worker: &str) {
        self.0.lock().retain(|(own, _), _| own != worker);
    }
}
