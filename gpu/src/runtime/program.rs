//! Building programs, once for each source, and putting their kernels in the queue.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opencl3::command_queue::enqueue_nd_range_kernel;
use opencl3::kernel::{create_kernel, release_kernel, set_kernel_arg};
use opencl3::program::{self, CL_PROGRAM_BINARIES, CL_PROGRAM_BUILD_LOG};
use opencl3::types::cl_kernel;
use parking_lot::Mutex;

use super::binaries::Binaries;
use super::context::Context;
use super::handle::{Event, Handle, Status, failed};
use super::memory::Buffer;
use crate::error::{Error, Result};

/// Past this many programs in memory, the half that was used longest ago is dropped.
const MAX_PROGRAMS: usize = 2048;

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
pub struct Program(Arc<Built>);

#[derive(Debug)]
struct Built {
    /// A kernel holds its arguments, so the lock is kept from setting them to enqueueing it.
    kernels: Mutex<HashMap<String, Handle>>,
    handle: Handle,
}

impl Program {
    pub(super) fn enqueue(
        &self,
        context: &Context,
        name: &str,
        args: &[Arg],
        items: usize,
        group_size: usize,
    ) -> Status<Event> {
        let mut kernels = self.0.kernels.lock();
        if !kernels.contains_key(name) {
            let raw = create_kernel(self.0.handle.raw(), &CString::new(name).unwrap_or_default())?;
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

/// Locked while its program builds.
type Entry = Arc<Mutex<Option<Program>>>;

/// The programs of one context by their source, each with its last use.
#[derive(Default)]
pub(super) struct Programs(Mutex<HashMap<Box<str>, (Entry, Instant)>>);

impl Programs {
    pub fn get(&self, context: &Context, source: &str) -> Result<(Program, Duration)> {
        let entry = self.entry(source);
        let mut entry = entry.lock();
        if let Some(program) = &*entry {
            return Ok((program.clone(), Duration::ZERO));
        }
        let start = Instant::now();
        let program = build(context, source, Binaries::for_device(&context.info).as_ref())?;
        *entry = Some(program.clone());
        Ok((program, start.elapsed()))
    }

    fn entry(&self, source: &str) -> Entry {
        let mut entries = self.0.lock();
        if let Some((entry, used)) = entries.get_mut(source) {
            *used = Instant::now();
            return entry.clone();
        }
        if entries.len() >= MAX_PROGRAMS {
            let mut uses: Vec<Instant> = entries.values().map(|(_, used)| *used).collect();
            let median = *uses.select_nth_unstable(MAX_PROGRAMS / 2).1;
            entries.retain(|_, (_, used)| *used > median);
        }
        let entry = Entry::default();
        entries.insert(source.into(), (entry.clone(), Instant::now()));
        entry
    }
}

pub(super) fn build(context: &Context, source: &str, disk: Option<&Binaries>) -> Result<Program> {
    // Without `-w`, some drivers print a count of warnings on standard error.
    let options = match context.can_round_floats {
        true => c"-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt",
        false => c"-cl-std=CL1.2 -w",
    };
    let name = Binaries::name(&context.info, &options.to_string_lossy(), source);
    let stored = disk.and_then(|disk| disk.load(&name));
    let handle = match stored.and_then(|binary| from_binary(context, &binary, options).ok()) {
        Some(handle) => handle,
        None => {
            let handle = from_source(context, source, options)?;
            if let Some(disk) = disk
                && let Some(binary) = binary_of(&handle)
                && let Err(error) = disk.store(&name, &binary)
            {
                tracing::debug!("a program was not cached in {}: {error}", disk.folder.display());
            }
            handle
        }
    };
    Ok(Program(Arc::new(Built { kernels: Mutex::default(), handle })))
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

fn binary_of(program: &Handle) -> Option<Vec<u8>> {
    let binaries = program::get_program_info(program.raw(), CL_PROGRAM_BINARIES).ok()?;
    binaries.to_vec_vec_uchar().pop().filter(|binary| !binary.is_empty())
}
