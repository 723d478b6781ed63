//! A task's way to its inputs and its output.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use pelton_base::{Error, Result, Wait};
use tokio_util::sync::CancellationToken;

use super::task::{Fault, Site};
use super::{Artifact, LostHeld, Part};

/// How many parts of an input are asked for ahead of reading them.
const PARTS_AHEAD: usize = 4;

pub(super) trait Port {
    fn next(&mut self, input: usize) -> Result<Option<Bytes>>;

    fn emit(&mut self, bucket: usize, block: Bytes) -> Result<()>;

    fn artifact(&mut self, hash: &str) -> Result<Arc<Artifact>>;

    /// Fails if the task has been cancelled.
    fn check(&self) -> Result<()>;
}

pub(super) type Emit = Box<dyn FnMut(usize, Bytes) -> Result<()>>;
pub(super) type Blocks = BoxStream<'static, Result<Bytes, Fault>>;

/// That of the process which was given the task. It blocks its thread.
pub(super) struct OwnPort {
    inputs: Arc<[Vec<Part>]>,
    open: HashMap<usize, Blocks>,
    site: Option<Site>,
    emit: Emit,
    cancel: CancellationToken,
    pub lost: Option<LostHeld>,
}

impl OwnPort {
    /// Without a site, it can read only blocks that are part of the task.
    pub fn new(
        inputs: Arc<[Vec<Part>]>,
        site: Option<Site>,
        emit: Emit,
        cancel: CancellationToken,
    ) -> Self {
        Self { inputs, open: HashMap::new(), site, emit, cancel, lost: None }
    }
}

pub(super) fn read(parts: Vec<Part>, site: Option<Site>) -> Blocks {
    let opened = stream::iter(parts).map(move |part| part.open(site.clone()));
    opened.buffered(PARTS_AHEAD).try_flatten().boxed()
}

impl Port for OwnPort {
    fn next(&mut self, input: usize) -> Result<Option<Bytes>> {
        let open = || read(self.inputs[input].clone(), self.site.clone());
        let blocks = self.open.entry(input).or_insert_with(open);
        match self.cancel.run_until_cancelled(blocks.try_next()).wait() {
            None => Err(Error::cancelled()),
            Some(Ok(block)) => Ok(block),
            Some(Err(Fault::Failed(error))) => Err(error),
            Some(Err(Fault::Lost(lost))) => Err(Error::cluster(&self.lost.insert(lost).message)),
        }
    }

    fn emit(&mut self, bucket: usize, block: Bytes) -> Result<()> {
        self.check()?;
        (self.emit)(bucket, block)
    }

    fn artifact(&mut self, hash: &str) -> Result<Arc<Artifact>> {
        Artifact::find(hash)
    }

    fn check(&self) -> Result<()> {
        if self.cancel.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }
}
