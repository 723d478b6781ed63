//! Takes a plan through its operators, on a device or in a dry run.
//!
//! An operator hands [`Pipeline`]s to its consumer: rows of a source, with the steps and columns
//! that have been asked of them so far. Nothing runs until a sink turns one into a kernel, so each
//! kernel fuses everything between two points where rows must be stored.
//!
//! An operator takes a share of the memory that is free when it starts, and splits its work to stay
//! within it. If memory runs out all the same, the query starts again: once other queries have
//! ended, and with smaller shares.

mod aggregate;
mod ahead;
mod bind;
mod collect;
mod concat;
mod dry_run;
mod frames;
mod group_table;
mod history;
mod join;
mod join_table;
mod key_filter;
mod lanes;
mod launch;
mod limit;
mod making;
mod on_device;
mod order;
mod parsing;
mod partition;
mod pipeline;
mod radix;
mod row_buffer;
mod sharing;
mod sort;
mod sort_ranges;
mod stream;
mod strings;
mod target;
mod tiers;
mod tree;
mod window;
mod work;

use std::cell::{Cell, OnceCell, RefCell};
use std::path::Path;
use std::sync::Arc;

use crate::codegen;
use crate::column::{Batch, Column};
use crate::dictionary::Dictionary;
use crate::error::{Error, Result};
use crate::ir::{Literal, Plan};
use crate::runtime::Buffer;
use crate::source::{Query, Source};
pub(crate) use ahead::side_by_side;
pub use ahead::{compile, generate, look_ahead};
use on_device::OnDevice;
pub use on_device::check_function;
use pipeline::Pipeline;
use sharing::Shared;
pub use target::Profile;
use target::{Compiled, Target};
pub use tiers::Interpret;

/// How often a query starts again, each time with shares of half the size.
const RETRIES: u32 = 5;

/// A plan with what it refers to.
#[derive(Clone, Copy, Debug)]
pub struct Job<'a> {
    /// What to compute.
    pub plan: &'a Arc<Plan>,
    /// What its scans read.
    pub sources: &'a [Arc<dyn Source>],
    /// The values of its parameters.
    pub parameters: &'a [Option<Literal>],
    /// A folder that receives the source of each program.
    pub dump_source: Option<&'a Path>,
    /// Whether a missing program is compiled together with those that are likely to follow.
    pub looks_ahead: bool,
    /// When its kernels are interpreted.
    pub interpret: Interpret,
}

/// Takes the result of a [`Job`].
pub trait Output {
    /// Takes some rows, and says whether it wants more. A text column's heap holds little else
    /// than the column's strings.
    fn push(&mut self, batch: Batch) -> Result<bool>;
    /// Forgets all that was pushed. Returns `false` if it is too late for that.
    fn restart(&mut self) -> bool;
}

/// Runs a job to its end. Blocks, and needs stack in proportion to the plan's depth.
pub fn execute(job: &Job, query: &Query, output: &mut dyn Output) -> Result<()> {
    let mut attempt = 0;
    loop {
        let turn = query.device.take_turn(attempt > 0, &query.cancelled)?;
        let mut hopeless = false;
        let target = OnDevice::new(query, Some(job));
        let outcome = Runner::new(&target, job.plan, job.parameters, attempt).and_then(|runner| {
            let outcome = runner.run(&mut |batch| output.push(batch));
            hopeless = runner.cannot_split.get() && turn.was_alone();
            target.record_launches();
            target.compile_what_was_interpreted();
            outcome
        });
        match outcome {
            Err(Error::OutOfMemory(_)) if attempt < RETRIES && !hopeless && output.restart() => {
                attempt += 1;
            }
            outcome => return outcome,
        }
    }
}

/// Joins batches end to end, whatever their encodings. There is at least one.
pub fn concat(query: &Query, batches: Vec<Batch>) -> Result<Batch> {
    let (target, plan) = (OnDevice::new(query, None), Plan::scan(0, Vec::new()));
    Runner::new(&target, &plan, &[], 0)?.concat(batches)
}

/// Compiles the kernels that nearly every query needs, ahead of their use.
pub fn warm_up(query: &Query) -> Result<()> {
    OnDevice::new(query, None).compile(codegen::LIBRARY).map(drop)
}

/// Takes pipelines, and says whether it wants more.
type Consumer<'a> = &'a mut dyn FnMut(Pipeline) -> Result<bool>;

/// One attempt at a job.
struct Runner<'a> {
    target: &'a dyn Target,
    plan: &'a Arc<Plan>,
    parameters: &'a [Option<Literal>],
    attempt: u32,
    /// Set when work does not fit and smaller shares would not help.
    cannot_split: Cell<bool>,
    /// The word in which kernels raise errors.
    status: Buffer,
    /// The steps of the kernels that have been queued since the last wait.
    queued_steps: Cell<u64>,
    library: OnceCell<Compiled>,
    shared: Shared,
    /// The operators that have run, of those whose rows could differ in another run.
    unrepeatable: RefCell<Vec<*const Plan>>,
    /// The dictionaries that have been uploaded, each as a column of its strings.
    dictionaries: RefCell<Vec<(Arc<Dictionary>, Column)>>,
}

impl<'a> Runner<'a> {
    fn new(
        target: &'a dyn Target,
        plan: &'a Arc<Plan>,
        parameters: &'a [Option<Literal>],
        attempt: u32,
    ) -> Result<Self> {
        Ok(Self {
            target,
            plan,
            parameters,
            attempt,
            cannot_split: Cell::new(false),
            status: target.zeros(4)?,
            queued_steps: Cell::new(0),
            library: OnceCell::new(),
            shared: Shared::find(plan),
            unrepeatable: RefCell::default(),
            dictionaries: RefCell::default(),
        })
    }

    fn run(&self, output: &mut dyn FnMut(Batch) -> Result<bool>) -> Result<()> {
        /// The host converts many pieces at once, and holds each twice meanwhile.
        const PIECE_BYTES: usize = 16 << 20;
        const PIECES_AT_ONCE: usize = 8;
        self.stream(self.plan, Vec::new(), &mut |pipeline| {
            let row_bytes = pipeline.row_bytes().max(4);
            let piece_rows =
                self.rows_in_share(PIECES_AT_ONCE * row_bytes).min(PIECE_BYTES.div_ceil(row_bytes));
            self.collect(&pipeline, piece_rows, &mut |batch| {
                let batch = self.compact(batch)?;
                self.check_status()?;
                output(batch)
            })
        })?;
        self.check_status()
    }

    /// The bytes that an operator may take now.
    fn share(&self) -> u64 {
        ((self.target.available() / 3) >> self.attempt).min(self.profile().limits.max_buffer)
    }

    /// How many rows of this size make a piece of work.
    fn rows_in_share(&self, row_bytes: usize) -> usize {
        (self.share() as usize / row_bytes.max(1)).clamp(1, crate::column::MAX_BATCH_ROWS)
    }

    /// The error for work that needs more than its share and cannot be split.
    fn does_not_fit(&self) -> Error {
        self.cannot_split.set(true);
        Error::OutOfMemory(self.share())
    }
}
