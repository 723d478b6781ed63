//! One partition of a stage, as it travels, and its attempts.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use pelton_base::machine::budget_of;
use pelton_base::{Error, Result, Wait};
use pelton_cluster::protocol::{Source, Tally};
use pelton_cluster::shuffle::{
    BufferPool, Fetcher, Inputs, LostRows, TaskOutput, TaskOutputBuilder,
};
use pelton_io::Split;
use pelton_io::write::PartFiles;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tokio_util::sync::CancellationToken;

use super::port::{Blocks, Emit, OwnPort};
use super::recipe::{Recipe, Setup, Stop};
use super::{Artifact, program, record};
use crate::config;

const LEAST_ALLOWANCE: usize = 64 << 10;

/// Bytes that serde copies in one piece.
#[derive(Clone, Debug, Default)]
pub(crate) struct Raw(pub Bytes);

impl Serialize for Raw {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| Self(Bytes::copy_from_slice(bytes)))
    }
}

/// Some of an input's blocks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Part {
    Block(Raw),
    File(Split),
    OnWorker(Source, usize, Range<usize>),
    #[serde(skip)]
    Here(Arc<TaskOutput>, usize, Range<usize>),
}

/// Rows of an earlier job that a worker no longer gives. Only their client can make them again.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct LostHeld {
    pub worker: String,
    pub message: String,
}

#[derive(Debug)]
pub(super) enum Fault {
    Failed(Error),
    Lost(LostHeld),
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
            Fault::Lost(lost) => Self::External(Box::new(lost)),
        }
    }
}

impl Part {
    pub(super) async fn open(self, site: Option<Site>) -> Result<Blocks, Fault> {
        let astray = || Error::cluster("a task's input cannot be reached from here");
        Ok(match self {
            Self::Block(block) => stream::iter([Ok(block.0)]).boxed(),
            Self::File(split) => {
                let runtime = site.ok_or_else(astray)?.runtime;
                let blocks = std::iter::once_with(move || split.blocks(&runtime)).flatten();
                stream::iter(blocks).err_into().boxed()
            }
            Self::OnWorker(source, bucket, chunks) => {
                let fetcher = site.and_then(|site| site.fetcher).ok_or_else(astray)?;
                let worker = source.worker.clone();
                let lost = move |LostRows { message, .. }| {
                    Fault::Lost(LostHeld { worker: worker.clone(), message })
                };
                fetcher.chunks(source, bucket, chunks).await.map_err(&lost)?.map_err(lost).boxed()
            }
            Self::Here(kept, bucket, chunks) => {
                let failed = |cause| Error::failed(format!("cannot read a scratch file: {cause}"));
                kept.chunks(bucket, chunks).ok_or_else(astray)?.map_err(failed).err_into().boxed()
            }
        })
    }
}

/// Where a task's blocks go.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Output {
    Buckets(usize),
    /// The one block that is kept then tells of the file.
    File(PartFiles),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Task {
    pub recipe: Recipe,
    pub inputs: Arc<[Vec<Part>]>,
    pub output: Output,
    pub attempts: usize,
    /// The executable that has its closures, unless that is the one which made the task.
    pub program: Option<String>,
    /// A worker gets them on another way.
    #[serde(skip)]
    pub artifacts: Vec<Arc<Artifact>>,
}

/// Takes the tallies of a worker's task, for its report. The task's context carries this.
#[derive(Default)]
pub(crate) struct OnWorker(pub Mutex<Vec<Tally>>);

/// What a process has for running tasks.
#[derive(Clone)]
pub(super) struct Site {
    runtime: Arc<RuntimeEnv>,
    pub fetcher: Option<Fetcher>,
    report: Option<Arc<OnWorker>>,
    allowance: usize,
    scratch: PathBuf,
}

impl Site {
    fn report(&self, tallies: Vec<Tally>) {
        match &self.report {
            Some(report) => report.0.lock().extend(tallies),
            None => record(tallies),
        }
    }

    pub fn of(context: &TaskContext) -> Self {
        let config = context.session_config();
        // Half of the budget, for two steps in each thread: one that drains and one that fills.
        let allowance = budget_of(context.memory_pool()) / 4 / config.target_partitions();
        Self {
            runtime: context.runtime_env(),
            fetcher: config.get_extension::<Inputs>().map(|inputs| inputs.fetcher.clone()),
            report: config.get_extension(),
            allowance: allowance.max(LEAST_ALLOWANCE),
            scratch: config::scratch(config),
        }
    }
}

/// Runs `work` on a thread that may block. Dropping the future cancels its token.
pub(super) async fn on_thread<T: Send + 'static>(
    work: impl FnOnce(CancellationToken) -> Result<T, Fault> + Send + 'static,
) -> Result<T, Fault> {
    let cancel = CancellationToken::new();
    let _cancel_on_drop = cancel.clone().drop_guard();
    tokio::task::spawn_blocking(|| work(cancel)).await.map_err(|cause| {
        cause.try_into_panic().map_or_else(|_| Error::cancelled(), |p| Error::from_panic(&*p))
    })?
}

impl Task {
    /// Runs it, and keeps its blocks.
    pub async fn keep(self, site: Site, pool: Arc<BufferPool>) -> Result<TaskOutput, Fault> {
        on_thread(move |cancel| self.retrying(|at| self.keep_once(&site, &pool, at, &cancel))).await
    }

    /// Runs it, and hands on its blocks. Once one is gone, there is no other attempt.
    pub fn give(
        &self,
        site: &Site,
        cancel: &CancellationToken,
        give: impl Fn(Bytes) -> Result<()> + Clone + 'static,
    ) -> Result<(), Fault> {
        self.retrying(|attempt| {
            let (has_given, give) = (Rc::new(Cell::new(false)), give.clone());
            let flag = Rc::clone(&has_given);
            let emit = move |_, block| {
                flag.set(true);
                give(block)
            };
            let outcome = self.attempt(site, attempt, Box::new(emit), cancel)?;
            Ok(outcome.map_err(|stop| Stop { may_pass: stop.may_pass && !has_given.get(), ..stop }))
        })
    }

    fn retrying<T>(
        &self,
        attempt: impl Fn(usize) -> Result<Result<T, Stop>, Fault>,
    ) -> Result<T, Fault> {
        let mut made = 0;
        loop {
            let stop = match attempt(made)? {
                Ok(outcome) => return Ok(outcome),
                Err(stop) => stop,
            };
            made += 1;
            let error = stop.failure.into_error();
            if made > 1 && made == self.attempts {
                let message = format!("after {made} attempts: {error}");
                return Err(Error::new(error.kind(), message).into());
            } else if !stop.may_pass || made >= self.attempts {
                return Err(error.into());
            }
            tracing::warn!("trying again: {}", error.to_string().lines().next().unwrap_or(""));
        }
    }

    fn keep_once(
        &self,
        site: &Site,
        pool: &Arc<BufferPool>,
        attempt: usize,
        cancel: &CancellationToken,
    ) -> Result<Result<TaskOutput, Stop>, Fault> {
        let (buckets, file) = match &self.output {
            Output::Buckets(count) => (*count, None),
            Output::File(files) => (1, Some(files.open(&site.runtime)?)),
        };
        let target =
            Rc::new((TaskOutputBuilder::new(Arc::clone(pool), buckets), RefCell::new(file)));
        let shared = Rc::clone(&target);
        let emit = move |bucket, block| match shared.1.borrow_mut().as_mut() {
            Some(file) => file.write(block).wait(),
            None => shared.0.add(bucket, block, 0),
        };
        if let Err(stop) = self.attempt(site, attempt, Box::new(emit), cancel)? {
            return Ok(Err(stop));
        }
        let leaked = || Error::failed("a closure has kept its items past the end of its task");
        let (keeping, file) = Rc::into_inner(target).ok_or_else(leaked)?;
        if let Some(file) = file.into_inner() {
            keeping.add(0, file.close().wait()?, 0)?;
        }
        Ok(Ok(keeping.finish()))
    }

    fn attempt(
        &self,
        site: &Site,
        attempt: usize,
        emit: Emit,
        cancel: &CancellationToken,
    ) -> Result<Result<(), Stop>, Fault> {
        let port = OwnPort::new(Arc::clone(&self.inputs), Some(site.clone()), emit, cancel.clone());
        let port = Rc::new(RefCell::new(port));
        let setup = Setup { allowance: site.allowance, scratch: site.scratch.clone(), attempt };
        let outcome = match &self.program {
            Some(hash) => program::run(hash, &self.recipe, setup, &mut *port.borrow_mut()),
            None => self.recipe.run(port.clone(), setup),
        };
        if let Some(lost) = port.borrow_mut().lost.take() {
            return Err(Fault::Lost(lost));
        }
        Ok(outcome.map(|tallies| site.report(tallies)))
    }
}
