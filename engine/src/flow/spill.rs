//! A step's scratch file. It has no name, so the system removes it however the process ends.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use bytes::Bytes;

use super::{Items, Scope, stop};
use crate::memory::scratch_failure;

/// Where some blocks are, in their order.
pub(crate) type Run = Vec<Range<u64>>;

pub(crate) struct Spill {
    file: File,
    end: Cell<u64>,
    scope: Rc<Scope>,
}

fn checked<T>(scope: &Scope, outcome: io::Result<T>) -> T {
    scope.check();
    outcome.unwrap_or_else(|cause| stop(scratch_failure(&scope.setup.scratch, &cause)))
}

impl Spill {
    pub fn new(scope: &Rc<Scope>) -> Rc<Self> {
        let file = checked(scope, tempfile::tempfile_in(&scope.setup.scratch));
        Rc::new(Self { file, end: Cell::new(0), scope: Rc::clone(scope) })
    }

    pub fn write(&self, block: &[u8]) -> Range<u64> {
        let start = self.end.replace(self.end.get() + block.len() as u64);
        checked(&self.scope, self.file.write_all_at(block, start));
        start..self.end.get()
    }

    pub fn read(self: &Rc<Self>, run: Run) -> Items<Bytes> {
        let this = Rc::clone(self);
        Box::new(run.into_iter().map(move |place| {
            let mut block = vec![0; (place.end - place.start) as usize];
            checked(&this.scope, this.file.read_exact_at(&mut block, place.start));
            block.into()
        }))
    }
}
