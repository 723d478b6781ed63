//! Work that goes on when its statement is cancelled, or its session dropped.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::stores::network;

static UNDER_WAY: Mutex<usize> = Mutex::new(0);
static ENDED: Condvar = Condvar::new();

struct Counted;

impl Drop for Counted {
    fn drop(&mut self) {
        *UNDER_WAY.lock() -= 1;
        ENDED.notify_all();
    }
}

pub(super) fn spawn(work: impl Future<Output = ()> + Send + 'static) {
    *UNDER_WAY.lock() += 1;
    let counted = Counted;
    network().spawn(async move {
        work.await;
        drop(counted);
    });
}

/// Blocks until no write of this process is under way, or for at most `longest`. Gives whether none
/// is.
///
/// A cancelled write removes its unfinished files in the background. Call this before the process
/// ends to let it. Without that they stay, unseen by readers, until a later write removes them.
pub fn wait_for_writes(longest: Duration) -> bool {
    let mut count = UNDER_WAY.lock();
    ENDED.wait_while_for(&mut count, |count| *count > 0, longest);
    *count == 0
}
