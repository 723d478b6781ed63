//! What the operators work on: a device, or a dry run that only collects their programs.

use std::borrow::Cow;

use crate::codegen;
use crate::column::Batch;
use crate::error::Result;
use crate::ir::UserFunction;
use crate::runtime::{Arg, Buffer, Device, DeviceKind, Limits, Program, ProgramSource, Read};

/// All that a plan's programs depend on of a device.
#[derive(Clone, Debug)]
pub struct Profile {
    /// What it can take.
    pub limits: Limits,
    /// The bytes that a query's buffers may take.
    pub budget: u64,
    /// How many rows or pairs one launch may look at.
    pub steps_per_launch: u64,
    /// From so many rows on, it pays to launch more kernels that each do less for a row.
    pub many_rows: usize,
    /// Whether it has double precision.
    pub has_doubles: bool,
    /// Whether it has an atomic sum of doubles.
    pub adds_doubles_atomically: bool,
    /// Whether it is a simulator that reports data races.
    pub checks_races: bool,
}

impl Profile {
    /// That of an open device.
    pub fn of(device: &Device) -> Self {
        Self {
            limits: device.limits().clone(),
            budget: device.budget(),
            steps_per_launch: steps_per_launch(device),
            many_rows: if device.info().kind == DeviceKind::Gpu { 1 << 18 } else { 1 << 10 },
            has_doubles: device.info().has_doubles,
            adds_doubles_atomically: device.info().adds_doubles_atomically,
            checks_races: device.info().platform.contains("Oclgrind"),
        }
    }

    /// The source of a program with these kernels.
    pub(crate) fn source<'a>(&self, kernels: impl Into<Cow<'a, str>>) -> Kernels<'a> {
        let macros = [
            (!self.has_doubles, "NO_DOUBLES"),
            (self.adds_doubles_atomically, "NATIVE_DOUBLE_ATOMICS"),
            (self.checks_races, "RACE_CHECKER"),
        ];
        let macros = macros.map(|(applies, name)| applies.then_some(name));
        Kernels { macros, text: kernels.into() }
    }
}

/// A program that is known by its kernels. What they call is added only for a compiler.
pub(crate) struct Kernels<'a> {
    macros: [Option<&'static str>; 3],
    text: Cow<'a, str>,
}

impl ProgramSource for Kernels<'_> {
    fn key(&self) -> &str {
        &self.text
    }

    fn whole(&self) -> Cow<'_, str> {
        codegen::program(&Vec::from_iter(self.macros.into_iter().flatten()), &self.text).into()
    }
}

/// The most steps of a launch: tenths of a second at worst, and yet enough for a GPU to scan and
/// join any table that fits its memory at once.
fn steps_per_launch(device: &Device) -> u64 {
    let (info, units) = (device.info(), device.limits().compute_units as u64);
    match (info.kind, info.shares_host_memory) {
        // A GPU's bandwidth grows with its memory.
        (DeviceKind::Gpu, false) => (units << 26).min(info.memory / 8),
        (DeviceKind::Gpu, true) => units << 21,
        // A launch of few rows runs on one core.
        _ => 1 << 25,
    }
}

/// A program, and the number by which its dumped source and its launches are known. A dry run has
/// neither.
#[derive(Default)]
pub(super) struct Compiled(pub Option<(Program, u64)>);

pub(super) trait Target {
    fn profile(&self) -> &Profile;

    /// The bytes that could be allocated now.
    fn available(&self) -> u64;

    fn check_cancelled(&self) -> Result<()>;

    /// See [`Source::scan`](crate::Source::scan).
    fn scan(
        &self,
        source: usize,
        batch_bytes: u64,
        consume: &mut dyn FnMut(Batch) -> Result<bool>,
    ) -> Result<()>;

    fn alloc(&self, bytes: usize) -> Result<Buffer>;

    fn zeros(&self, bytes: usize) -> Result<Buffer>;

    fn upload(&self, bytes: &[u8]) -> Result<Buffer>;

    /// Copies the first bytes of `from`.
    fn copy(&self, from: &Buffer, to: &Buffer, offset: usize, bytes: usize) -> Result<()>;

    /// Waits for all kernels. A dry run leaves the bytes as they are, unless it knows them.
    fn read(&self, reads: &mut [Read]) -> Result<()>;

    /// Fails with the user's own line if the function does not compile.
    fn check(&self, function: &UserFunction) -> Result<()>;

    fn compile(&self, kernels: &str) -> Result<Compiled>;

    /// The interpreter, if that is at hand and these kernels are not.
    fn interpreter_for(&self, kernels: &str) -> Result<Option<Compiled>>;

    /// Whether they may be interpreted for so many more instructions. If so, those are counted.
    fn spend_on_interpreting(&self, kernels: &str, instructions: u64) -> bool;

    /// `rows` is only for the log.
    fn launch(
        &self,
        compiled: &Compiled,
        kernel: &str,
        arguments: &[Arg],
        groups: usize,
        rows: usize,
    ) -> Result<()>;
}
