//! One job, from its start to the last of its rows.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::DataFusionError;
use datafusion::execution::TaskContext;
use futures::TryStreamExt;
use pelton_base::jobs::JobStatus;
use pelton_base::retry::JOB_RESTARTS;
use pelton_base::{Error, Result};
use pelton_cluster::net::{Incoming, MAX_MESSAGE_BYTES, Outgoing};
use pelton_cluster::protocol::{
    FromClient, JobSpec, LostRows, Request, Source, StageSpec, ToClient,
};
use pelton_cluster::shuffle::{BufferPool, TaskOutput, TaskOutputBuilder};

use super::exec::Analysis;
use super::{Connection, Statement};
use crate::cluster::Retained;
use crate::cluster::plan::{Stage, encode, files_of, near_of};
use crate::monitor::Watcher;
use crate::steps::record;
use crate::{config, monitor};

/// Leaves room for the rest of a task's message.
const MAX_PLAN_BYTES: usize = MAX_MESSAGE_BYTES / 2;

/// Dropping it cancels the job.
pub(super) struct Submission {
    connection: Connection,
    spec: JobSpec,
    plans: Vec<Bytes>,
    room: Arc<BufferPool>,
    watcher: Option<Arc<Watcher>>,
    entry: Option<Arc<monitor::Entry>>,
    pub analysis: Analysis,
    stream: Option<(Outgoing, Incoming)>,
    sources: Option<Vec<Source>>,
    /// How many tasks' rows have been given.
    given: usize,
    restarts: usize,
}

impl Connection {
    pub(super) fn submission(
        &self,
        stages: &[Stage],
        is_repeatable: bool,
        statement: &Statement,
        context: &TaskContext,
    ) -> Result<Submission, DataFusionError> {
        let watcher = context.session_config().get_extension();
        let entry = context.session_config().get_extension();
        let describe = |stage: &Stage| StageSpec {
            files: stage.plans.iter().map(files_of).collect(),
            near: stage.plans.iter().map(near_of).collect(),
            operators: monitor::operators(&stage.plans[0]),
            inputs: stage.inputs.clone(),
            layout: stage.layout,
        };
        let spec = JobSpec {
            name: statement.name.clone(),
            stages: stages.iter().map(describe).collect(),
            settings: statement.settings.clone(),
            is_repeatable,
            needs_device: statement.needs_device,
            artifacts: self.holdings.artifacts(),
            retains: false,
            is_watched: watcher.is_some() || entry.is_some(),
            is_analyzed: statement.is_analyzed,
        };
        let plans = stages.iter().flat_map(|stage| &stage.plans).map(encode);
        Ok(Submission {
            connection: self.clone(),
            spec,
            plans: plans.collect::<Result<_, _>>()?,
            room: BufferPool::new(
                &context.runtime_env(),
                config::scratch(context.session_config()),
            ),
            watcher,
            entry,
            analysis: Analysis::default(),
            stream: None,
            sources: None,
            given: 0,
            restarts: 0,
        })
    }
}

impl Submission {
    /// Runs the job, and leaves its rows on the workers.
    pub async fn keep(mut self) -> Result<Vec<Vec<Retained>>> {
        self.spec.retains = true;
        loop {
            if let Some(rows) = self.listen().await? {
                return Ok(rows);
            } else if self.sources.take().is_some() {
                self.tell(&FromClient::Done);
            }
        }
    }

    /// The rows of the last stage's next task. None is given before all are here, since rows that are
    /// made again may come in another order.
    pub async fn next_task(&mut self) -> Result<Option<TaskOutput>> {
        loop {
            let Some(sources) = &self.sources else {
                self.listen().await?;
                continue;
            };
            let Some(source) = sources.get(self.given).cloned() else { return Ok(None) };
            let is_last = self.given + 1 == sources.len();
            match self.download(source).await? {
                Ok(rows) => {
                    self.given += 1;
                    if is_last {
                        self.finish().await;
                    }
                    return Ok(Some(rows));
                }
                Err(LostRows { run, message, .. }) => {
                    self.tell(&FromClient::Lost(run, message));
                    self.sources = None;
                }
            }
        }
    }

    fn show(&self, status: &JobStatus) {
        self.watcher.iter().for_each(|watcher| watcher.show(status));
        self.entry
            .iter()
            .for_each(|entry| entry.update(|own| own.stages.clone_from(&status.stages)));
    }

    fn tell(&self, message: &FromClient) {
        self.stream.iter().for_each(|(outgoing, _)| outgoing.send(message));
    }

    async fn submit(&mut self) -> Result<(Outgoing, Incoming)> {
        if self.plans.iter().any(|plan| plan.len() > MAX_PLAN_BYTES) {
            return Err(Error::cluster(format!(
                "a task can take {} GiB of tables in memory to its worker, and one has more. Write \
                 them to files first",
                MAX_PLAN_BYTES >> 30
            )));
        }
        let Connection { network, scheduler, .. } = &self.connection;
        let opened = network.open(scheduler, &Request::Run(self.spec.clone())).await;
        let (outgoing, incoming) = opened.map_err(|status| self.connection.unreachable(&status))?;
        self.plans.iter().for_each(|plan| outgoing.send_with(&(), plan.clone()));
        Ok((outgoing, incoming))
    }

    /// Takes in the scheduler's next message. After the last, it gives the rows that are retained.
    async fn listen(&mut self) -> Result<Option<Vec<Vec<Retained>>>> {
        let (outgoing, mut incoming) = match self.stream.take() {
            Some(stream) => stream,
            None => self.submit().await?,
        };
        match incoming.expect().await.map_err(|status| self.connection.lost(&status))?.0 {
            ToClient::Progress(status) => self.show(&status),
            ToClient::Ready(sources) => self.sources = Some(sources),
            ToClient::Succeeded(status, findings) => {
                self.show(&status);
                *self.analysis.lock() = Some((status, findings.plans));
                record(findings.tallies);
                return Ok(Some(
                    self.connection.holdings.retain(findings.rows, (outgoing, incoming)),
                ));
            }
            ToClient::LostHeld(worker, failure) => {
                self.connection.holdings.losses.note(&worker);
                return Err(failure.into_error());
            }
            ToClient::Restart(_) if self.given == 0 && self.restarts < JOB_RESTARTS => {
                self.restarts += 1;
                return Ok(None);
            }
            ToClient::Restart(failure) | ToClient::Failed(failure) => {
                return Err(failure.into_error());
            }
        }
        self.stream = Some((outgoing, incoming));
        Ok(None)
    }

    async fn download(&mut self, source: Source) -> Result<Result<TaskOutput, LostRows>> {
        let keeping = TaskOutputBuilder::new(Arc::clone(&self.room), 1);
        let mut chunks = match self.connection.fetcher().chunks(source, 0, 0..usize::MAX).await {
            Ok(chunks) => chunks,
            Err(lost) => return Ok(Err(lost)),
        };
        loop {
            match chunks.try_next().await {
                Ok(Some(chunk)) => keeping.add(0, chunk, 0)?,
                Ok(None) => return Ok(Ok(keeping.finish())),
                Err(lost) => return Ok(Err(lost)),
            }
        }
    }

    /// All rows are here, so nothing that the scheduler says now is an error.
    async fn finish(&mut self) {
        self.tell(&FromClient::Done);
        while matches!(self.listen().await, Ok(None)) {}
    }
}
