//! Hash, nested-loop and cross joins.
//!
//! The build side is read while it fits. If it does, DataFusion's operator runs as planned.
//! Otherwise both sides are cut by their keys into `pieces` on disk, which are joined `in_pairs`.
//! The choice is made before the join's first row, so nothing is ever computed twice.

mod in_pairs;
mod load;
mod order;
mod pieces;
mod spec;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, JoinSide, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::UnboundedMemoryPool;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::limit::LimitStream;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, SpillMetrics,
};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::future::{BoxFuture, Shared, try_join_all};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;
use pelton_base::plans::PhysicalPlan;

use self::in_pairs::{Joiner, Pair};
use self::load::{Loaded, with_few_buffers};
use self::pieces::{Cutter, Pieces};
use self::spec::Spec;
use super::Guard;
use super::budget::Claim;
use super::feed::{Batches, Feed, batches, keeping, private_context, replay};
use super::guarded::Remedy;
use crate::scan::KeySource;

/// A scan keeps the table of a join that filters it until the query ends. So only a join with less
/// than this part of the budget does.
const FILTERING_JOINS: usize = 32;

pub(super) struct Join {
    operator: PhysicalPlan,
    spec: Arc<Spec>,
    guard: Guard,
    keys: Vec<Arc<KeySource>>,
    /// A shared build side, for each partition that has not yet started.
    waiting: Mutex<HashMap<usize, Building>>,
    metrics: ExecutionPlanMetricsSet,
}

type Building = Shared<BoxFuture<'static, Result<Arc<Build>, Arc<DataFusionError>>>>;

enum Build {
    /// A copy of the operator, which has been fed the build side.
    Held { operator: PhysicalPlan, probe: Arc<Feed>, _claim: Claim },
    /// Each partition cuts its own probe side to match.
    Cut(Pieces),
    /// Whether a row of a shared build side has a match depends on every partition of the probe
    /// side. So all have been cut, and the partitions take turns at the pairs.
    Paired(Vec<Pair>),
}

/// One partition's execution of the join. It does not hold the [`Join`], which may hold it.
#[derive(Clone)]
struct PartitionRun {
    operator: PhysicalPlan,
    spec: Arc<Spec>,
    guard: Guard,
    partition: usize,
    context: Arc<TaskContext>,
    metrics: ExecutionPlanMetricsSet,
}

impl Join {
    pub fn of(operator: &PhysicalPlan, guard: &Guard, keys: Vec<Arc<KeySource>>) -> Option<Self> {
        Some(Self {
            spec: Arc::new(Spec::of(operator)?.preempted_by(&guard.preemption)),
            operator: Arc::clone(operator),
            guard: guard.clone(),
            keys,
            waiting: Mutex::default(),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    fn building(&self, run: &PartitionRun) -> Result<Building> {
        let start = |partition| -> Result<Building> {
            let rows = run.input(JoinSide::Left).execute(partition, Arc::clone(&run.context))?;
            let build = run.clone().build(rows, self.guard.budget.claim(), self.keys.clone());
            Ok(build.map_ok(Arc::new).map_err(Arc::new).boxed().shared())
        };
        if !self.spec.shares_build {
            return start(run.partition);
        }
        let mut waiting = self.waiting.lock();
        if let Some(building) = waiting.remove(&run.partition) {
            return Ok(building);
        }
        let building = start(0)?;
        let others = (0..run.partitions()).filter(|&other| other != run.partition);
        waiting.extend(others.map(|other| (other, building.clone())));
        Ok(building)
    }
}

impl Remedy for Join {
    fn execute(self: Arc<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let run = PartitionRun {
            operator: Arc::clone(&self.operator),
            spec: Arc::clone(&self.spec),
            guard: self.guard.clone(),
            partition,
            context,
            metrics: self.metrics.clone(),
        };
        let building = self.building(&run)?;
        let output = async move {
            let build = building.await.map_err(DataFusionError::Shared)?;
            run.probe(build).await
        };
        Ok(batches(self.operator.schema(), stream::once(output).try_flatten()))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

impl PartitionRun {
    fn input(&self, side: JoinSide) -> &PhysicalPlan {
        self.operator.children()[usize::from(side == JoinSide::Right)]
    }

    fn partitions(&self) -> usize {
        self.input(JoinSide::Right).output_partitioning().partition_count()
    }

    fn probe_rows(&self, partition: usize) -> Result<Batches> {
        self.input(JoinSide::Right).execute(partition, Arc::clone(&self.context))
    }

    /// For DataFusion's operators, whose memory a claim has already counted.
    fn unlimited(&self) -> Arc<TaskContext> {
        let pool = Arc::new(UnboundedMemoryPool::default());
        private_context(&self.context, &self.context.runtime_env(), pool)
    }

    fn cutter(&self) -> Cutter {
        let metrics = SpillMetrics::new(&self.metrics, self.partition);
        Cutter::new(Arc::clone(&self.spec), Arc::clone(&self.context), metrics)
    }

    async fn build(
        self,
        mut rows: Batches,
        claim: Claim,
        keys: Vec<Arc<KeySource>>,
    ) -> Result<Build> {
        let loaded = Loaded::from(&mut rows, claim).await?;
        if loaded.is_whole {
            let most_bytes = self.guard.budget.limit() / FILTERING_JOINS;
            keys.iter().for_each(|keys| keys.add(&loaded.batches, most_bytes));
            return self.hold(loaded);
        }
        keys.iter().for_each(|keys| keys.abandon());
        let cutter = self.cutter();
        let build = cutter.cut(batches(rows.schema(), loaded.drain().chain(rows)), JoinSide::Left);
        let build = build.await?;
        if !(self.spec.shares_build && self.spec.reports_on_build()) {
            return Ok(Build::Cut(build));
        }
        let mut tasks = Vec::new();
        for partition in 0..self.partitions() {
            let (cutter, rows) = (cutter.clone(), self.probe_rows(partition)?);
            let task = SpawnedTask::spawn(async move { cutter.cut(rows, JoinSide::Right).await });
            tasks.push(async {
                task.join_unwind().await.map_err(|e| DataFusionError::ExecutionJoin(e.into()))?
            });
        }
        Ok(Build::Paired(Pair::all(&self.spec, &build, &try_join_all(tasks).await?)))
    }

    fn hold(&self, Loaded { batches, claim, .. }: Loaded) -> Result<Build> {
        let [build, probe] =
            [JoinSide::Left, JoinSide::Right].map(|side| Feed::in_place_of(self.input(side)));
        let partition = if self.spec.shares_build { 0 } else { self.partition };
        build.put(partition, replay(build.schema(), with_few_buffers(batches)?));
        let fresh = self.spec.with_own_filter(Arc::clone(&self.operator).reset_state()?)?;
        let mut operator = replace_children_if_necessary(fresh, vec![build, probe.clone()])?;
        // A partitioned join's filter waits for every partition, and one may have spilled.
        if self.spec.shares_build
            && claim.size() <= self.guard.budget.limit() / FILTERING_JOINS
            && let Some(join) = operator.downcast_ref::<HashJoinExec>()
            && let Some(filter) = self.operator.dynamic_expressions_produced().pop()
            && let Ok(filter) = (filter as Arc<dyn Any + Send + Sync>).downcast()
        {
            operator = Arc::new(join.builder().build()?.with_dynamic_filter_expr(filter)?);
        }
        Ok(Build::Held { operator, probe, _claim: claim })
    }

    async fn probe(self, build: Arc<Build>) -> Result<Batches> {
        let joined = match build.as_ref() {
            Build::Held { operator, probe, .. } => {
                probe.put(self.partition, self.probe_rows(self.partition)?);
                let joined = operator.execute(self.partition, self.unlimited())?;
                let metrics = operator.metrics().unwrap_or_default();
                for metric in metrics.iter().filter(|m| m.partition() == Some(self.partition)) {
                    self.metrics.register(Arc::clone(metric));
                }
                return Ok(keeping(joined, build));
            }
            Build::Paired(pairs) => {
                let own = pairs.iter().skip(self.partition).step_by(self.partitions());
                let joiner = self.joiner(self.cutter());
                self.spec.project(joiner.join(own.cloned().collect()), self.operator.schema())
            }
            Build::Cut(pieces) => self.probe_pieces(pieces).await?,
        };
        let metrics = BaselineMetrics::new(&self.metrics, self.partition);
        Ok(Box::pin(LimitStream::new(joined, 0, self.operator.fetch(), metrics)))
    }

    async fn probe_pieces(&self, build: &Pieces) -> Result<Batches> {
        let keeps_order = order::matters(&self.operator);
        let rows = self.probe_rows(self.partition)?;
        let rows = if keeps_order { order::numbered(rows) } else { rows };
        let cutter = self.cutter();
        let probe = cutter.cut(rows, JoinSide::Right).await?;
        let mut joined = self.joiner(cutter).join(Pair::all(&self.spec, build, &[probe]));
        if keeps_order {
            let build = self.input(JoinSide::Left);
            joined = order::restore(joined, self.spec.kind, build, &self.guard, &self.context)?;
        }
        Ok(self.spec.project(joined, self.operator.schema()))
    }

    fn joiner(&self, cutter: Cutter) -> Joiner {
        let (spec, budget) = (Arc::clone(&self.spec), self.guard.budget.clone());
        Joiner { spec, budget, cutter, context: self.unlimited() }
    }
}
