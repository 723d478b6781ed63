//! An open device: its buffers, transfers and launches. Any thread may use it.

use std::fmt;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use opencl3::command_queue::{
    self, enqueue_copy_buffer, enqueue_fill_buffer, enqueue_read_buffer, enqueue_write_buffer,
};
use opencl3::types::CL_NON_BLOCKING;

use super::compilers::Urgency;
use super::context::{Context, Limits};
use super::discovery::{DeviceInfo, DeviceKind};
use super::faults::{Faults, Injector};
use super::handle::{Event, Handle, Status, failed, failures, is_out_of_memory};
use super::memory::{Buffer, Memory, Reclaimer, SLACK};
use super::program::{Arg, Program};
use super::programs::ProgramSource;
use super::staging::STAGING_BYTES;
use super::turns::{Turn, Turns};
use super::watch::Watch;
use crate::error::{Error, Result};

/// Fills and copies are cut to this size, so that no driver has to count past 31 bits.
const MAX_COMMAND_BYTES: usize = 1 << 30;

/// A device with a memory budget.
pub struct Device {
    pub(super) context: Arc<Context>,
    memory: Arc<Memory>,
    faults: Injector,
    turns: Turns,
    watch: Watch,
    /// The count of the drivers' failures when this device was last seen to work.
    sound_at: AtomicU64,
}

/// A kernel in the queue.
#[derive(Debug)]
pub struct Launch(Option<Event>);

impl Launch {
    /// Waits for the kernel, and tells how long it ran by the device's clock.
    pub fn elapsed(&self) -> Result<Duration> {
        let Some(event) = &self.0 else { return Ok(Duration::ZERO) };
        event.wait()?;
        event.nanos().map(Duration::from_nanos)
    }
}

/// One of the transfers of [`Device::read_all`].
#[derive(Debug)]
pub struct Read<'a> {
    /// The buffer to read.
    pub from: &'a Buffer,
    /// The first byte to read.
    pub offset: usize,
    /// Where the bytes go. Its length says how many.
    pub into: &'a mut [u8],
}

impl Device {
    /// Opens a device. Only the first opening in a process is slow.
    ///
    /// The default budget is 85% of a GPU's own memory. A device that uses the host's memory gets
    /// half of what it reports, and at most 4 GiB.
    pub fn open(info: &DeviceInfo, budget: Option<u64>) -> Result<Arc<Self>> {
        if let Some(reason) = &info.unusable {
            return Err(Error::NoDevice(format!("{} cannot be used: {reason}", info.name)));
        }
        let default = match info.kind == DeviceKind::Gpu && !info.shares_host_memory {
            true => info.memory / 100 * 85,
            false => (info.memory / 2).min(4 << 30),
        };
        let context = Context::shared(info)?;
        let memory = Memory::new(Arc::clone(&context), budget.unwrap_or(default).min(info.memory));
        let (faults, turns, watch) = Default::default();
        Ok(Arc::new(Self { context, memory, faults, turns, watch, sound_at: 0.into() }))
    }

    /// Whether it can give no more results, as after a fault or a reset of the GPU. If so, drop it
    /// with all its buffers and open the device again, which then gets a new context.
    ///
    /// It costs nothing unless a driver has given an error since the last call.
    pub fn is_lost(&self) -> bool {
        let failures = failures();
        let probe = || self.read(&self.filled(4, 0)?, 0, &mut [0; 4]);
        let is_lost = self.watch.check().is_err()
            || (self.sound_at.load(Ordering::Relaxed) != failures
                && matches!(probe(), Err(Error::Device(_))));
        match is_lost {
            true => self.context.retire(),
            false => self.sound_at.store(failures, Ordering::Relaxed),
        }
        is_lost
    }

    /// Which device this is.
    pub fn info(&self) -> &DeviceInfo {
        &self.context.info
    }

    /// Whether it is a GPU with memory of its own.
    pub fn is_discrete(&self) -> bool {
        self.info().kind == DeviceKind::Gpu && !self.info().shares_host_memory
    }

    /// What it can take.
    pub fn limits(&self) -> &Limits {
        &self.context.limits
    }

    /// The most bytes that its buffers may take.
    pub fn budget(&self) -> u64 {
        self.memory.budget
    }

    /// The budget less the buffers in use. What the reclaimer could drop counts as available.
    pub fn available(&self) -> u64 {
        self.memory.available()
    }

    /// Names whom to ask for memory when the budget is used up.
    pub fn set_reclaimer(&self, reclaimer: Weak<dyn Reclaimer>) {
        self.memory.set_reclaimer(reclaimer);
    }

    /// Waits until a query may run: beside others, or if `exclusive`, after them.
    pub fn take_turn(&self, exclusive: bool, cancelled: &AtomicBool) -> Result<Turn<'_>> {
        self.turns.take(exclusive, cancelled)
    }

    /// Makes later allocations and launches fail at random.
    pub fn inject_faults(&self, faults: Faults) {
        self.faults.set(faults);
    }

    /// A buffer with unspecified contents. At least 16 bytes past its end can be read.
    pub fn alloc(&self, bytes: usize) -> Result<Buffer> {
        if self.faults.strikes(|faults| faults.allocation_failure_rate) {
            return Err(Error::OutOfMemory(bytes as u64));
        }
        self.memory.alloc(bytes)
    }

    /// A buffer that repeats the little-endian `pattern`, also in the bytes past its end.
    pub fn filled(&self, bytes: usize, pattern: u64) -> Result<Buffer> {
        let buffer = self.alloc(bytes)?;
        // Drivers have a faster way to fill with 32 bits.
        let pattern_bytes = if pattern.rotate_left(32) == pattern { 4 } else { 8 };
        let pattern = pattern.to_le_bytes();
        for (at, size) in pieces((bytes + SLACK) / 8 * 8, MAX_COMMAND_BYTES) {
            // SAFETY: the driver copies the pattern, and the span lies in the buffer.
            self.enqueue("filling a buffer", bytes, || unsafe {
                let (queue, pattern) = (self.context.queue.raw(), pattern.as_ptr().cast());
                enqueue_fill_buffer(
                    queue,
                    buffer.raw(),
                    pattern,
                    pattern_bytes,
                    at,
                    size,
                    0,
                    ptr::null(),
                )
                .map(|event| Event::new(event))
            })?;
        }
        Ok(buffer)
    }

    /// A buffer that holds `bytes`. A small one does not wait for queued kernels.
    pub fn upload(&self, bytes: &[u8]) -> Result<Buffer> {
        let buffer = self.alloc(bytes.len())?;
        self.write(&buffer, 0, bytes)?;
        Ok(buffer)
    }

    /// Queues a write of `bytes`, which may be reused at once.
    pub fn write(&self, to: &Buffer, offset: usize, bytes: &[u8]) -> Result<()> {
        pieces(bytes.len(), STAGING_BYTES).try_for_each(|(at, size)| {
            self.write_with(to, offset + at, size, |slot| {
                slot.copy_from_slice(&bytes[at..][..size])
            })
        })
    }

    /// Queues a write of at most [`STAGING_BYTES`], which `fill` puts straight into pinned memory
    /// that is aligned for any number. `fill` must not start or wait for another transfer.
    pub fn write_with(
        &self,
        to: &Buffer,
        offset: usize,
        bytes: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        let fill = |slot: &mut [u8]| {
            fill(slot);
            Ok(())
        };
        self.write_through(&self.context.queue, to, offset..offset + bytes, fill)
    }

    pub(super) fn write_through(
        &self,
        queue: &Handle,
        to: &Buffer,
        span: Range<usize>,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let (offset, bytes) = (span.start, span.len());
        to.check_span(offset, bytes)?;
        if bytes == 0 {
            return Ok(());
        }
        let mut slot = self.context.staging.take(&self.context, bytes)?;
        fill(&mut slot.bytes[..bytes])?;
        let (queue, host) = (queue.raw(), slot.bytes.as_ptr().cast());
        // SAFETY: the slot holds that many bytes, and is not lent again until the command has ended.
        slot.pending = Some(self.enqueue("writing to the device", to.len(), || unsafe {
            enqueue_write_buffer(
                queue,
                to.raw(),
                CL_NON_BLOCKING,
                offset,
                bytes,
                host,
                0,
                ptr::null(),
            )
            .map(|event| Event::new(event))
        })?);
        command_queue::flush(queue).map_err(failed("starting work on the device"))
    }

    /// Waits for all queued work, and fills `into` from a buffer.
    pub fn read(&self, from: &Buffer, offset: usize, into: &mut [u8]) -> Result<()> {
        self.read_all([Read { from, offset, into }])
    }

    /// Does several reads with one wait for each [`STAGING_BYTES`] of them.
    pub fn read_all<'a>(&self, reads: impl IntoIterator<Item = Read<'a>>) -> Result<()> {
        let (mut group, mut group_bytes) = (Vec::new(), 0);
        for Read { from, offset, into } in reads {
            from.check_span(offset, into.len())?;
            for (offset, into) in
                (offset..).step_by(STAGING_BYTES).zip(into.chunks_mut(STAGING_BYTES))
            {
                if group_bytes + into.len() > STAGING_BYTES {
                    self.read_group(std::mem::take(&mut group), std::mem::take(&mut group_bytes))?;
                }
                group_bytes += into.len();
                group.push(Read { from, offset, into });
            }
        }
        if group.is_empty() { Ok(()) } else { self.read_group(group, group_bytes) }
    }

    fn read_group(&self, reads: Vec<Read>, bytes: usize) -> Result<()> {
        let mut slot = self.context.staging.take(&self.context, bytes)?;
        let (queue, reading) = (self.context.queue.raw(), self.context.reading.lock());
        let mut at = 0;
        for Read { from, offset, into } in &reads {
            let (size, host) = (into.len(), slot.bytes[at..][..into.len()].as_mut_ptr().cast());
            // SAFETY: the slot has that room, and is not touched until the last command has ended.
            slot.pending =
                Some(self.enqueue("reading from the device", from.len(), || unsafe {
                    enqueue_read_buffer(
                        queue,
                        from.raw(),
                        CL_NON_BLOCKING,
                        *offset,
                        size,
                        host,
                        0,
                        ptr::null(),
                    )
                    .map(|event| Event::new(event))
                })?);
            at += size;
        }
        slot.wait()?;
        drop(reading);
        self.watch.check()?;
        let mut at = 0;
        for Read { into, .. } in reads {
            into.copy_from_slice(&slot.bytes[at..][..into.len()]);
            at += into.len();
        }
        Ok(())
    }

    /// Queues a copy between buffers, or between parts of one that do not overlap.
    pub fn copy(
        &self,
        from: &Buffer,
        from_offset: usize,
        to: &Buffer,
        to_offset: usize,
        bytes: usize,
    ) -> Result<()> {
        from.check_span(from_offset, bytes)?;
        to.check_span(to_offset, bytes)?;
        for (at, size) in pieces(bytes, MAX_COMMAND_BYTES) {
            let (queue, source, target) =
                (self.context.queue.raw(), from_offset + at, to_offset + at);
            // SAFETY: both spans were checked.
            self.enqueue("copying on the device", to.len(), || unsafe {
                enqueue_copy_buffer(
                    queue,
                    from.raw(),
                    to.raw(),
                    source,
                    target,
                    size,
                    0,
                    ptr::null(),
                )
                .map(|event| Event::new(event))
            })?;
        }
        Ok(())
    }

    /// Builds OpenCL C 1.2, unless it is cached, and tells how long that took.
    pub fn program(&self, source: &(impl ProgramSource + ?Sized)) -> Result<(Program, Duration)> {
        self.context.programs.get(&self.context, source)
    }

    /// Whether a program can be had without any wait.
    pub fn has_program(&self, source: &impl ProgramSource) -> bool {
        self.context.programs.is_ready(source.key())
    }

    /// The program, if it is cached or another thread is compiling it.
    pub fn find_program(&self, source: &impl ProgramSource) -> Option<Program> {
        self.context.programs.find(&self.context, source)
    }

    /// The program, if it is cached.
    pub fn find_program_at_once(&self, source: &impl ProgramSource) -> Option<Program> {
        self.context.programs.find_at_once(&self.context, source)
    }

    /// Adds to what it has cost to do without a program, unless the sum would pass `most`. Gives what
    /// it had cost before.
    pub fn count_missed(&self, source: &impl ProgramSource, cost: u64, most: u64) -> Option<u64> {
        self.context.programs.count_missed(source.key(), cost, most)
    }

    /// Builds the programs that are not cached as one, and tells how many they were. `join` gets
    /// their keys, each with a prefix. It gives a source with their kernels under such names.
    pub fn compile_together(
        &self,
        sources: &[impl ProgramSource],
        join: impl FnOnce(&[(&str, String)]) -> String,
    ) -> Result<usize> {
        self.context.programs.compile_together(&self.context, sources, join, Urgency::Now)
    }

    /// The same at some later time, if other processes compile for this one.
    pub fn compile_later(
        &self,
        sources: Vec<impl ProgramSource + Send + 'static>,
        join: impl FnOnce(&[(&str, String)]) -> String + Send + 'static,
    ) {
        let context = Arc::downgrade(&self.context);
        let work = move || {
            let Some(context) = context.upgrade() else { return };
            let start = Instant::now();
            let outcome =
                context.programs.compile_together(&context, &sources, join, Urgency::Later);
            // Whoever needs one of them meets any error again.
            tracing::debug!(
                "compiling in the background took {:.1?}: {outcome:?}",
                start.elapsed()
            );
        };
        self.context.programs.compilers.put_off(self.info(), Box::new(work));
    }

    /// Whether other processes can compile for this one.
    pub fn has_other_compilers(&self) -> bool {
        self.context.programs.compilers.can_have_helpers(self.info())
    }

    /// How long compiling has taken of late.
    pub fn time_compiling(&self) -> Duration {
        self.context.programs.compilers.spent()
    }

    /// How many more programs could be compiled at once.
    pub fn idle_compilers(&self) -> usize {
        self.context.programs.compilers.idle()
    }

    /// Notes beside the programs on disk that something has been compiled.
    pub(crate) fn leave_mark(&self, text: &str) {
        self.context.programs.disk.iter().for_each(|disk| disk.leave_mark(text));
    }

    /// Whether programs outlast the process in Pelton's own cache. A driver's cache knows only whole
    /// programs, so it would miss those that are built together.
    pub fn keeps_programs(&self) -> bool {
        self.context.programs.disk.is_some()
    }

    /// Starts a kernel after all earlier work. With no groups, nothing runs.
    pub fn launch(
        &self,
        program: &Program,
        kernel: &str,
        args: &[Arg],
        groups: usize,
        group_size: usize,
    ) -> Result<Launch> {
        if self.faults.strikes(|faults| faults.launch_failure_rate) {
            return Err(Error::Device(format!("a fault was injected into {kernel}")));
        }
        if self.faults.strikes(|faults| faults.late_failure_rate) {
            self.enqueue(kernel, 0, || Event::of_failure(&self.context.handle))?;
            return Ok(Launch(None));
        }
        if groups == 0 {
            return Ok(Launch(None));
        }
        let lengths = args.iter().map(|arg| if let Arg::Buffer(b) = arg { b.len() } else { 0 });
        let event = self.enqueue(kernel, lengths.max().unwrap_or(0), || {
            program.enqueue(&self.context, kernel, args, groups * group_size, group_size)
        })?;
        self.context.flush()?;
        Ok(Launch(Some(event)))
    }

    /// Waits for all queued work.
    pub fn finish(&self) -> Result<()> {
        self.context.finish()?;
        self.watch.check()
    }

    /// A driver may put off allocating a buffer, of up to `bytes`, until a command first uses it.
    fn enqueue(
        &self,
        action: &str,
        bytes: usize,
        command: impl Fn() -> Status<Event>,
    ) -> Result<Event> {
        let outcome = match command() {
            Err(code) if is_out_of_memory(code) => {
                self.memory.relieve_driver(bytes as u64);
                command()
            }
            outcome => outcome,
        };
        outcome.inspect(|event| self.watch.add(event)).map_err(|code| {
            match is_out_of_memory(code) {
                true => Error::OutOfMemory(bytes as u64),
                false => failed(action)(code),
            }
        })
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} with a budget of {} bytes", self.info().name, self.budget())
    }
}

/// Cuts `bytes` into pieces of at most `limit`, as pairs of offset and size.
fn pieces(bytes: usize, limit: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..bytes).step_by(limit).map(move |at| (at, limit.min(bytes - at)))
}
