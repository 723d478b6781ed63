//! What all users of one physical device share, until the process ends or the driver loses it.

use std::ptr;
use std::sync::Arc;

use opencl3::command_queue::{self, CL_QUEUE_PROFILING_ENABLE};
use opencl3::context::context::{create_context, release_context};
use opencl3::device::{self, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT};
use opencl3::memory::{create_buffer, release_mem_object};
use opencl3::types::{cl_device_id, cl_mem_flags};
use parking_lot::Mutex;

use super::binaries::Binaries;
use super::discovery::DeviceInfo;
use super::handle::{Handle, Status, failed};
use super::memory::SLACK;
use super::programs::Programs;
use super::staging::Staging;
use crate::error::Result;

/// What a device can take.
#[derive(Clone, Debug)]
pub struct Limits {
    /// The bytes of the largest buffer.
    pub max_buffer: u64,
    /// The bytes of all the arguments of a kernel.
    pub max_parameter_bytes: usize,
    /// The number of multiprocessors or cores.
    pub compute_units: usize,
}

/// Each device's context that is not known to be lost.
static OPEN: Mutex<Vec<Arc<Context>>> = Mutex::new(Vec::new());

pub(super) struct Context {
    pub info: DeviceInfo,
    pub limits: Limits,
    /// Whether single-precision division and square roots can be made to round as the CPU's do.
    pub can_round_floats: bool,
    pub handle: Handle,
    pub queue: Handle,
    /// Maps new pinned memory without waiting for the kernels in `queue`.
    pub mapping_queue: Handle,
    /// Moves bytes while the kernels in `queue` run.
    pub upload_queue: Handle,
    /// Held while a read is waited for. A driver spins as it waits, and one thread at that is enough.
    pub reading: Mutex<()>,
    pub programs: Programs,
    pub staging: Staging,
}

impl Context {
    pub fn shared(info: &DeviceInfo) -> Result<Arc<Self>> {
        let mut open = OPEN.lock();
        if let Some(context) = open.iter().find(|context| context.info.id == info.id) {
            return Ok(Arc::clone(context));
        }
        let context = Self::new(info).map_err(failed(&format!("opening {}", info.name)))?;
        let context = Arc::new(context);
        open.push(Arc::clone(&context));
        Ok(context)
    }

    /// Makes the device's next user get a new context. This one is released with its last buffer.
    pub fn retire(self: &Arc<Self>) {
        OPEN.lock().retain(|open| !Arc::ptr_eq(open, self));
    }

    pub fn new(info: &DeviceInfo) -> Status<Self> {
        let id = info.id as cl_device_id;
        let ask = |name| device::get_device_info(id, name);
        let limits = Limits {
            max_buffer: ask(device::CL_DEVICE_MAX_MEM_ALLOC_SIZE)?
                .to_ulong()
                .saturating_sub(2 * SLACK as u64),
            max_parameter_bytes: ask(device::CL_DEVICE_MAX_PARAMETER_SIZE)?.into(),
            compute_units: info.compute_units,
        };
        let programs = Programs::new(Binaries::for_device(info));
        if programs.disk.as_ref().is_some_and(|disk| !disk.folder.exists()) {
            programs.compilers.expect_work(info);
        }
        let float_abilities = ask(device::CL_DEVICE_SINGLE_FP_CONFIG)?.to_ulong();
        // The platform is not named: a loader refuses one that is not registered with it.
        let raw = create_context(&[id], ptr::null(), None, ptr::null_mut())?;
        // SAFETY: the context was just created.
        let handle = unsafe { Handle::new(raw, release_context) };
        // SAFETY: the device belongs to the context, and each queue was just created.
        let new_queue = |properties| unsafe {
            command_queue::create_command_queue(raw, id, properties)
                .map(|queue| Handle::new(queue, command_queue::release_command_queue))
        };
        Ok(Self {
            info: info.clone(),
            limits,
            can_round_floats: float_abilities & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
            queue: new_queue(CL_QUEUE_PROFILING_ENABLE)?,
            mapping_queue: new_queue(0)?,
            upload_queue: new_queue(0)?,
            handle,
            reading: Mutex::new(()),
            programs,
            staging: Staging::default(),
        })
    }

    pub fn device(&self) -> cl_device_id {
        self.info.id as cl_device_id
    }

    pub fn create_buffer(&self, flags: cl_mem_flags, bytes: usize) -> Status<Handle> {
        // SAFETY: no host memory is passed, and the buffer was just created.
        unsafe {
            create_buffer(self.handle.raw(), flags, bytes, ptr::null_mut())
                .map(|raw| Handle::new(raw, release_mem_object))
        }
    }

    pub fn flush(&self) -> Result<()> {
        command_queue::flush(self.queue.raw()).map_err(failed("starting work on the device"))
    }

    pub fn finish(&self) -> Result<()> {
        command_queue::finish(self.queue.raw()).map_err(failed("waiting for the device"))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // No command may outlive its pinned memory. A queue that cannot be waited for runs none.
        let _ = self.finish();
        let _ = command_queue::finish(self.upload_queue.raw());
        self.staging.unpin(&self.mapping_queue);
        let _ = command_queue::finish(self.mapping_queue.raw());
    }
}
