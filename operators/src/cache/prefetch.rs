//! Lets loading and compiling overlap. Each is most of some first queries' time.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;

use pelton_gpu::{Query, warm_up};

use super::CachedScan;

/// Runs `work` while the scans' columns are loaded in turn. The query may count as cancelled
/// afterwards.
pub(crate) fn while_prefetching<T>(
    scans: &[Arc<CachedScan>],
    query: &Query,
    work: impl FnOnce() -> T,
) -> T {
    /// Less is loaded in a moment.
    const MIN_BYTES: u64 = 1 << 20;
    let bytes: u64 = scans.iter().map(|scan| scan.missing_bytes()).sum();
    if bytes < MIN_BYTES || bytes > query.device.available() / 3 {
        return work();
    }
    thread::scope(|scope| {
        // After a failure here, `work` meets the same error or does not need what failed.
        let prefetch = || scans.iter().try_for_each(|scan| scan.prefetch(query));
        thread::Builder::new().spawn_scoped(scope, prefetch).ok();
        thread::Builder::new().spawn_scoped(scope, || warm_up(query)).ok();
        let outcome = work();
        query.cancelled.store(true, Ordering::Relaxed);
        outcome
    })
}
