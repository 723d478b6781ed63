//! A device as the operators' target, with the counters of what they do there.

use std::cell::RefCell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::ahead::{compile_later, look_further};
use super::history::History;
use super::target::{Compiled, Profile, Target};
use super::{Interpret, Job};
use crate::codegen::{self, INTERPRETER};
use crate::column::Batch;
use crate::error::{Error, Result};
use crate::ir::UserFunction;
use crate::runtime::{Arg, Buffer, Device, GROUP_SIZE, Launch, Program, ProgramSource, Read};
use crate::source::Query;

/// With no other process to do it, this one compiles the interpreter once kernels have taken so long.
const WORTH_AN_INTERPRETER: Duration = Duration::from_secs(2);

pub(super) struct OnDevice<'a> {
    query: &'a Query,
    /// Absent for work that scans nothing.
    job: Option<&'a Job<'a>>,
    profile: Profile,
    history: RefCell<History>,
    launched: RefCell<Vec<Launched>>,
    /// The kernels that this job was the first to interpret.
    interpreted: RefCell<Vec<String>>,
}

struct Launched {
    launch: Launch,
    program: u64,
    kernel: String,
    rows: usize,
}

fn count_time(counter: &AtomicU64, time: Duration) {
    counter.fetch_add(time.as_nanos() as u64, Ordering::Relaxed);
}

/// Compiles a user's function alone, so that an error can only be its own.
pub fn check_function(function: &UserFunction, device: &Device) -> Result<()> {
    let source = function.alone();
    match device.program(&source) {
        Err(Error::Device(log)) => Err(Error::Source(function.explain(&source, &log))),
        outcome => outcome.map(drop),
    }
}

impl<'a> OnDevice<'a> {
    pub fn new(query: &'a Query, job: Option<&'a Job>) -> Self {
        let (profile, (history, launched, interpreted)) =
            (Profile::of(&query.device), Default::default());
        Self { query, job, profile, history, launched, interpreted }
    }

    /// Tries again when queued work has ended, since that may free what another query holds.
    fn patiently(&self, allocate: impl Fn() -> Result<Buffer>) -> Result<Buffer> {
        for _ in 0..2 {
            match allocate() {
                Err(Error::OutOfMemory(_)) => self.query.device.finish()?,
                outcome => return outcome,
            }
        }
        allocate()
    }

    /// Waits for the kernels, and adds them to the query's counters.
    pub fn record_launches(&self) {
        let counters = &self.query.counters;
        for Launched { launch, program, kernel, rows } in self.launched.take() {
            let time = launch.elapsed().unwrap_or_default();
            tracing::debug!("{kernel} of program {program:016x} took {time:.1?} for {rows} rows");
            counters.launches.fetch_add(1, Ordering::Relaxed);
            counters.interpreted.fetch_add(u64::from(kernel == "interpret"), Ordering::Relaxed);
            count_time(&counters.kernel_nanos, time);
        }
    }

    pub fn compile_what_was_interpreted(&self) {
        let (device, mut programs) = (&self.query.device, self.interpreted.take());
        programs.retain(|kernels| !device.has_program(&self.profile.source(kernels)));
        compile_later(programs, device);
    }

    fn interpret(&self) -> Interpret {
        self.job.map_or(Interpret::Never, |job| job.interpret)
    }

    /// The interpreter, if it need not be waited for or is worth that.
    fn interpreter(&self) -> Result<Option<Program>> {
        let (device, source) = (&self.query.device, self.profile.source(&*INTERPRETER));
        if let Some(program) = device.find_program_at_once(&source) {
            return Ok(Some(program));
        }
        if self.interpret() != Interpret::Always {
            if device.count_missed(&source, 1, u64::MAX) == Some(0) {
                compile_later(vec![INTERPRETER.clone()], device);
            }
            if device.has_other_compilers() || device.time_compiling() < WORTH_AN_INTERPRETER {
                return Ok(None);
            }
        }
        let (program, time) = device.program(&source)?;
        count_time(&self.query.counters.compile_nanos, time);
        Ok(Some(program))
    }

    /// Gives the number by which these kernels are known, and writes out their source if that is wanted.
    fn identify(&self, kernels: &str) -> Result<u64> {
        let mut hasher = DefaultHasher::new();
        kernels.hash(&mut hasher);
        let id = hasher.finish();
        if let Some(folder) = self.job.and_then(|job| job.dump_source) {
            let (path, source) =
                (folder.join(format!("{id:016x}.cl")), self.profile.source(kernels));
            let write = |()| std::fs::write(&path, &*source.whole());
            std::fs::create_dir_all(folder).and_then(write).map_err(|cause| {
                Error::Input(format!("cannot write {}: {cause}", path.display()).into())
            })?;
        }
        Ok(id)
    }
}

impl Target for OnDevice<'_> {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn available(&self) -> u64 {
        self.query.device.available()
    }

    fn check_cancelled(&self) -> Result<()> {
        self.query.check_cancelled()
    }

    fn scan(
        &self,
        source: usize,
        batch_bytes: u64,
        consume: &mut dyn FnMut(Batch) -> Result<bool>,
    ) -> Result<()> {
        let job = self.job.expect("only a job scans");
        let number = self.history.borrow_mut().begin_scan(source);
        job.sources[source].scan(self.query, batch_bytes, &mut |batch| {
            self.history.borrow_mut().note_batch(number, &batch);
            self.query.counters.rows_scanned.fetch_add(batch.rows as u64, Ordering::Relaxed);
            consume(batch)
        })
    }

    fn alloc(&self, bytes: usize) -> Result<Buffer> {
        self.patiently(|| self.query.device.alloc(bytes))
    }

    fn zeros(&self, bytes: usize) -> Result<Buffer> {
        self.patiently(|| self.query.device.filled(bytes, 0))
    }

    fn upload(&self, bytes: &[u8]) -> Result<Buffer> {
        self.patiently(|| self.query.device.upload(bytes))
    }

    fn copy(&self, from: &Buffer, to: &Buffer, offset: usize, bytes: usize) -> Result<()> {
        self.query.device.copy(from, 0, to, offset, bytes)
    }

    fn read(&self, reads: &mut [Read]) -> Result<()> {
        let borrowed = reads.iter_mut().map(|read| Read { into: &mut *read.into, ..*read });
        self.query.device.read_all(borrowed)?;
        self.history.borrow_mut().note_reads(reads);
        Ok(())
    }

    fn check(&self, function: &UserFunction) -> Result<()> {
        check_function(function, &self.query.device)
    }

    fn compile(&self, kernels: &str) -> Result<Compiled> {
        self.query.check_cancelled()?;
        let (source, id) = (self.profile.source(kernels), self.identify(kernels)?);
        if let Some(program) = self.query.device.find_program(&source) {
            return Ok(Compiled(Some((program, id))));
        }
        if let Some(job) = self.job.filter(|job| job.looks_ahead && codegen::can_be_joined(kernels))
            && self.history.borrow().is_whole()
        {
            look_further(job, self.query, &self.history.borrow(), Some(kernels));
            self.query.check_cancelled()?;
        }
        let (program, time) = self.query.device.program(&source)?;
        if !time.is_zero() {
            tracing::debug!("program {id:016x} compiled in {time:.1?}");
        }
        count_time(&self.query.counters.compile_nanos, time);
        Ok(Compiled(Some((program, id))))
    }

    fn interpreter_for(&self, kernels: &str) -> Result<Option<Compiled>> {
        let is_ready = || self.query.device.find_program_at_once(&self.profile.source(kernels));
        match self.interpret() {
            Interpret::Never => Ok(None),
            Interpret::UntilCompiled if is_ready().is_some() => Ok(None),
            _ => self
                .interpreter()?
                .map(|own| Ok(Compiled(Some((own, self.identify(kernels)?)))))
                .transpose(),
        }
    }

    fn spend_on_interpreting(&self, kernels: &str, instructions: u64) -> bool {
        if self.interpret() == Interpret::Always {
            return true;
        }
        let (source, most) =
            (self.profile.source(kernels), self.interpret().allowance(&self.profile));
        let earlier = self.query.device.count_missed(&source, instructions, most);
        if earlier == Some(0) {
            self.interpreted.borrow_mut().push(kernels.into());
        }
        earlier.is_some()
    }

    fn launch(
        &self,
        compiled: &Compiled,
        kernel: &str,
        arguments: &[Arg],
        groups: usize,
        rows: usize,
    ) -> Result<()> {
        let (program, id) = compiled.0.as_ref().expect("a device has compiled it");
        let launch = self.query.device.launch(program, kernel, arguments, groups, GROUP_SIZE)?;
        let launched = Launched { launch, program: *id, kernel: kernel.into(), rows };
        self.launched.borrow_mut().push(launched);
        Ok(())
    }
}
