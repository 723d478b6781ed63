//! Owned OpenCL objects and error codes. Unlike those of `opencl3`, these never panic when dropped.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use opencl3::error_codes::{
    CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES, error_text,
};
use opencl3::event;
use opencl3::types::cl_int;

use crate::error::{Error, Result};

/// The result of an OpenCL call.
pub(super) type Status<T> = std::result::Result<T, cl_int>;

/// One reference to an OpenCL object.
#[derive(Debug)]
pub(super) struct Handle {
    raw: *mut c_void,
    release: unsafe fn(*mut c_void) -> Status<()>,
}

// SAFETY: OpenCL calls are thread-safe, except for setting a kernel's arguments, which is locked.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    /// # Safety
    /// The caller gives up one reference to `raw`, and `release` is the function for its kind.
    pub unsafe fn new(raw: *mut c_void, release: unsafe fn(*mut c_void) -> Status<()>) -> Self {
        Self { raw, release }
    }

    pub fn raw(&self) -> *mut c_void {
        self.raw
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: this is the reference that `new` was given. After a fault the call may fail,
        // and then nothing is left to do.
        let _ = unsafe { (self.release)(self.raw) };
    }
}

/// A command in a queue.
#[derive(Clone, Debug)]
pub(super) struct Event(Arc<Handle>);

impl Event {
    /// # Safety
    /// The caller gives up one reference to the event `raw`.
    pub unsafe fn new(raw: *mut c_void) -> Self {
        // SAFETY: the caller's promise.
        Self(Arc::new(unsafe { Handle::new(raw, event::release_event) }))
    }

    /// A command that has failed, as a driver would report it.
    pub fn of_failure(context: &Handle) -> Status<Self> {
        // SAFETY: the event was just created.
        let failure = unsafe { Self::new(event::create_user_event(context.raw())?) };
        event::set_user_event_status(failure.0.raw(), CL_OUT_OF_RESOURCES)?;
        Ok(failure)
    }

    pub fn wait(&self) -> Result<()> {
        event::wait_for_events(&[self.0.raw()]).map_err(failed("waiting for the device"))
    }

    /// Whether the command has ended, well or not.
    pub fn has_ended(&self) -> bool {
        self.outcome().is_some()
    }

    /// How the command ended, if it has.
    pub fn outcome(&self) -> Option<Status<()>> {
        let status = event::get_event_info(self.0.raw(), event::CL_EVENT_COMMAND_EXECUTION_STATUS);
        match status.map(|status| status.to_int()) {
            Ok(event::CL_COMPLETE) => Some(Ok(())),
            Ok(1..) => None,
            Ok(code) | Err(code) => Some(Err(code)),
        }
    }

    /// How long a command that has ended ran.
    pub fn nanos(&self) -> Result<u64> {
        let clock = |moment| {
            event::get_event_profiling_info(self.0.raw(), moment)
                .map(u64::from)
                .map_err(failed("timing a kernel"))
        };
        let start = clock(event::CL_PROFILING_COMMAND_START)?;
        Ok(clock(event::CL_PROFILING_COMMAND_END)?.saturating_sub(start))
    }
}

/// `CL_OUT_OF_RESOURCES` is not among these, since NVIDIA reports faults with it.
pub(super) fn is_out_of_memory(code: cl_int) -> bool {
    matches!(code, CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY)
}

static FAILURES: AtomicU64 = AtomicU64::new(0);

/// How many errors the drivers have given in this process.
pub(super) fn failures() -> u64 {
    FAILURES.load(Ordering::Relaxed)
}

/// Turns a code into an error that says what was being done.
pub(super) fn failed(action: &str) -> impl Fn(cl_int) -> Error {
    move |code| {
        FAILURES.fetch_add(1, Ordering::Relaxed);
        Error::Device(format!("{action} failed with {} ({code})", error_text(code)))
    }
}
