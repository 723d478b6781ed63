//! The runner's dealings with the device: memory, programs, launches and the errors they raise.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytemuck::Pod;

use super::pipeline::split;
use super::work::steps_per_launch;
use super::{Pipeline, Runner};
use crate::codegen::{self, GROUP_SIZE, Kernel};
use crate::column::{Column, Encoding};
use crate::error::{Error, Result};
use crate::runtime::{Arg, Buffer, Launch, Program, Read};

/// The flags of `base.cl` that are errors.
const ERRORS: [(i32, &str); 3] = [
    (2, "division by zero"),
    (1, "arithmetic overflow"),
    (4, "a function's argument is outside its domain"),
];

/// A program, and the number by which its dumped source and its launches are known.
pub(super) struct Compiled {
    program: Program,
    id: u64,
}

pub(super) struct Launched {
    launch: Launch,
    program: u64,
    kernel: String,
    rows: usize,
}

fn count_time(counter: &AtomicU64, time: Duration) {
    counter.fetch_add(time.as_nanos() as u64, Ordering::Relaxed);
}

impl Runner<'_> {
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

    pub fn alloc(&self, bytes: usize) -> Result<Buffer> {
        self.patiently(|| self.query.device.alloc(bytes))
    }

    pub fn zeros(&self, bytes: usize) -> Result<Buffer> {
        self.patiently(|| self.query.device.filled(bytes, 0))
    }

    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer> {
        self.patiently(|| self.query.device.upload(bytemuck::cast_slice(values)))
    }

    /// A column with unspecified contents.
    pub fn alloc_column(&self, encoding: &Encoding, nullable: bool, rows: usize) -> Result<Column> {
        let values = self.alloc(rows * encoding.width())?;
        let nulls = nullable.then(|| self.alloc(rows)).transpose()?;
        Ok(Column { encoding: encoding.clone(), values, nulls })
    }

    /// The first values of a buffer. Fails if any kernel so far has raised an error.
    pub fn read<T: Pod>(&self, from: &Buffer, count: usize) -> Result<Vec<T>> {
        let (mut values, mut raised) = (vec![T::zeroed(); count], 0_i32);
        self.query.device.read_all([
            Read { from, offset: 0, into: bytemuck::cast_slice_mut(&mut values) },
            Read { from: &self.status, offset: 0, into: bytemuck::bytes_of_mut(&mut raised) },
        ])?;
        self.queued_steps.set(0);
        match ERRORS.iter().find(|(flag, _)| raised & flag != 0) {
            Some((_, message)) => Err(Error::Arithmetic(message)),
            None => Ok(values),
        }
    }

    pub fn check_status(&self) -> Result<()> {
        self.read::<i32>(&self.status, 1).map(drop)
    }

    pub fn compile(&self, kernels: &str) -> Result<Compiled> {
        self.query.check_cancelled()?;
        let info = self.query.device.info();
        let macros = [
            (info.adds_doubles_atomically, "NATIVE_DOUBLE_ATOMICS"),
            (info.platform.contains("Oclgrind"), "RACE_CHECKER"),
        ];
        let macros = macros.iter().filter(|(applies, _)| *applies);
        let source = codegen::program(&macros.map(|(_, name)| *name).collect::<Vec<_>>(), kernels);
        let mut hasher = DefaultHasher::new();
        kernels.hash(&mut hasher);
        let id = hasher.finish();
        if let Some(folder) = self.job.dump_source {
            let path = folder.join(format!("{id:016x}.cl"));
            std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, &source)).map_err(
                |cause| Error::Input(format!("cannot write {}: {cause}", path.display()).into()),
            )?;
        }
        let (program, time) = self.query.device.program(&source)?;
        if !time.is_zero() {
            tracing::debug!("program {id:016x} compiled in {time:.1?}");
        }
        count_time(&self.query.counters.compile_nanos, time);
        Ok(Compiled { program, id })
    }

    /// The work groups for a kernel whose work items take rows in turn.
    pub fn groups_for(&self, rows: usize) -> usize {
        rows.div_ceil(GROUP_SIZE).min(16 * self.query.device.limits().compute_units)
    }

    fn enqueue(
        &self,
        compiled: &Compiled,
        kernel: &str,
        arguments: &[Arg],
        groups: usize,
        rows: usize,
    ) -> Result<()> {
        self.query.check_cancelled()?;
        let device = &self.query.device;
        if 8 * arguments.len() > device.limits().max_parameter_bytes {
            return Err(Error::Unsupported("too many columns for one kernel".into()));
        }
        let launch = device.launch(&compiled.program, kernel, arguments, groups, GROUP_SIZE)?;
        let launched = Launched { launch, program: compiled.id, kernel: kernel.into(), rows };
        self.launched.borrow_mut().push(launched);
        Ok(())
    }

    /// Starts a kernel of `library.cl`, whose first argument is the number of rows.
    pub fn launch_library(
        &self,
        kernel: &str,
        rows: usize,
        rest: &[Arg],
        groups: usize,
    ) -> Result<()> {
        let arguments = [&[Arg::I32(rows as i32)], rest].concat();
        let library = match self.library.get() {
            Some(library) => library,
            None => {
                let compiled = self.compile(codegen::LIBRARY)?;
                self.library.get_or_init(|| compiled)
            }
        };
        self.enqueue(library, kernel, &arguments, groups, rows)
    }

    /// Starts a generated kernel. `leading` begins with its status word.
    pub fn launch(
        &self,
        compiled: &Compiled,
        kernel: &Kernel,
        rows: Range<usize>,
        leading: &[Arg],
        groups: usize,
    ) -> Result<()> {
        let range = [Arg::I32(rows.start as i32), Arg::I32(rows.end as i32)];
        let mut arguments = [&range, leading, &kernel.arguments].concat();
        if !kernel.spilled.is_empty() {
            arguments.push(Arg::Buffer(self.upload(&kernel.spilled)?));
        }
        self.enqueue(compiled, &kernel.name, &arguments, groups, rows.len())
    }

    /// The most source rows of a pipeline that one launch may take.
    pub fn rows_per_launch(&self, pipeline: &Pipeline) -> usize {
        (steps_per_launch(&self.query.device) / pipeline.work.steps).max(1) as usize
    }

    /// Call it before a launch for so many source rows. It lets no more be queued than one launch
    /// may do, since a cancelled query must wait for all of that.
    pub fn pace(&self, pipeline: &Pipeline, rows: usize) -> Result<()> {
        let (queued, steps) = (self.queued_steps.get(), pipeline.work.steps * rows as u64);
        if queued > 0 && queued + steps > steps_per_launch(&self.query.device) {
            self.check_status()?;
        }
        self.queued_steps.update(|queued| queued + steps);
        Ok(())
    }

    /// Runs a kernel whose work items take the pipeline's rows in turn.
    pub fn run_kernel(&self, kernel: &Kernel, pipeline: &Pipeline, status: &Buffer) -> Result<()> {
        if pipeline.rows.is_empty() {
            return Ok(());
        }
        let compiled = self.compile(&kernel.text)?;
        for rows in split(pipeline.rows.clone(), self.rows_per_launch(pipeline)) {
            self.pace(pipeline, rows.len())?;
            let groups = self.groups_for(rows.len());
            self.launch(&compiled, kernel, rows, &[Arg::Buffer(status.clone())], groups)?;
        }
        Ok(())
    }

    /// Runs a pipeline for the effects of its steps.
    pub fn run_steps(&self, pipeline: &Pipeline) -> Result<()> {
        self.run_kernel(&codegen::each_row(&pipeline.steps)?, pipeline, &self.status)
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
