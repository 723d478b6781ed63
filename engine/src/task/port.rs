//! The port of the process that was given a task.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use pelton_base::{Error, Result, Wait};
use pelton_cluster::protocol::LostRows;
use tokio_util::sync::CancellationToken;

use super::{Environment, Fault, Part};
use crate::steps::{Artifact, Port};

/// How many parts of an input are asked for ahead of reading them.
const PARTS_AHEAD: usize = 4;

pub(super) type Emit = Box<dyn FnMut(usize, Bytes) -> Result<()>>;
pub(crate) type Blocks = BoxStream<'static, Result<Bytes, Fault>>;

/// It blocks its thread.
pub(super) struct OwnPort {
    inputs: Arc<[Vec<Part>]>,
    open: HashMap<usize, Blocks>,
    environment: Environment,
    emit: Emit,
    cancel: CancellationToken,
    pub lost: Option<LostRows>,
}

impl OwnPort {
    pub fn new(
        inputs: Arc<[Vec<Part>]>,
        environment: Environment,
        emit: Emit,
        cancel: CancellationToken,
    ) -> Self {
        Self { inputs, open: HashMap::new(), environment, emit, cancel, lost: None }
    }
}

pub(crate) fn read(parts: Vec<Part>, environment: Environment) -> Blocks {
    let opened = stream::iter(parts).map(move |part| part.open(environment.clone()));
    opened.buffered(PARTS_AHEAD).try_flatten().boxed()
}

impl Port for OwnPort {
    fn next(&mut self, input: usize) -> Result<Option<Bytes>> {
        let open = || read(self.inputs[input].clone(), self.environment.clone());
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
