//! A device as the operators' target, with the counters of what they do there.

use std::cell::RefCell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::Job;
use super::ahead::look_further;
use super::history::History;
use super::target::{Compiled, Profile, Target};
use crate::codegen;
use crate::column::Batch;
use crate::error::{Error, Result};
use crate::ir::UserFunction;
use crate::runtime::{Arg, Buffer, Device, GROUP_SIZE, Launch, Read};
use crate::source::Query;

pub(super) struct OnDevice<'a> {
    query: &'a Query,
    /// Absent for work that scans nothing.
    job: Option<&'a Job<'a>>,
    profile: Profile,
    history: RefCell<History>,
    launched: RefCell<Vec<Launched>>,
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
        let (profile, (history, launched)) = (Profile::of(&query.device), Default::default());
        Self { query, job, profile, history, launched }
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
            count_time(&counters.kernel_nanos, time);
        }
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
        let source = self.profile.source(kernels);
        let mut hasher = DefaultHasher::new();
        kernels.hash(&mut hasher);
        let id = hasher.finish();
        if let Some(folder) = self.job.and_then(|job| job.dump_source) {
            let path = folder.join(format!("{id:016x}.cl"));
            std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, &source)).map_err(
                |cause| Error::Input(format!("cannot write {}: {cause}", path.display()).into()),
            )?;
        }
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
