//! How much one launch may do. A launch cannot be stopped, so a long one delays cancelling, and on a
//! GPU that drives a display it is ended by a watchdog after about two seconds.
//!
//! Work is counted in steps. A step looks at one row or one pair, and takes about one random read.

/// The most steps that one work item may take in a launch. Each can wait half a microsecond for
/// memory, however fast the device is.
pub(super) const MOST_DEPTH: u64 = 1 << 19;

/// So many steps through neighbouring rows wait as long as one along a chain.
const NEIGHBOURS_PER_WAIT: u64 = 8;

/// The bound on a short chain is mostly rounding, so such a chain counts as a typical one.
const SHORT_CHAIN: u64 = 32;
const TYPICAL_CHAIN: u64 = 8;

/// What one source row can take.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Work {
    pub steps: u64,
    /// The steps that wait for one another.
    pub depth: u64,
}

impl Work {
    pub const ONE_STEP: Self = Self { steps: 1, depth: 1 };

    /// A walk along a chain of at most so many rows.
    pub fn chain(rows: usize) -> Self {
        let rows = rows.max(1) as u64;
        Self {
            steps: if rows <= SHORT_CHAIN { rows.min(TYPICAL_CHAIN) } else { rows },
            depth: rows,
        }
    }

    /// A loop over so many neighbouring rows.
    pub fn scan(rows: usize) -> Self {
        let rows = rows.max(1) as u64;
        Self { steps: rows, depth: rows.div_ceil(NEIGHBOURS_PER_WAIT) }
    }

    /// With `inner` done in each of its steps.
    pub fn around(self, inner: Self) -> Self {
        if inner == Self::ONE_STEP {
            return self;
        }
        Self {
            steps: self.steps.saturating_mul(inner.steps),
            depth: self.steps.max(self.depth).saturating_mul(inner.depth),
        }
    }
}
