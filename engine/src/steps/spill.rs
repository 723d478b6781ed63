//! A step's scratch file.

use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use pelton_base::Result;
use pelton_base::scratch::ScratchFile;

use super::{Items, Scope, stop};

/// Where some blocks are, in their order.
pub(crate) type SpilledRun = Vec<Range<u64>>;

pub(crate) struct Spill {
    file: ScratchFile,
    scope: Rc<Scope>,
}

fn checked<T>(scope: &Scope, outcome: Result<T>) -> T {
    scope.check();
    outcome.unwrap_or_else(|error| stop(error))
}

impl Spill {
    pub fn new(scope: &Rc<Scope>) -> Rc<Self> {
        let file = checked(scope, ScratchFile::new(&scope.setup.scratch));
        Rc::new(Self { file, scope: Rc::clone(scope) })
    }

    pub fn write(&self, block: &[u8]) -> Range<u64> {
        checked(&self.scope, self.file.append(block))
    }

    pub fn read(self: &Rc<Self>, run: SpilledRun) -> Items<Bytes> {
        let this = Rc::clone(self);
        Box::new(run.into_iter().map(move |place| checked(&this.scope, this.file.read(place))))
    }
}
