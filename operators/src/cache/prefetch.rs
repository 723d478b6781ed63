//! Lets loading and compiling overlap. Each is most of some first queries' time.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, Scope};

use parking_lot::Mutex;
use pelton_gpu::{Interpret, Job, Query, look_ahead, warm_up};

use super::CachedScan;

/// Less is loaded in a moment.
const MIN_BYTES: u64 = 1 << 20;
/// While so much is loaded there is time to compile, and the kernels will have many rows to gain on.
const HIDES_COMPILING: u64 = 1 << 30;

/// Runs `work` while the scans' columns are loaded and the job's programs compiled. The query may
/// count as cancelled afterwards.
pub(crate) fn while_prefetching<T>(
    job: &Job,
    scans: &[Arc<CachedScan>],
    query: &Query,
    work: impl FnOnce() -> T,
) -> T {
    let bytes: u64 = scans.iter().map(|scan| scan.missing_bytes()).sum();
    if bytes < MIN_BYTES {
        return work();
    }
    // With two, one table is read while the device decodes the last pages of another.
    let loaders = match query.device.available() / bytes {
        ..3 => 0,
        3 => 1,
        4.. => 2,
    };
    let waiting = Mutex::new(scans.iter());
    let next = || waiting.lock().next();
    thread::scope(|scope| {
        // After a failure here, `work` meets the same error or does not need what failed.
        for _ in 0..loaders {
            start(scope, || std::iter::from_fn(next).try_for_each(|scan| scan.prefetch(query)));
        }
        start(scope, || scans.iter().try_for_each(|scan| scan.prepare(query)));
        start(scope, || warm_up(query));
        if job.looks_ahead {
            let has_time = bytes >= HIDES_COMPILING && job.interpret == Interpret::UntilCompiled;
            let interpret = if has_time { Interpret::Never } else { job.interpret };
            start(scope, move || look_ahead(&Job { interpret, ..*job }, query));
        }
        let outcome = work();
        query.cancelled.store(true, Ordering::Relaxed);
        outcome
    })
}

fn start<'s, T: Send + 's>(scope: &'s Scope<'s, '_>, work: impl FnOnce() -> T + Send + 's) {
    thread::Builder::new().stack_size(crate::offload::STACK_BYTES).spawn_scoped(scope, work).ok();
}
