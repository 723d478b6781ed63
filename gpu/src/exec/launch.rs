//! What the operators ask of their target: memory, launches, and the errors that kernels raise.

use std::ops::Range;

use bytemuck::Pod;

use super::pipeline::split;
use super::strings::long_string;
use super::target::{Compiled, Profile};
use super::{Pipeline, Runner};
use crate::codegen;
use crate::codegen::Kernel;
use crate::codegen::value::Value;
use crate::column::{Column, Encoding};
use crate::error::{Error, Result};
use crate::runtime::{Arg, Buffer, GROUP_SIZE, Read};

/// The flags of `base.cl` that are errors.
const ERRORS: [(i32, &str); 3] = [
    (2, "division by zero"),
    (1, "arithmetic overflow"),
    (4, "a function's argument is outside its domain"),
];

const LONG_STRING: i32 = 8;

impl Runner<'_> {
    pub fn profile(&self) -> &Profile {
        self.target.profile()
    }

    pub fn alloc(&self, bytes: usize) -> Result<Buffer> {
        self.target.alloc(bytes)
    }

    pub fn zeros(&self, bytes: usize) -> Result<Buffer> {
        self.target.zeros(bytes)
    }

    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer> {
        self.target.upload(bytemuck::cast_slice(values))
    }

    /// A column with unspecified contents.
    pub fn alloc_column(&self, encoding: &Encoding, nullable: bool, rows: usize) -> Result<Column> {
        let values = self.alloc(rows * encoding.width())?;
        let nulls = nullable.then(|| self.alloc(rows)).transpose()?;
        Ok(Column { encoding: encoding.clone(), values, nulls })
    }

    /// The first values of a buffer. Fails if any kernel so far has raised an error.
    pub fn read<T: Pod>(&self, from: &Buffer, count: usize) -> Result<Vec<T>> {
        self.read_or_guess(from, vec![T::zeroed(); count])
    }

    /// The same, where a dry run should go on with these values in place of zeros.
    pub fn read_or_guess<T: Pod>(&self, from: &Buffer, values: Vec<T>) -> Result<Vec<T>> {
        self.read_at(from, 0, values)
    }

    /// The same, from the value at position `first` on.
    pub fn read_at<T: Pod>(
        &self,
        from: &Buffer,
        first: usize,
        mut values: Vec<T>,
    ) -> Result<Vec<T>> {
        let (offset, mut raised) = (first * size_of::<T>(), 0_i32);
        self.target.read(&mut [
            Read { from, offset, into: bytemuck::cast_slice_mut(&mut values) },
            Read { from: &self.status, offset: 0, into: bytemuck::bytes_of_mut(&mut raised) },
        ])?;
        self.queued_steps.set(0);
        match ERRORS.iter().find(|(flag, _)| raised & flag != 0) {
            Some((_, message)) => Err(Error::Arithmetic(message)),
            None if raised & LONG_STRING != 0 => Err(long_string()),
            None => Ok(values),
        }
    }

    pub fn check_status(&self) -> Result<()> {
        self.read::<i32>(&self.status, 1).map(drop)
    }

    /// The work groups for a kernel whose work items take rows in turn.
    pub fn groups_for(&self, rows: usize) -> usize {
        rows.div_ceil(GROUP_SIZE).min(16 * self.profile().limits.compute_units)
    }

    pub fn enqueue(
        &self,
        compiled: &Compiled,
        kernel: &str,
        arguments: &[Arg],
        groups: usize,
        rows: usize,
    ) -> Result<()> {
        self.target.check_cancelled()?;
        if 8 * arguments.len() > self.profile().limits.max_parameter_bytes {
            return Err(Error::Unsupported("too many columns for one kernel".into()));
        }
        self.target.launch(compiled, kernel, arguments, groups, rows)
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
                let compiled = self.target.compile(codegen::LIBRARY)?;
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
        let mut arguments = [&range, &kernel.arguments_after(leading)[..]].concat();
        if !kernel.spilled.is_empty() {
            arguments.push(Arg::Buffer(self.upload(&kernel.spilled)?));
        }
        self.enqueue(compiled, &kernel.name, &arguments, groups, rows.len())
    }

    /// The most source rows of a pipeline that one launch may take.
    pub fn rows_per_launch(&self, pipeline: &Pipeline) -> usize {
        (self.profile().steps_per_launch / pipeline.work.steps).max(1) as usize
    }

    /// Call it before a launch for so many source rows. It lets no more be queued than one launch
    /// may do, since a cancelled query must wait for all of that.
    pub fn pace(&self, pipeline: &Pipeline, rows: usize) -> Result<()> {
        let (queued, steps) = (self.queued_steps.get(), pipeline.work.steps * rows as u64);
        if queued > 0 && queued + steps > self.profile().steps_per_launch {
            self.check_status()?;
        }
        self.queued_steps.update(|queued| queued + steps);
        Ok(())
    }

    /// Runs a kernel whose work items take the pipeline's rows in turn.
    pub fn run_kernel(&self, kernel: Kernel, pipeline: &Pipeline, status: &Buffer) -> Result<()> {
        if pipeline.rows.is_empty() {
            return Ok(());
        }
        let mut kernels = [kernel];
        let compiled = self.prepare(&mut kernels, pipeline)?;
        for rows in split(pipeline.rows.clone(), self.rows_per_launch(pipeline)) {
            self.pace(pipeline, rows.len())?;
            let groups = self.groups_for(rows.len());
            self.launch(&compiled, &kernels[0], rows, &[Arg::Buffer(status.clone())], groups)?;
        }
        Ok(())
    }

    /// Runs these statements for each of so many rows.
    pub fn for_each_row(
        &self,
        rows: usize,
        effects: impl IntoIterator<Item = Value>,
    ) -> Result<()> {
        let mut pipeline = Pipeline::new(rows, Vec::new());
        effects.into_iter().for_each(|effect| pipeline.effect(effect));
        if pipeline.steps.is_empty() { Ok(()) } else { self.run_steps(&pipeline) }
    }

    /// Runs a pipeline for the effects of its steps.
    pub fn run_steps(&self, pipeline: &Pipeline) -> Result<()> {
        self.run_kernel(codegen::each_row(&pipeline.steps)?, pipeline, &self.status)
    }
}
