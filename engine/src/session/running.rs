//! A statement as it runs. Until it has given a row, it can start again: after the loss of a worker,
//! in a way that needs less memory, or with less trust in the GPU or in its text files.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{EmptyRecordBatchStream, ExecutionPlan, execute_stream};
use futures::{FutureExt, TryStreamExt};
use pelton_base::columns::used_bytes;
use pelton_base::error::{Plain, catching};
use pelton_base::options::OnlyExplains;
use pelton_base::plans::PhysicalPlan;
use pelton_base::preemption::Preemption;
use pelton_base::{Error, ErrorKind, Result, planning};
use pelton_io::commit::may_have_committed;
use pelton_io::{name_unreadable_file, survey_what_is_read};
use pelton_operators::GpuExec;
use pelton_plan::memory::{BatchSizes, Guard};
use pelton_plan::optimizer::{PlannerOptions, has_distinct_values};
use tokio_util::sync::DropGuard;

use super::{Job, Plans};
use crate::cluster::RetryBudget;
use crate::monitor::{Entry, analysis};

/// A result of unchecked text is held back up to this size. A larger one starts again, with a survey.
const HELD_BYTES: usize = 64 << 20;

/// What earlier runs of a statement have found that it needs, to fit its budget.
#[derive(Clone, Default)]
pub(crate) struct Adjustments {
    batch_sizes: BatchSizes,
    distinct_as_groups: bool,
    /// A kept plan has nothing to fall back on.
    plans_anew: bool,
    without_gpu: bool,
    /// Whether text with declared columns may be scanned without a survey.
    skips_checks: bool,
}

/// A plan for one run. Its operators stop when this is dropped.
pub(crate) struct Executable {
    pub physical: Arc<dyn ExecutionPlan>,
    pub context: Arc<TaskContext>,
    logical: LogicalPlan,
    guard: Guard,
    adjustments: Adjustments,
    is_kept: bool,
    is_unchecked: bool,
    _stop: DropGuard,
}

impl Executable {
    fn with_checks(&self) -> Adjustments {
        Adjustments { skips_checks: false, ..self.adjustments.clone() }
    }

    /// What another run should change, if that could spare it this one's error.
    pub fn adjustments_after(&self, error: &Error) -> Option<Adjustments> {
        let smaller = self.guard.forbid_restart();
        let has_failed_late =
            |step: &PhysicalPlan| Ok(step.downcast_ref().is_some_and(GpuExec::has_failed_late));
        if error.kind() != ErrorKind::Cancelled {
            if self.is_unchecked {
                return Some(self.with_checks());
            } else if self.is_kept {
                return Some(Adjustments { plans_anew: true, ..self.adjustments.clone() });
            } else if self.physical.exists(has_failed_late).unwrap_or(false) {
                tracing::warn!("a statement starts again on the CPU: {error}");
                return Some(Adjustments { without_gpu: true, ..self.adjustments.clone() });
            }
        }
        let spreads = !self.adjustments.distinct_as_groups && has_distinct_values(&self.logical);
        (error.is_out_of_memory() && (smaller.is_some() || spreads)).then(|| Adjustments {
            batch_sizes: smaller.unwrap_or_else(|| self.adjustments.batch_sizes.clone()),
            distinct_as_groups: self.adjustments.distinct_as_groups || spreads,
            ..self.adjustments
        })
    }
}

/// A statement that is being executed.
pub(crate) struct Running<'a> {
    job: &'a Job,
    plans: &'a Plans,
    /// Until it has given a batch.
    retries: Option<RetryBudget>,
    entry: Option<Arc<Entry>>,
    executable: Executable,
    batches: SendableRecordBatchStream,
    /// The rest of a result that was held back.
    held: Option<VecDeque<RecordBatch>>,
}

impl Job {
    pub async fn make_physical(&self, plans: &Plans, with: Adjustments) -> Result<Executable> {
        planning::run_async(&self.cancel, self.plan_physically(plans, with)).await
    }

    async fn plan_physically(&self, plans: &Plans, adjustments: Adjustments) -> Result<Executable> {
        let (logical, cluster) = (self.refresh(plans).await?, self.session.cluster_if_any());
        let kept = match cluster.is_none() && !adjustments.plans_anew {
            true => self.plan_by_shape(&logical).await,
            false => None,
        };
        let is_kept = kept.is_some();
        let logical = if is_kept { logical } else { self.optimize(logical)? };
        let (logical, is_unchecked) =
            survey_what_is_read(logical, adjustments.skips_checks, &self.state).await?;
        plans.warnings.add(&logical)?;
        let mut state = match cluster {
            Some(cluster) => {
                Cow::Owned(cluster.prepare(&self.state, &logical, plans.name()).await?)
            }
            None => Cow::Borrowed(&self.state),
        };
        if let LogicalPlan::Explain(_) = logical {
            state.to_mut().config_mut().set_extension(Arc::new(OnlyExplains));
        }
        if adjustments.distinct_as_groups {
            let options = state.to_mut().config_mut().options_mut();
            let mut planner = PlannerOptions::of(options);
            planner.distinct_as_groups = true;
            options.extensions.insert(planner);
        }
        if adjustments.without_gpu {
            state.to_mut().config_mut().options_mut().set("gpu.mode", "off").plain()?;
        }
        let (context, cancel) = (state.task_ctx(), self.cancel.child_token());
        let preemption = Preemption { cancel: cancel.clone(), ..Preemption::default() };
        let guard = Guard::new(&context, adjustments.batch_sizes.clone(), preemption);
        if cluster.is_some() {
            // Each worker sizes its own batches.
            guard.forbid_restart();
        }
        let physical = match kept {
            Some(kept) => kept,
            None => {
                let planned =
                    state.query_planner().create_physical_plan(&logical, state.as_ref()).await;
                planned.and_then(|physical| guard.protect(physical)).plain()?
            }
        };
        Ok(Executable {
            physical,
            context,
            logical,
            guard,
            adjustments,
            is_kept,
            is_unchecked,
            _stop: cancel.drop_guard(),
        })
    }

    pub async fn start<'a>(&'a self, plans: &'a Plans) -> Result<Running<'a>> {
        let entry = (!plans.is_outcome).then(|| self.entry(|| plans.name())).flatten();
        if let Some((entry, cluster)) = entry.as_ref().zip(self.session.cluster_if_any()) {
            cluster.announce(entry).await?;
        }
        self.start_as(plans, entry, Adjustments { skips_checks: true, ..Adjustments::default() })
            .await
    }

    async fn start_as<'a>(
        &'a self,
        plans: &'a Plans,
        entry: Option<Arc<Entry>>,
        adjustments: Adjustments,
    ) -> Result<Running<'a>> {
        let mut retries = self.session.retries();
        let executable = loop {
            match self.make_physical(plans, adjustments.clone()).await {
                Err(_) if retries.has_new_loss() => {}
                made => break made?,
            }
        };
        let mut context = Arc::clone(&executable.context);
        if let Some(entry) = &entry {
            entry.follow(&executable.physical);
            // A cluster's job tells of its own stages.
            let config = context.session_config().clone().with_extension(Arc::clone(entry));
            context = Arc::new(TaskContext::from(&self.state).with_session_config(config));
        }
        let batches = execute_stream(Arc::clone(&executable.physical), context).plain()?;
        Ok(Running {
            job: self,
            plans,
            retries: Some(retries),
            entry,
            executable,
            batches,
            held: None,
        })
    }

    pub async fn collect(&self, plans: &Plans) -> Result<(SchemaRef, Vec<RecordBatch>)> {
        let mut running = self.start(plans).await?;
        let mut batches = Vec::new();
        while let Some(batch) = running.next().await? {
            batches.push(batch);
        }
        Ok((running.schema(), batches))
    }
}

impl Running<'_> {
    pub fn schema(&self) -> SchemaRef {
        self.batches.schema()
    }

    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let (start, next) = (Instant::now(), self.next_batch().await?);
        self.entry.iter().for_each(|entry| match &next {
            Some(batch) => entry.give_rows(batch.num_rows()),
            None => entry.end_plan(),
        });
        match next {
            Some(stock) if matches!(self.executable.logical, LogicalPlan::Analyze(_)) => {
                let tree = analysis(&self.executable.physical, stock, start.elapsed());
                tree.map(Some).map_err(|cause| Error::from_engine(cause.into()))
            }
            other => Ok(other),
        }
    }

    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(held) = &mut self.held {
            return Ok(held.pop_front());
        }
        loop {
            let mut next = self.pull().await;
            let is_too_long = self.executable.is_unchecked && !self.hold_back(&mut next).await;
            if let Some(adjustments) = is_too_long
                .then(|| self.executable.with_checks())
                .or_else(|| self.reason_to_restart(&next))
            {
                self.held = None;
                // The last run gives its memory back first.
                self.batches = Box::pin(EmptyRecordBatchStream::new(self.schema()));
                let again = self.job.start_as(self.plans, self.entry.clone(), adjustments).await?;
                (self.batches, self.executable) = (again.batches, again.executable);
                continue;
            }
            self.retries = None;
            return match next {
                Err(error) => {
                    Err(name_unreadable_file(error, &self.executable.logical, &self.job.state)
                        .await)
                }
                batch => batch,
            };
        }
    }

    async fn pull(&mut self) -> Result<Option<RecordBatch>> {
        catching(self.batches.try_next().map(Plain::plain)).await
    }

    /// Reads all batches after `first`, which becomes their error if there is one. Says whether they fit.
    async fn hold_back(&mut self, first: &mut Result<Option<RecordBatch>>) -> bool {
        let (mut held, mut bytes) = (VecDeque::new(), 0);
        while matches!(first, Ok(Some(_))) && bytes <= HELD_BYTES {
            match self.pull().await {
                Ok(Some(batch)) => {
                    bytes += batch.columns().iter().map(|column| used_bytes(column)).sum::<usize>();
                    held.push_back(batch);
                }
                Ok(None) => break,
                Err(error) => *first = Err(error),
            }
        }
        self.held = first.is_ok().then_some(held);
        bytes <= HELD_BYTES
    }

    fn reason_to_restart(&mut self, next: &Result<Option<RecordBatch>>) -> Option<Adjustments> {
        let (retries, executable) = (self.retries.as_mut()?, &self.executable);
        match next {
            Err(error) if may_have_committed(error) => None,
            Err(_) if retries.has_new_loss() => Some(executable.adjustments.clone()),
            Err(error) => executable.adjustments_after(error),
            Ok(batch) => {
                // Another partition may be about to fail. But the row of a write says that it is done.
                let batch_sizes = executable.guard.forbid_restart()?;
                let adjustments = Adjustments { batch_sizes, ..executable.adjustments.clone() };
                (batch.is_some() && !self.plans.has_effect()).then_some(adjustments)
            }
        }
    }
}
