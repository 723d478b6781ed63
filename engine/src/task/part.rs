//! The pieces of a task's input, and how each is read.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::DataFusionError;
use futures::{StreamExt, TryStreamExt, stream};
use pelton_base::{Error, Result};
use pelton_cluster::protocol::{LostRows, Source};
use pelton_cluster::shuffle::TaskOutput;
use pelton_io::Split;
use serde::{Deserialize, Serialize};

use super::Environment;
use super::port::Blocks;
use crate::steps::Raw;

/// Some of an input's blocks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Part {
    Block(Raw),
    File(Split),
    OnWorker(Source, usize, Range<usize>),
    /// A bucket of a task of the same job, which has not run yet.
    Pending {
        stage: usize,
        task: usize,
        bucket: usize,
    },
    #[serde(skip)]
    Here(Arc<TaskOutput>, usize, Range<usize>),
}

#[derive(Debug)]
pub(crate) enum Fault {
    Failed(Error),
    Lost(LostRows),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Fault> for DataFusionError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Failed(error) => error.into_engine(),
            Fault::Lost(lost) => lost.into(),
        }
    }
}

impl Part {
    pub(super) async fn open(self, environment: Environment) -> Result<Blocks, Fault> {
        let astray = || Error::cluster("a task's input cannot be reached from here");
        Ok(match self {
            Self::Pending { .. } => return Err(astray().into()),
            Self::Block(block) => stream::iter([Ok(block.0)]).boxed(),
            Self::File(split) => {
                let runtime = environment.runtime;
                let blocks = std::iter::once_with(move || split.blocks(&runtime)).flatten();
                stream::iter(blocks).err_into().boxed()
            }
            Self::OnWorker(source, bucket, chunks) => {
                let fetcher = environment.fetcher.ok_or_else(astray)?;
                let chunks = fetcher.chunks(source, bucket, chunks).await;
                chunks.map_err(Fault::Lost)?.map_err(Fault::Lost).boxed()
            }
            Self::Here(kept, bucket, chunks) => {
                let failed = |cause| Error::failed(format!("cannot read a scratch file: {cause}"));
                kept.chunks(bucket, chunks).ok_or_else(astray)?.map_err(failed).err_into().boxed()
            }
        })
    }
}
