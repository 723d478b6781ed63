//! Building a program, and putting its kernels in the queue.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::Arc;

use opencl3::command_queue::enqueue_nd_range_kernel;
use opencl3::kernel::{create_kernel, release_kernel, set_kernel_arg};
use opencl3::program::{self, CL_PROGRAM_BINARIES, CL_PROGRAM_BUILD_LOG};
use opencl3::types::cl_kernel;
use parking_lot::Mutex;

use super::context::Context;
use super::handle::{Event, Handle, Status, failed};
use super::memory::Buffer;
use crate::error::{Error, Result};

/// An argument of a kernel.
#[derive(Clone, Debug)]
pub enum Arg {
    /// A pointer to global memory.
    Buffer(Buffer),
    /// An `int` or `uint`.
    I32(i32),
    /// A `long` or `ulong`.
    I64(i64),
    /// A `float`.
    F32(f32),
    /// A `double`.
    F64(f64),
}

impl Arg {
    fn set(&self, kernel: cl_kernel, index: u32) -> Status<()> {
        fn set<T>(kernel: cl_kernel, index: u32, value: &T) -> Status<()> {
            // SAFETY: the size is that of the value, which the driver copies.
            unsafe { set_kernel_arg(kernel, index, size_of::<T>(), ptr::from_ref(value).cast()) }
        }
        match self {
            Self::Buffer(buffer) => set(kernel, index, &buffer.raw()),
            Self::I32(value) => set(kernel, index, value),
            Self::I64(value) => set(kernel, index, value),
            Self::F32(value) => set(kernel, index, value),
            Self::F64(value) => set(kernel, index, value),
        }
    }
}

/// Compiled kernels. Cloning shares them.
#[derive(Clone, Debug)]
pub struct Program {
    built: Arc<Built>,
    /// Of its kernels' names, if it is a part of a joint program.
    prefix: Arc<str>,
}

#[derive(Debug)]
struct Built {
    /// A kernel holds its arguments, so the lock is kept from setting them to enqueueing it.
    kernels: Mutex<HashMap<String, Handle>>,
    handle: Handle,
}

impl Program {
    fn new(handle: Handle) -> Self {
        Self { built: Arc::new(Built { kernels: Mutex::default(), handle }), prefix: "".into() }
    }

    pub(super) fn from_source(context: &Context, source: &str) -> Result<Self> {
        from_source(context, source, options(context)).map(Self::new)
    }

    pub(super) fn from_binary(context: &Context, binary: &[u8]) -> Option<Self> {
        from_binary(context, binary, options(context)).ok().map(Self::new)
    }

    pub(super) fn binary(&self) -> Option<Vec<u8>> {
        let binaries = program::get_program_info(self.built.handle.raw(), CL_PROGRAM_BINARIES);
        binaries.ok()?.to_vec_vec_uchar().pop().filter(|binary| !binary.is_empty())
    }

    /// Its kernels whose names start with `prefix`, by the rest of their names.
    pub(super) fn part(&self, prefix: &str) -> Self {
        Self { built: Arc::clone(&self.built), prefix: prefix.into() }
    }

    pub(super) fn enqueue(
        &self,
        context: &Context,
        name: &str,
        args: &[Arg],
        items: usize,
        group_size: usize,
    ) -> Status<Event> {
        let (mut kernels, name) = (self.built.kernels.lock(), &*format!("{}{name}", self.prefix));
        if !kernels.contains_key(name) {
            let raw =
                create_kernel(self.built.handle.raw(), &CString::new(name).unwrap_or_default())?;
            // SAFETY: the kernel was just created.
            kernels.insert(name.into(), unsafe { Handle::new(raw, release_kernel) });
        }
        let kernel = kernels[name].raw();
        for (index, arg) in (0..).zip(args) {
            arg.set(kernel, index)?;
        }
        let queue = context.queue.raw();
        // SAFETY: both sizes have the one dimension that is stated.
        unsafe {
            enqueue_nd_range_kernel(
                queue,
                kernel,
                1,
                ptr::null(),
                &items,
                &group_size,
                0,
                ptr::null(),
            )
            .map(|event| Event::new(event))
        }
    }
}

pub(super) fn options(context: &Context) -> &'static CStr {
    // Without `-w`, some drivers print a count of warnings on standard error.
    match context.can_round_floats {
        true => c"-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt",
        false => c"-cl-std=CL1.2 -w",
    }
}

fn from_source(context: &Context, source: &str, options: &CStr) -> Result<Handle> {
    let raw = program::create_program_with_source(context.handle.raw(), &[source])
        .map_err(failed("creating a program"))?;
    // SAFETY: the program was just created.
    let handle = unsafe { Handle::new(raw, program::release_program) };
    if let Err(code) =
        program::build_program(raw, &[context.device()], options, None, ptr::null_mut())
    {
        let log = program::get_program_build_info(raw, context.device(), CL_PROGRAM_BUILD_LOG)
            .map_or_else(|_| String::new(), String::from);
        return Err(Error::Device(format!("a kernel did not compile ({code}): {}", log.trim())));
    }
    Ok(handle)
}

fn from_binary(context: &Context, binary: &[u8], options: &CStr) -> Status<Handle> {
    let devices = [context.device()];
    // SAFETY: there is one binary for the one device, and the program was just created.
    let handle = unsafe {
        let raw = program::create_program_with_binary(context.handle.raw(), &devices, &[binary])?;
        Handle::new(raw, program::release_program)
    };
    program::build_program(handle.raw(), &devices, options, None, ptr::null_mut())?;
    Ok(handle)
}
