//! Device memory under a budget. Freed buffers wait in a pool, because the driver takes longer to
//! create one than many kernels take to run.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use opencl3::memory::CL_MEM_READ_WRITE;
use opencl3::types::cl_mem;
use parking_lot::Mutex;

use super::context::Context;
use super::handle::{Handle, failed, is_out_of_memory};
use crate::error::{Error, Result};

/// The readable bytes past the end of every buffer. Kernels read whole aligned words.
pub(super) const SLACK: usize = 32;

/// A holder of buffers that it can do without, such as a cache.
///
/// It is called from inside [`Device::alloc`](super::Device::alloc), so it must not allocate while
/// it holds a lock that these methods take.
pub trait Reclaimer: Send + Sync {
    /// The total [`Buffer::footprint`] of what it could drop now.
    fn reclaimable(&self) -> u64;
    /// Drops about `bytes` of buffers. Returns `false` if it had none to drop.
    fn reclaim(&self, bytes: u64) -> bool;
}

/// Memory on a device. Cloning shares it.
#[derive(Clone)]
pub struct Buffer(Arc<Lease>);

struct Lease {
    /// Present until the lease is dropped.
    handle: Option<Handle>,
    len: usize,
    capacity: usize,
    /// Absent for a buffer that is on no device.
    memory: Option<Arc<Memory>>,
}

impl Buffer {
    /// One that has only a size, for [`generate`](crate::generate).
    pub fn unallocated(len: usize) -> Self {
        Self(Arc::new(Lease { handle: None, len, capacity: len, memory: None }))
    }

    /// The bytes that were asked for.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether no bytes were asked for.
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// The bytes that it takes of the budget.
    pub fn footprint(&self) -> u64 {
        self.0.capacity as u64
    }

    /// Whether both are clones of one buffer.
    pub fn same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// A number that no other living buffer has.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    /// Whether a clone of it exists.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub(super) fn raw(&self) -> cl_mem {
        self.0.handle.as_ref().map_or(std::ptr::null_mut(), Handle::raw)
    }

    pub(super) fn check_span(&self, offset: usize, bytes: usize) -> Result<()> {
        if offset.saturating_add(bytes) <= self.len() + SLACK {
            return Ok(());
        }
        Err(Error::Device(format!("{bytes} bytes at {offset} lie outside a {self:?}")))
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "buffer of {} bytes", self.len())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(memory) = &self.memory else { return };
        let mut ledger = memory.ledger.lock();
        ledger.live -= self.capacity as u64;
        ledger.pooled += self.capacity as u64;
        ledger.pool.entry(self.capacity).or_default().extend(self.handle.take());
    }
}

#[derive(Default)]
struct Ledger {
    live: u64,
    pooled: u64,
    /// By capacity. No list is empty.
    pool: BTreeMap<usize, Vec<Handle>>,
}

impl Ledger {
    fn unpool(&mut self, capacity: usize) -> Option<Handle> {
        let handles = self.pool.get_mut(&capacity)?;
        let handle = handles.pop();
        if handles.is_empty() {
            self.pool.remove(&capacity);
        }
        self.pooled -= capacity as u64;
        handle
    }

    /// Takes buffers out of the pool until at most `limit` bytes are left in it. Each is the
    /// smallest that is enough, or else the largest.
    fn shrink_pool(&mut self, limit: u64) -> Vec<Handle> {
        let mut removed = Vec::new();
        while self.pooled > limit {
            let enough = self.pool.range((self.pooled - limit) as usize..).next();
            let Some((&capacity, _)) = enough.or(self.pool.last_key_value()) else { break };
            removed.extend(self.unpool(capacity));
        }
        removed
    }
}

pub(super) struct Memory {
    context: Arc<Context>,
    pub budget: u64,
    ledger: Mutex<Ledger>,
    reclaimer: Mutex<Option<Weak<dyn Reclaimer>>>,
}

impl Memory {
    pub fn new(context: Arc<Context>, budget: u64) -> Arc<Self> {
        Arc::new(Self { context, budget, ledger: Mutex::default(), reclaimer: Mutex::default() })
    }

    pub fn set_reclaimer(&self, reclaimer: Weak<dyn Reclaimer>) {
        *self.reclaimer.lock() = Some(reclaimer);
    }

    fn reclaimer(&self) -> Option<Arc<dyn Reclaimer>> {
        self.reclaimer.lock().as_ref()?.upgrade()
    }

    pub fn available(&self) -> u64 {
        let reclaimable = self.reclaimer().map_or(0, |reclaimer| reclaimer.reclaimable());
        self.budget.saturating_sub(self.ledger.lock().live.saturating_sub(reclaimable))
    }

    pub fn alloc(self: &Arc<Self>, len: usize) -> Result<Buffer> {
        let max_buffer = self.context.limits.max_buffer;
        if len as u64 > max_buffer.min(self.budget) {
            return Err(Error::OutOfMemory(len as u64));
        }
        // The next query's sizes differ, so reuse takes some waste, where the budget can afford it.
        let is_small = len as u64 <= self.budget / 256;
        let capacity =
            if is_small { (len + SLACK).next_power_of_two() } else { size_class(len + SLACK) };
        let capacity = capacity.min(max_buffer as usize + 2 * SLACK);
        let lease = |handle, capacity| {
            Buffer(Arc::new(Lease {
                handle: Some(handle),
                len,
                capacity,
                memory: Some(self.clone()),
            }))
        };
        loop {
            let mut ledger = self.ledger.lock();
            let waste = if is_small { capacity } else { capacity / 4 };
            let fit = ledger.pool.range(capacity..=capacity + waste).next().map(|e| *e.0);
            if let Some(fit) = fit
                && let Some(handle) = ledger.unpool(fit)
            {
                ledger.live += fit as u64;
                return Ok(lease(handle, fit));
            }
            let wanted = ledger.live + capacity as u64;
            if wanted <= self.budget {
                ledger.live = wanted;
                let surplus = ledger.shrink_pool(self.budget - wanted);
                drop(ledger);
                self.release(surplus);
                return self.create(capacity).map(|handle| lease(handle, capacity));
            }
            drop(ledger);
            let missing = wanted - self.budget;
            // A request that cannot be met must not empty the cache.
            let reclaimer = self.reclaimer().filter(|r| r.reclaimable() >= missing);
            if !reclaimer.is_some_and(|reclaimer| reclaimer.reclaim(missing)) {
                return Err(Error::OutOfMemory(missing));
            }
        }
    }

    /// Creates a buffer that the ledger counts already.
    fn create(&self, capacity: usize) -> Result<Handle> {
        tracing::debug!("a buffer of {capacity} bytes is created");
        let create = || self.context.create_buffer(CL_MEM_READ_WRITE, capacity);
        let created = create().or_else(|_| {
            self.relieve_driver(capacity as u64);
            create()
        });
        created.map_err(|code| {
            self.ledger.lock().live -= capacity as u64;
            match is_out_of_memory(code) {
                true => Error::OutOfMemory(capacity as u64),
                false => failed("allocating memory")(code),
            }
        })
    }

    fn release(&self, handles: Vec<Handle>) {
        // The driver frees a buffer only after the commands that use it, which matters when the
        // budget is most of the device. A fault will be reported by the next command.
        if !handles.is_empty() && self.budget > self.context.info.memory / 2 {
            let _ = self.context.finish();
        }
    }

    /// Gives memory back when the driver has less than the budget, as on a shared GPU.
    pub fn relieve_driver(&self, bytes: u64) {
        let pooled = self.ledger.lock().pooled;
        if let Some(reclaimer) = self.reclaimer().filter(|_| pooled < bytes) {
            reclaimer.reclaim(bytes - pooled);
        }
        let handles = self.ledger.lock().shrink_pool(0);
        let _ = self.context.finish();
        drop(handles);
    }
}

/// Rounds up by at most an eighth, and by at most 2 MiB.
fn size_class(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).clamp(64, 2 << 20))
}
