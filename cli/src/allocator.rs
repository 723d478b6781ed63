//! The process's allocator.
//!
//! It keeps freed pages for a second, which makes queries faster. But in that time many threads can
//! free more than the whole budget. So near the budget, pages go back to the system sooner, and past it
//! at once. Huge pages end there too: one that is mostly free is still resident as a whole.

use std::ffi::{c_int, c_long};
use std::sync::Once;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use pelton::Session;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, for which the crate has no name: how long freed pages are kept, in ms.
const PURGE_DELAY: c_int = 15;
const USUAL_DELAY: c_long = 1000;
const SHORT_DELAY: c_long = 10;

/// `mi_option_generic_collect`: a thread gives up its empty pages after so many slow allocations.
const COLLECT_EVERY: c_int = 34;
const SELDOM: c_long = 10_000;
const OFTEN: c_long = 100;

/// A process takes no more new memory than this, so it need not be watched while it has room.
const BYTES_PER_MILLISECOND: u64 = 16 << 20;

static BUDGET: AtomicU64 = AtomicU64::new(u64::MAX);

unsafe extern "C" {
    safe fn mi_option_set(option: c_int, value: c_long);
    safe fn mi_collect(force: bool);
}

/// Call it again whenever the session's budget may have changed.
pub fn follow_budget(session: &Session) {
    static WATCHING: Once = Once::new();
    let budget = session.get("memory").ok().flatten().and_then(|bytes| bytes.parse().ok());
    BUDGET.store(budget.unwrap_or(u64::MAX), Relaxed);
    WATCHING.call_once(|| drop(thread::Builder::new().name("pelton-memory".into()).spawn(watch)));
}

pub fn budget() -> u64 {
    BUDGET.load(Relaxed)
}

fn watch() {
    let mut current = USUAL_DELAY;
    loop {
        let budget = BUDGET.load(Relaxed);
        let (delay, pause) = choose(resident_bytes().unwrap_or(budget / 2), budget);
        if delay != current {
            mi_option_set(PURGE_DELAY, delay);
            mi_option_set(COLLECT_EVERY, if delay == USUAL_DELAY { SELDOM } else { OFTEN });
            mi_collect(delay < current);
            allow_huge_pages(delay == USUAL_DELAY);
            current = delay;
        }
        thread::sleep(pause);
    }
}

/// The purge delay, and how long it can stand before the next look.
fn choose(resident: u64, budget: u64) -> (c_long, Duration) {
    match (budget / 2).checked_sub(resident) {
        Some(room) if room >= 10 * BYTES_PER_MILLISECOND => {
            (USUAL_DELAY, Duration::from_millis((room / BYTES_PER_MILLISECOND).min(1000)))
        }
        _ => (if resident < budget { SHORT_DELAY } else { 0 }, Duration::from_millis(50)),
    }
}

fn allow_huge_pages(is_allowed: bool) {
    // SAFETY: the option takes only numbers.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::prctl(
            libc::PR_SET_THP_DISABLE,
            libc::c_ulong::from(!is_allowed),
            0_u64,
            0_u64,
            0_u64,
        );
    }
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    unsafe extern "C" {
        safe fn mi_option_get(option: c_int) -> c_long;
    }

    #[test]
    fn pages_are_kept_for_the_usual_second_until_half_of_the_budget_is_near() {
        assert_eq!(
            [PURGE_DELAY, COLLECT_EVERY].map(|own| mi_option_get(own)),
            [USUAL_DELAY, SELDOM]
        );
        let resident = resident_bytes().unwrap();
        assert!(resident > 1 << 20);
        assert_eq!(choose(resident, 100 * resident + (8 << 30)).0, USUAL_DELAY);
        assert_eq!(choose(resident, 2 * resident).0, SHORT_DELAY);
        assert_eq!(choose(resident, resident).0, 0);
    }
}
