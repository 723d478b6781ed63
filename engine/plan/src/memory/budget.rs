//! Shares out the `memory` setting.
//!
//! | Holder | Is refused |
//! | --- | --- |
//! | A [`Claim`] of a join, sort or aggregate | Past half of the budget in all, unless it is within its even share of a further quarter. So those that came first cannot starve it |
//! | A queue between threads, a shuffle's buffer | When these take the last quarter |
//! | What cannot spill | When these alone take the whole budget. Before that, they make the claims spill |
//! | Cached chunks of Parquet | Past half of what the others leave of the first half. They are dropped as the others grow |
//!
//! The row groups that threads are reading may take a further quarter, beside the budget.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytesize::ByteSize;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use pelton_base::read_buffers::ReadBuffers;

use crate::scan::ChunkCache;

/// Under a smaller budget, a few batches on their way would be enough to fail a query.
const LEAST_CEILING: usize = 32 << 20;

/// Clones are the same budget.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    limit: usize,
    usage: Arc<Usage>,
    pub read_buffers: Arc<ReadBuffers>,
    pub chunks: Arc<ChunkCache>,
}

/// Threads that ask at the same moment can overshoot by a batch each, which does no harm.
#[derive(Debug, Default)]
struct Usage {
    claims: AtomicUsize,
    claimed: AtomicUsize,
    queued: AtomicUsize,
    unspillable: AtomicUsize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        let (usage, chunks) = Default::default();
        Self { limit, usage, read_buffers: ReadBuffers::new(limit / 4), chunks }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// What the claims have between them, when nothing else takes memory.
    pub fn working_memory(&self) -> usize {
        self.limit / 2
    }

    /// What cached chunks may take now. Freed pages go back to the system late, so they give way early.
    pub fn spare(&self) -> usize {
        self.working_memory().saturating_sub(self.reserved()) / 2
    }

    /// Whether `bytes` more are too few to matter, even if they are counted many times over.
    pub fn is_far_off(&self, bytes: usize) -> bool {
        self.reserved().saturating_add(bytes) < self.limit / 32
    }

    pub(super) fn claim(&self) -> Claim {
        self.usage.claims.fetch_add(1, Relaxed);
        Claim { budget: self.clone(), bytes: AtomicUsize::new(0) }
    }

    /// Fails if `bytes` are too many to hold, even though the alternative is to fail the query.
    pub fn check_ceiling(&self, holder: &MemoryReservation, bytes: usize) -> Result<()> {
        if bytes > self.limit.max(LEAST_CEILING) { Err(self.refusal(holder)) } else { Ok(()) }
    }

    pub fn refusal(&self, holder: &MemoryReservation) -> DataFusionError {
        let name = holder.consumer().name().split('[').next().unwrap_or_default();
        DataFusionError::ResourcesExhausted(format!(
            "{name} needs more than is left of {}, for data that it cannot move to disk",
            ByteSize(self.limit as u64)
        ))
    }

    fn counter(&self, holder: &MemoryReservation) -> &AtomicUsize {
        if holder.consumer().can_spill() { &self.usage.queued } else { &self.usage.unspillable }
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a budget of {}", ByteSize(self.limit as u64))
    }
}

impl MemoryPool for Budget {
    fn name(&self) -> &str {
        "budget"
    }

    fn grow(&self, holder: &MemoryReservation, bytes: usize) {
        self.counter(holder).fetch_add(bytes, Relaxed);
        self.chunks.shrink_to(self.spare());
    }

    fn shrink(&self, holder: &MemoryReservation, bytes: usize) {
        self.counter(holder).fetch_sub(bytes, Relaxed);
    }

    fn try_grow(&self, holder: &MemoryReservation, bytes: usize) -> Result<()> {
        let wanted = self.counter(holder).load(Relaxed).saturating_add(bytes);
        if !holder.consumer().can_spill() {
            self.check_ceiling(holder, wanted)?;
        } else if holder.size() > 0 && wanted > self.limit / 4 {
            return Err(self.refusal(holder));
        }
        self.grow(holder, bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        let Usage { claimed, queued, unspillable, .. } = self.usage.as_ref();
        claimed.load(Relaxed) + queued.load(Relaxed) + unspillable.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

/// The memory of one partition of an operator that can spill.
#[derive(Debug)]
pub(super) struct Claim {
    budget: Budget,
    bytes: AtomicUsize,
}

impl Claim {
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    pub fn size(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Whether to go on with `more` bytes, rather than spill.
    pub fn has_room(&self, more: usize) -> bool {
        let budget = &self.budget;
        let share = budget.limit / 4 / budget.usage.claims.load(Relaxed);
        budget.reserved().saturating_add(more) <= budget.working_memory()
            || self.size().saturating_add(more) <= share
    }

    pub fn grow(&self, bytes: usize) {
        self.bytes.fetch_add(bytes, Relaxed);
        self.budget.usage.claimed.fetch_add(bytes, Relaxed);
        self.budget.chunks.shrink_to(self.budget.spare());
    }

    pub fn shrink(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes, Relaxed);
        self.budget.usage.claimed.fetch_sub(bytes, Relaxed);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.shrink(self.size());
        self.budget.usage.claims.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_claim_gets_its_share_and_no_more() {
        let budget = Budget::new(1600);
        let first = budget.claim();
        assert!(first.has_room(800) && !first.has_room(801));
        first.grow(800);
        let late = budget.claim();
        assert!(late.has_room(200) && !late.has_room(201) && !first.has_room(1));
        drop(first);
        assert!(late.has_room(800));
        assert_eq!(budget.reserved(), 0);
    }
}
