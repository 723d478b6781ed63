//! Where a plan's rows come from.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::column::Batch;
use crate::error::{Error, Result};
use crate::runtime::Device;

/// A table that can be put on the device, as often as a query asks for it.
pub trait Source: Debug + Send + Sync {
    /// Hands the rows to `consume` in order, until it returns `false`. No batch is empty.
    ///
    /// The batches are as large as can be, but one that must be uploaded takes at most about
    /// `batch_bytes` of device memory.
    fn scan(
        &self,
        query: &Query,
        batch_bytes: u64,
        consume: &mut dyn FnMut(Batch) -> Result<bool>,
    ) -> Result<()>;

    /// A guess at the [shape](Batch::shape) of all its rows, so that kernels can be written ahead.
    fn shape(&self, query: &Query) -> Option<Batch>;
}

/// What all the device work of one query shares.
#[derive(Debug)]
pub struct Query {
    /// Where it runs.
    pub device: Arc<Device>,
    /// Set from any thread to stop it.
    pub cancelled: Arc<AtomicBool>,
    /// What it has done so far.
    pub counters: Counters,
}

impl Query {
    /// Fails once the query has been cancelled.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// The figures that `EXPLAIN ANALYZE` shows.
#[derive(Debug, Default)]
pub struct Counters {
    /// Rows that scans handed over.
    pub rows_scanned: AtomicU64,
    /// Bytes of table columns sent to the device.
    pub bytes_uploaded: AtomicU64,
    /// Pages of Parquet that the device decoded.
    pub pages_decoded: AtomicU64,
    /// Column segments that were on the device already.
    pub cache_hits: AtomicU64,
    /// Column segments that were not.
    pub cache_misses: AtomicU64,
    /// Time spent loading columns from files.
    pub load_nanos: AtomicU64,
    /// Time spent compiling programs.
    pub compile_nanos: AtomicU64,
    /// Time that kernels ran, by the device's clock.
    pub kernel_nanos: AtomicU64,
    /// Kernels launched.
    pub launches: AtomicU64,
    /// Those of them that were interpreted.
    pub interpreted: AtomicU64,
}
