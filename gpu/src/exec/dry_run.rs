//! Walks a plan as a device would, but only collects the programs.
//!
//! Its buffers have sizes and no memory. Where the operators would read a result, such as how many
//! rows have passed a filter, they go on with a guess.

use std::cell::{Cell, RefCell};

use super::target::{Compiled, Profile, Target};
use crate::column::Batch;
use crate::error::{Error, Result};
use crate::ir::UserFunction;
use crate::runtime::{Arg, Buffer, Read};

/// Work that is cut into very many pieces repeats its programs, so the walk ends here.
const MAX_LAUNCHES: usize = 2000;

pub(super) struct DryRun<'a> {
    profile: &'a Profile,
    tables: &'a [Batch],
    programs: RefCell<Vec<String>>,
    launches: Cell<usize>,
}

impl<'a> DryRun<'a> {
    pub fn new(profile: &'a Profile, tables: &'a [Batch]) -> Self {
        Self { profile, tables, programs: RefCell::default(), launches: Cell::new(0) }
    }

    pub fn into_programs(self) -> Vec<String> {
        self.programs.into_inner()
    }

    fn note(&self, source: String) {
        let mut programs = self.programs.borrow_mut();
        if !programs.contains(&source) {
            programs.push(source);
        }
    }
}

impl Target for DryRun<'_> {
    fn profile(&self) -> &Profile {
        self.profile
    }

    fn available(&self) -> u64 {
        self.profile.budget
    }

    fn check_cancelled(&self) -> Result<()> {
        if self.launches.get() < MAX_LAUNCHES { Ok(()) } else { Err(Error::Cancelled) }
    }

    fn scan(
        &self,
        source: usize,
        _: u64,
        consume: &mut dyn FnMut(Batch) -> Result<bool>,
    ) -> Result<()> {
        let table = Some(&self.tables[source]).filter(|table| table.rows > 0);
        table.map_or(Ok(()), |table| consume(table.clone()).map(drop))
    }

    fn alloc(&self, bytes: usize) -> Result<Buffer> {
        Ok(Buffer::unallocated(bytes))
    }

    fn zeros(&self, bytes: usize) -> Result<Buffer> {
        self.alloc(bytes)
    }

    fn upload(&self, bytes: &[u8]) -> Result<Buffer> {
        self.alloc(bytes.len())
    }

    fn copy(&self, _: &Buffer, _: &Buffer, _: usize, _: usize) -> Result<()> {
        Ok(())
    }

    fn read(&self, _: &mut [Read]) -> Result<()> {
        Ok(())
    }

    fn check(&self, function: &UserFunction) -> Result<()> {
        self.note(function.alone());
        Ok(())
    }

    fn compile(&self, kernels: &str) -> Result<Compiled> {
        self.note(self.profile.source(kernels));
        Ok(Compiled::default())
    }

    fn launch(&self, _: &Compiled, _: &str, _: &[Arg], _: usize, _: usize) -> Result<()> {
        self.launches.update(|count| count + 1);
        Ok(())
    }
}
