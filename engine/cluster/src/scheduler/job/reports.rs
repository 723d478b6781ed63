//! What is told of a graph of stages.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use pelton_base::jobs::{Attempt, AttemptState, JobStatus, StageStatus};

use super::{ScheduledJob, TaskAttempt};
use crate::protocol::{Counts, Findings, Source, ToClient};

/// A status lists every attempt. So the more there are, the less often it is sent.
const PAUSE_FOR_EACH_ATTEMPT: Duration = Duration::from_micros(200);
const PAUSE_IF_UNWATCHED: Duration = Duration::from_millis(200);

impl ScheduledJob {
    pub fn tell_progress(&mut self, now: Instant, status: impl FnOnce() -> JobStatus) {
        let pause = PAUSE_FOR_EACH_ATTEMPT * self.attempts.len() as u32;
        let is_due = match (self.told_client, self.spec.is_watched) {
            (None, true) => true,
            (Some(told), true) => now - told >= pause,
            (told, false) => now - told.unwrap_or(self.started.0) >= pause.max(PAUSE_IF_UNWATCHED),
        };
        // A client that has its rows ends without this scheduler, and records the last report.
        if self.has_news && (is_due || self.is_offered) {
            (self.has_news, self.told_client) = (false, Some(now));
            self.client.send(&ToClient::Progress(self.status(status(), now)));
        }
    }

    pub fn status(&self, mut job: JobStatus, now: Instant) -> JobStatus {
        job.stages = self.stage_statuses(now);
        job
    }

    pub fn stage_statuses(&self, now: Instant) -> Vec<StageStatus> {
        let mut stages = Vec::new();
        for (spec, own) in self.spec.stages.iter().zip(&self.stages) {
            let (mut stage, adaptation) = (spec.shown.clone(), spec.adaptation.as_ref());
            let is_idle = |task: &usize| adaptation.is_some_and(|own| own.leaves_idle(*task));
            stage.merged_tasks = (0..own.plans.len()).filter(is_idle).count();
            stage.notes = adaptation.and_then(|own| own.describe()).into_iter().collect();
            stage.notes.extend(own.notes.iter().cloned());
            stages.push(stage);
        }
        let mut runs = Vec::from_iter(self.attempts.values());
        runs.sort_unstable_by_key(|run| run.source.run);
        let mut counted = HashMap::new();
        for run in &runs {
            if matches!(run.state, AttemptState::Running | AttemptState::Succeeded) {
                counted.insert(run.task, run.source.run);
            } else {
                counted.entry(run.task).or_insert(run.source.run);
            }
        }
        for run in runs {
            let mut attempt = self.shown(run, now);
            attempt.is_superseded = counted[&run.task] != run.source.run;
            stages[run.task.0].attempts.push(attempt);
        }
        stages
    }

    fn shown(&self, run: &TaskAttempt, now: Instant) -> Attempt {
        let elapsed =
            if run.state == AttemptState::Running { now - run.started } else { run.elapsed };
        let started = self.started.1 + (run.started - self.started.0);
        let mut own = Attempt::here(run.task.1, started).with_state(run.state, elapsed);
        (own.worker, own.error) = (run.source.address.clone(), run.error.clone());
        (own.spilled_bytes, own.on_gpu) = (run.report.spilled_bytes, run.report.on_gpu);
        Counts {
            rows_read: own.rows_read,
            bytes_read: own.bytes_read,
            rows: own.rows,
            bytes: own.bytes,
        } = run.report.counts;
        own
    }

    pub fn findings(&self) -> Findings {
        let counted = |stage| {
            self.graph.tasks(stage).iter().filter_map(|task| self.attempts.get(&task.latest?))
        };
        let plan_of = |stage| counted(stage).max_by_key(|run| run.elapsed)?.report.plan.clone();
        let with_chunks = |source: Source| {
            let chunks = self.attempts.get(&source.run).map_or(0, |run| run.report.chunks);
            (source, chunks)
        };
        let rows_of = |stage| self.rows_of(stage).into_iter().map(with_chunks).collect();
        let all = 0..self.stages.len();
        Findings {
            plans: all.clone().map(plan_of).collect(),
            tallies: all
                .clone()
                .flat_map(counted)
                .flat_map(|run| run.report.tallies.clone())
                .collect(),
            rows: all.filter(|_| self.spec.retains).map(rows_of).collect(),
        }
    }
}
