//! Failures made on purpose, to test what callers do about them.

use parking_lot::Mutex;

/// How often a device should pretend to fail. The default is never.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// Decides which calls fail.
    pub seed: u64,
    /// The share of allocations that run out of memory.
    pub allocation_failure_rate: f64,
    /// The share of launches that end in a device error.
    pub launch_failure_rate: f64,
    /// The share of launches that are accepted and then fail, while later commands still run.
    pub late_failure_rate: f64,
}

#[derive(Default)]
pub(super) struct Injector(Mutex<Faults>);

impl Injector {
    pub fn set(&self, faults: Faults) {
        *self.0.lock() = faults;
    }

    /// Draws whether the next call, of the kind whose `rate` is given, fails.
    pub fn strikes(&self, rate: fn(&Faults) -> f64) -> bool {
        let mut faults = self.0.lock();
        faults.seed = faults.seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (faults.seed ^ faults.seed >> 31).wrapping_mul(0xd6e8_feb8_6659_fd93);
        let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
        f64::from((mixed >> 32) as u32) < rate(&faults) * 2f64.powi(32)
    }
}
