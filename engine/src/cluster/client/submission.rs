//! One job, from its start to the last of its rows.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::DataFusionError;
use datafusion::execution::TaskContext;
use futures::TryStreamExt;
use pelton_base::jobs::JobStatus;
use pelton_base::options::ClusterOptions;
use pelton_base::retry::{FAILOVERS, JOB_RESTARTS};
use pelton_base::{Error, Result};
use pelton_cluster::net::{Incoming, MAX_MESSAGE_BYTES, Outgoing, cause};
use pelton_cluster::protocol::{
    FromClient, JobSpec, KeyFilters, Layout, LostRows, Request, Source, StageSpec, ToClient,
};
use pelton_cluster::shuffle::{Adaptation, BufferPool, TaskOutput, TaskOutputBuilder};
use tonic::Status;

use super::exec::Outcome;
use super::{Connection, Statement};
use crate::cluster::Retained;
use crate::cluster::plan::{Stage, Subquery, encode, files_of, freedom_of, key_filters, near_of};
use crate::monitor::Watcher;
use crate::monitor::steps::all_nodes;
use crate::steps::{Artifact, record};
use crate::{config, monitor};

/// Leaves room for the rest of a task's message.
const MAX_PLAN_BYTES: usize = MAX_MESSAGE_BYTES / 2;

/// Dropping it cancels the job.
pub(super) struct Submission {
    connection: Connection,
    spec: JobSpec,
    plans: Vec<Bytes>,
    artifacts: Vec<Arc<Artifact>>,
    room: Arc<BufferPool>,
    watcher: Option<Arc<Watcher>>,
    entry: Option<Arc<monitor::Entry>>,
    pub analysis: Outcome,
    stream: Option<(Outgoing, Incoming)>,
    sources: Option<Vec<Source>>,
    /// How many tasks' rows have been given.
    given: usize,
    restarts: usize,
    failovers: usize,
    /// What the scheduler last said of it.
    latest: Option<JobStatus>,
    /// How its stages were adapted when its rows were offered.
    adaptations: Vec<Option<Adaptation>>,
    is_done: bool,
}

impl Connection {
    pub(super) fn submission(
        &self,
        stages: &[Stage],
        subqueries: &[Subquery],
        is_repeatable: bool,
        statement: &Statement,
        context: &TaskContext,
    ) -> Result<Submission, DataFusionError> {
        let watcher = context.session_config().get_extension();
        let entry = context.session_config().get_extension::<monitor::Entry>();
        let (options, artifacts) =
            (ClusterOptions::of(context.session_config().options()), self.holdings.artifacts());
        let keys = match options.adaptive {
            true => key_filters(stages),
            false => vec![KeyFilters::default(); stages.len()],
        };
        let (mut plans, mut specs) = (Vec::new(), Vec::new());
        for (stage, keys) in stages.iter().zip(keys) {
            let (encoded, subqueries) = encode(stage, subqueries)?;
            let mut inputs = stage.inputs.clone();
            inputs.extend(subqueries.iter().filter(|own| !stage.inputs.contains(own)));
            let near = stage.plans.iter().enumerate().map(|(task, plan)| near_of(plan, task));
            specs.push(StageSpec {
                keys,
                files: stage.plans.iter().map(files_of).collect(),
                near: near.collect(),
                shown: monitor::outline(encoded.len(), inputs.clone(), &all_nodes(&stage.plans[0])),
                inputs,
                subqueries,
                layout: stage.layout,
                freedom: freedom_of(stage, &options),
                adaptation: None,
            });
            plans.extend(encoded);
        }
        let spec = JobSpec {
            name: statement.name.clone(),
            stages: specs,
            settings: statement.settings.clone(),
            is_repeatable,
            needs_device: statement.needs_device,
            part_of: entry.as_ref().map(|entry| (entry.id.clone(), entry.add_part())),
            // A user's program or command may have effects.
            speculates: options.speculation
                && artifacts.is_empty()
                && stages[0].layout != Layout::Blocks,
            artifacts: artifacts.iter().map(|artifact| artifact.hash.clone()).collect(),
            retains: false,
            is_watched: watcher.is_some(),
            is_analyzed: statement.is_analyzed,
        };
        Ok(Submission {
            connection: self.clone(),
            spec,
            plans,
            room: BufferPool::new(
                &context.runtime_env(),
                config::scratch(context.session_config()),
            ),
            watcher,
            entry,
            analysis: Outcome::default(),
            stream: None,
            sources: None,
            given: 0,
            restarts: 0,
            failovers: 0,
            latest: None,
            adaptations: Vec::new(),
            is_done: false,
            artifacts,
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

    fn show(&mut self, status: JobStatus) {
        self.watcher.iter().for_each(|watcher| watcher.show(&status));
        if let Some((entry, (_, part))) = self.entry.as_ref().zip(self.spec.part_of.as_ref()) {
            entry.show_part(*part, &status);
        }
        self.latest = Some(status);
    }

    /// The next submission shows the attempts of this one, none of which counts.
    fn start_again(&mut self) {
        let earlier = self.latest.take().into_iter().flat_map(|status| status.stages);
        for (stage, earlier) in self.spec.stages.iter_mut().zip(earlier) {
            stage.shown.attempts = earlier.attempts;
            for attempt in &mut stage.shown.attempts {
                attempt.is_superseded = true;
                attempt.stop();
            }
        }
        self.sources = None;
    }

    /// The tasks whose rows are yet to be given must get the same ones as they would have.
    fn fail_over(&mut self, status: &Status) -> Result<()> {
        self.failovers += 1;
        let can_wait = !self.connection.patience.is_zero() || self.connection.schedulers.len() > 1;
        if self.is_done
            || !can_wait
            || self.failovers > FAILOVERS
            || (self.given > 0 && !self.spec.is_repeatable)
        {
            if can_wait && !self.is_done {
                // Its statement starts again, unless that has given rows too.
                self.connection.holdings.losses.note("scheduler");
            }
            let schedulers = self.connection.schedulers.join(" or ");
            return Err(Error::cluster(format!(
                "the scheduler at {schedulers} was lost: {}",
                cause(status)
            )));
        }
        for (stage, adaptation) in self.spec.stages.iter_mut().zip(&self.adaptations) {
            stage.adaptation = adaptation.clone().filter(|_| self.given > 0);
        }
        self.entry.iter().for_each(|entry| self.connection.forget_announcement(entry));
        self.start_again();
        Ok(())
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
        let (connection, entry, artifacts) = (&self.connection, &self.entry, &self.artifacts);
        let request = &Request::Run(self.spec.clone());
        let open = |scheduler| async move {
            if let Some(entry) = entry {
                connection.announce(scheduler, entry).await?;
            }
            for artifact in artifacts {
                connection.hold(scheduler, artifact).await?;
            }
            connection.network.open(scheduler, request).await
        };
        let (outgoing, incoming) = connection.with_any(open).await?;
        self.plans.iter().for_each(|plan| outgoing.send_with(&(), plan.clone()));
        Ok((outgoing, incoming))
    }

    /// Takes in the scheduler's next message. After the last, it gives the rows that are retained.
    async fn listen(&mut self) -> Result<Option<Vec<Vec<Retained>>>> {
        let (outgoing, mut incoming) = match self.stream.take() {
            Some(stream) => stream,
            None => self.submit().await?,
        };
        let message = match incoming.expect().await {
            Ok((message, _)) => message,
            Err(status) => return self.fail_over(&status).map(|()| None),
        };
        match message {
            ToClient::Progress(status) => self.show(status),
            ToClient::Ready(sources, adaptations) => {
                (self.sources, self.adaptations) = (Some(sources), adaptations)
            }
            ToClient::Succeeded(status, findings) => {
                self.show(status.clone());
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
                self.start_again();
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
        self.is_done = true;
        self.tell(&FromClient::Done);
        while matches!(self.listen().await, Ok(None)) {}
    }
}
