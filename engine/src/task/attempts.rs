//! A task, and its attempts within one process.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use pelton_base::{Error, Result, Wait};
use pelton_cluster::shuffle::{BufferPool, TaskOutput, TaskOutputBuilder};
use pelton_io::write::PartFiles;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::port::{Emit, OwnPort};
use super::{Environment, Fault, Part};
use crate::steps::{Artifact, Recipe, Setup, Stop, run_in_child};
use crate::streaming;

/// Where a task's blocks go.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Output {
    Buckets(usize),
    /// The one block that is kept then tells of the file.
    File(PartFiles),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Task {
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
    /// Puts in the rows of its job's earlier stages. `find` takes a stage, a task and a bucket.
    pub fn with_inputs(mut self, find: impl Fn(usize, usize, usize) -> Option<Part>) -> Self {
        let resolve = |part: &Part| match *part {
            Part::Pending { stage, task, bucket }
                if let Some(found) = find(stage, task, bucket) =>
            {
                found
            }
            _ => part.clone(),
        };
        self.inputs = self.inputs.iter().map(|parts| parts.iter().map(resolve).collect()).collect();
        self
    }

    /// Runs it, and keeps its blocks.
    pub async fn keep(
        self,
        environment: Environment,
        pool: Arc<BufferPool>,
    ) -> Result<TaskOutput, Fault> {
        on_thread(move |cancel| {
            self.retrying(|at| self.keep_once(&environment, &pool, at, &cancel))
        })
        .await
    }

    /// Runs it, and hands on its blocks. Once one is gone, there is no other attempt.
    pub fn give(
        &self,
        environment: &Environment,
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
            let outcome = self.attempt(environment, attempt, Box::new(emit), cancel)?;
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
        environment: &Environment,
        pool: &Arc<BufferPool>,
        attempt: usize,
        cancel: &CancellationToken,
    ) -> Result<Result<TaskOutput, Stop>, Fault> {
        let (buckets, file) = match &self.output {
            Output::Buckets(count) => (*count, None),
            Output::File(files) => (1, Some(files.open(&environment.runtime)?)),
        };
        let target =
            Rc::new((TaskOutputBuilder::new(Arc::clone(pool), buckets), RefCell::new(file)));
        let shared = Rc::clone(&target);
        let emit = move |bucket, block| match shared.1.borrow_mut().as_mut() {
            Some(file) => file.write(block).wait(),
            None => shared.0.add(bucket, block, 0),
        };
        if let Err(stop) = self.attempt(environment, attempt, Box::new(emit), cancel)? {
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
        environment: &Environment,
        attempt: usize,
        emit: Emit,
        cancel: &CancellationToken,
    ) -> Result<Result<(), Stop>, Fault> {
        let port =
            OwnPort::new(Arc::clone(&self.inputs), environment.clone(), emit, cancel.clone());
        let port = Rc::new(RefCell::new(port));
        let setup = Setup {
            allowance: environment.allowance,
            scratch: environment.scratch.clone(),
            attempt,
        };
        let outcome = match &self.program {
            Some(hash) => run_in_child(hash, &self.recipe, setup, &mut *port.borrow_mut()),
            None => self.recipe.clone().bound(streaming::code_of).run(port.clone(), setup),
        };
        if let Some(lost) = port.borrow_mut().lost.take() {
            return Err(Fault::Lost(lost));
        }
        Ok(outcome.map(|tallies| environment.report(tallies)))
    }
}
