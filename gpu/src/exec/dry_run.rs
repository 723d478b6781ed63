//! Walks a plan as a device would, but only collects the programs.
//!
//! Its buffers have sizes and no memory. Where the operators would read a result, such as how many
//! rows have passed a filter, they go on with a guess.

use std::cell::{Cell, RefCell};

use super::history::History;
use super::target::{Compiled, Profile, Target};
use super::tiers::Interpret;
use crate::column::Batch;
use crate::error::{Error, Result};
use crate::ir::UserFunction;
use crate::runtime::{Arg, Buffer, Read};

/// Work that is cut into very many pieces repeats its programs, so the walk ends here.
const MAX_LAUNCHES: usize = 2000;

/// Gives the shape of a source's rows.
pub(super) type Shapes<'a> = &'a dyn Fn(usize) -> Option<Batch>;

pub(super) struct DryRun<'a> {
    profile: &'a Profile,
    tables: Shapes<'a>,
    history: &'a History,
    /// The programs that would be interpreted are left out.
    interpret: Interpret,
    /// How many of its reads and scans have been repeated.
    reads: Cell<usize>,
    scans: Cell<usize>,
    programs: RefCell<Vec<String>>,
    launches: Cell<usize>,
}

impl<'a> DryRun<'a> {
    pub fn new(
        profile: &'a Profile,
        tables: Shapes<'a>,
        history: &'a History,
        interpret: Interpret,
    ) -> Self {
        let (reads, scans, programs, launches) = Default::default();
        Self { profile, tables, history, interpret, reads, scans, programs, launches }
    }

    pub fn into_programs(self) -> Vec<String> {
        self.programs.into_inner()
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
        let earlier = self.history.scans.get(self.scans.replace(self.scans.get() + 1));
        let batches = match earlier.filter(|(own, _)| *own == source) {
            Some((_, batches)) => batches.clone(),
            None => vec![(self.tables)(source).ok_or(Error::Cancelled)?],
        };
        for batch in batches.into_iter().filter(|batch| batch.rows > 0) {
            if !consume(batch)? {
                break;
            }
        }
        Ok(())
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

    fn read(&self, reads: &mut [Read]) -> Result<()> {
        for read in reads {
            match self.history.reads.get(self.reads.get()) {
                Some(bytes) if bytes.len() == read.into.len() => {
                    read.into.copy_from_slice(bytes);
                    self.reads.update(|count| count + 1);
                }
                _ => self.reads.set(usize::MAX),
            }
        }
        Ok(())
    }

    fn check(&self, _: &UserFunction) -> Result<()> {
        Ok(())
    }

    fn compile(&self, kernels: &str) -> Result<Compiled> {
        let mut programs = self.programs.borrow_mut();
        if programs.iter().all(|known| known != kernels) {
            programs.push(kernels.into());
        }
        Ok(Compiled::default())
    }

    fn interpreter_for(&self, _: &str) -> Result<Option<Compiled>> {
        Ok((self.interpret != Interpret::Never).then(Compiled::default))
    }

    fn spend_on_interpreting(&self, _: &str, instructions: u64) -> bool {
        instructions <= self.interpret.allowance(self.profile)
    }

    fn launch(&self, _: &Compiled, _: &str, _: &[Arg], _: usize, _: usize) -> Result<()> {
        self.launches.update(|count| count + 1);
        Ok(())
    }
}
