//! Fills a buffer while kernels run.

use std::ptr;

use opencl3::command_queue::{self, enqueue_marker_with_wait_list};

use super::device::Device;
use super::handle::{Event, failed};
use super::memory::Buffer;
use crate::error::Result;

/// A buffer whose writes wait only for the work that was queued before it was made.
#[derive(Debug)]
pub struct Upload<'a> {
    device: &'a Device,
    buffer: Buffer,
    /// Until then, the buffer's memory may be in use as another.
    earlier_work: Event,
}

impl<'a> Upload<'a> {
    /// One of so many bytes.
    pub fn new(device: &'a Device, bytes: usize) -> Result<Self> {
        let (buffer, queue) = (device.alloc(bytes)?, device.context.queue.raw());
        // SAFETY: the list is empty, and the event was just created.
        let marker = unsafe {
            enqueue_marker_with_wait_list(queue, 0, ptr::null()).map(|event| Event::new(event))
        };
        let earlier_work = marker.map_err(failed("starting an upload"))?;
        device.context.flush().map(|()| Self { device, buffer, earlier_work })
    }

    /// As [`Device::write_with`].
    pub fn write_with(
        &self,
        offset: usize,
        bytes: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        let fill_and_wait = |slot: &mut [u8]| {
            fill(slot);
            self.earlier_work.wait()
        };
        let queue = &self.device.context.upload_queue;
        self.device.write_through(queue, &self.buffer, offset..offset + bytes, fill_and_wait)
    }

    /// Waits for the writes.
    pub fn finish(self) -> Result<Buffer> {
        self.wait().map(|()| self.buffer.clone())
    }

    fn wait(&self) -> Result<()> {
        let queue = self.device.context.upload_queue.raw();
        command_queue::finish(queue).map_err(failed("writing to the device"))
    }
}

impl Drop for Upload<'_> {
    fn drop(&mut self) {
        // The memory's next user knows nothing of this queue.
        let _ = self.wait();
    }
}
