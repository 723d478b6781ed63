//! Rings of pinned host memory, through which every transfer passes.
//!
//! Pinned memory moves eight times as fast as pageable memory but is slow to make, so slots are made
//! on demand and freed only with their context. Thus no command can outlive the host memory that it uses.

use std::collections::VecDeque;
use std::ptr;

use opencl3::command_queue::{enqueue_map_buffer, enqueue_unmap_mem_object};
use opencl3::memory::{CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE};
use opencl3::types::CL_BLOCKING;
use parking_lot::{Condvar, Mutex};

use super::context::Context;
use super::handle::{Event, Handle, Status, failed};
use crate::error::Result;

/// The most bytes that one piece of a transfer holds.
pub const STAGING_BYTES: usize = 2 << 20;

pub(super) struct Staging {
    small: Ring,
    large: Ring,
}

impl Default for Staging {
    fn default() -> Self {
        Self { small: Ring::new(32 << 10, 64), large: Ring::new(STAGING_BYTES, 32) }
    }
}

impl Staging {
    /// An idle slot of at least `bytes`, up to [`STAGING_BYTES`]. A thread may hold only one.
    pub fn take(&self, context: &Context, bytes: usize) -> Result<Slot<'_>> {
        if bytes <= self.small.slot_bytes { &self.small } else { &self.large }.take(context)
    }

    /// Call it once no command is pending.
    pub fn unpin(&mut self, queue: &Handle) {
        for ring in [&mut self.small, &mut self.large] {
            let RingState { idle, buffers, .. } = ring.state.get_mut();
            idle.clear();
            for (buffer, host) in buffers.drain(..) {
                // SAFETY: `host` is where the buffer was mapped, and no slot refers to that any more.
                let _ = unsafe {
                    enqueue_unmap_mem_object(queue.raw(), buffer.raw(), host as _, 0, ptr::null())
                        .map(|event| Event::new(event))
                };
            }
        }
    }
}

struct Ring {
    slot_bytes: usize,
    state: Mutex<RingState>,
    returned: Condvar,
}

struct RingState {
    /// Oldest first, each with the last command that uses it.
    idle: VecDeque<(&'static mut [u8], Option<Event>)>,
    unmade: usize,
    /// What the slots are mapped from, and at which addresses.
    buffers: Vec<(Handle, usize)>,
}

impl Ring {
    fn new(slot_bytes: usize, slots: usize) -> Self {
        let state =
            Mutex::new(RingState { idle: VecDeque::new(), unmade: slots, buffers: Vec::new() });
        Self { slot_bytes, state, returned: Condvar::new() }
    }

    fn take(&self, context: &Context) -> Result<Slot<'_>> {
        let mut state = self.state.lock();
        loop {
            let oldest_is_ready = (state.idle.front())
                .is_some_and(|(_, pending)| pending.as_ref().is_none_or(Event::has_ended));
            if !oldest_is_ready && state.unmade > 0 {
                state.unmade -= 1;
                drop(state);
                let (buffer, bytes) = pin(context, self.slot_bytes).map_err(|code| {
                    self.state.lock().unmade += 1;
                    self.returned.notify_one();
                    failed("pinning host memory")(code)
                })?;
                self.state.lock().buffers.push((buffer, bytes.as_mut_ptr() as usize));
                return Ok(Slot { ring: self, bytes, pending: None });
            }
            if let Some((bytes, pending)) = state.idle.pop_front() {
                drop(state);
                let mut slot = Slot { ring: self, bytes, pending };
                if !oldest_is_ready {
                    slot.wait()?;
                }
                slot.pending = None;
                return Ok(slot);
            }
            self.returned.wait(&mut state);
        }
    }
}

/// The bytes last as long as the buffer stays mapped.
fn pin(context: &Context, bytes: usize) -> Status<(Handle, &'static mut [u8])> {
    let buffer = context.create_buffer(CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes)?;
    let mut host = ptr::null_mut();
    // SAFETY: the blocking call maps the whole buffer, which its ring keeps while any slot exists.
    unsafe {
        drop(Event::new(enqueue_map_buffer(
            context.mapping_queue.raw(),
            buffer.raw(),
            CL_BLOCKING,
            CL_MAP_READ | CL_MAP_WRITE,
            0,
            bytes,
            &mut host,
            0,
            ptr::null(),
        )?));
        ptr::write_bytes(host.cast::<u8>(), 0, bytes);
        Ok((buffer, std::slice::from_raw_parts_mut(host.cast(), bytes)))
    }
}

/// Pinned memory on loan from a ring.
pub(super) struct Slot<'a> {
    ring: &'a Ring,
    /// Not to be touched while a command is pending.
    pub bytes: &'static mut [u8],
    /// The last command that uses the bytes.
    pub pending: Option<Event>,
}

impl Slot<'_> {
    pub fn wait(&mut self) -> Result<()> {
        self.pending.take().map_or(Ok(()), |event| event.wait())
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let bytes = std::mem::take(&mut self.bytes);
        let mut state = self.ring.state.lock();
        match self.pending.take() {
            None => state.idle.push_front((bytes, None)),
            pending => state.idle.push_back((bytes, pending)),
        }
        self.ring.returned.notify_one();
    }
}
