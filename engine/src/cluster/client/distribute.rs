//! Decides which parts of a plan go to the workers.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::{
    ExecutionPlanProperties, Partitioning, replace_children_if_necessary,
};
use pelton_base::options::ClusterOptions;
use pelton_base::plans::PhysicalPlan;
use pelton_base::{Error, ErrorKind};
use pelton_operators::{GpuMode, GpuOptions, Note, computes};

use super::Connection;
use super::exec::ClusterExec;
use crate::cluster::plan::{PlainWindows, Shape, Stages, hash_keys, merged, why_not_sendable};

/// The rule that swaps the largest parts of a plan that workers can run for [`ClusterExec`]s. It must
/// come after all other rules.
pub(super) struct Distribute(pub Connection);

impl fmt::Debug for Distribute {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Distribute").field(&self.0.schedulers).finish()
    }
}

impl PhysicalOptimizerRule for Distribute {
    fn name(&self) -> &str {
        "distribute"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: PhysicalPlan, config: &ConfigOptions) -> Result<PhysicalPlan> {
        let ClusterOptions {
            tasks: Some(tasks),
            task_threads: Some(threads),
            single_task_bytes: Some(bytes),
            repeated_bytes,
            ..
        } = ClusterOptions::of(config)
        else {
            return Ok(plan);
        };
        let gpu = config.extensions.get::<GpuOptions>();
        let no_windows = PlainWindows::default();
        let splitter = Splitter {
            connection: &self.0,
            shape: Shape {
                tasks,
                threads,
                single_task_bytes: bytes.0,
                repeated_bytes: repeated_bytes.unwrap_or_default().0,
            },
            windows: config.extensions.get().unwrap_or(&no_windows),
            is_strict: gpu.is_some_and(|options| options.mode == GpuMode::Strict),
        };
        let plan = splitter.with_subqueries_sunk(plan)?;
        match splitter.keep(&plan)? {
            Some(kept) => Ok(kept),
            None if splitter.is_trivial(&plan)? => Ok(plan),
            None => Ok(splitter.send(plan)),
        }
    }
}

struct Splitter<'a> {
    connection: &'a Connection,
    shape: Shape,
    windows: &'a PlainWindows,
    is_strict: bool,
}

impl Splitter<'_> {
    /// Moves a statement's subqueries beneath what only commits its rows, so that one job has both.
    fn with_subqueries_sunk(&self, plan: PhysicalPlan) -> Result<PhysicalPlan> {
        let Some(top) = plan.downcast_ref().map(ScalarSubqueryExec::input) else { return Ok(plan) };
        let is_commit = why_not_sendable(top, self.windows).is_some() && !computes(top);
        let (true, &[rows]) = (is_commit, &top.children()[..]) else { return Ok(plan) };
        let mut inputs = Vec::from_iter(plan.children().into_iter().cloned());
        inputs[0] = Arc::clone(rows);
        let sunk = replace_children_if_necessary(Arc::clone(&plan), inputs)?;
        replace_children_if_necessary(Arc::clone(top), vec![self.with_subqueries_sunk(sunk)?])
    }

    /// What the client runs in place of `node`, or `None` if workers can run all of it.
    fn keep(&self, node: &PhysicalPlan) -> Result<Option<PhysicalPlan>> {
        let reason = why_not_sendable(node, self.windows);
        if node.is::<RecursiveQueryExec>() {
            return self.on_client(Arc::clone(node), reason).map(Some);
        }
        let children = node.children();
        let kept = children.iter().map(|child| self.keep(child)).collect::<Result<Vec<_>>>()?;
        if reason.is_none() && kept.iter().all(Option::is_none) {
            return Ok(None);
        }
        let inputs = children.iter().zip(kept).map(|(&child, kept)| match kept {
            Some(kept) => Ok(kept),
            None if self.is_trivial(child)? => Ok(Arc::clone(child)),
            None => self.send_as_it_is(child),
        });
        let node = replace_children_if_necessary(Arc::clone(node), inputs.collect::<Result<_>>()?)?;
        self.on_client(node, reason).map(Some)
    }

    fn on_client(&self, node: PhysicalPlan, reason: Option<&str>) -> Result<PhysicalPlan> {
        if self.is_strict && (computes(&node) || node.is::<RecursiveQueryExec>()) {
            let (name, reason) = (node.name(), reason.unwrap_or("a part of its input does"));
            let message =
                format!("gpu.mode is strict, but {name} would run on the client: {reason}");
            return Err(Error::new(ErrorKind::Device, message).into_engine());
        }
        // What only reports or commits belongs on the client, and needs no excuse.
        let is_work = computes(&node) || node.children().len() != 1;
        Ok(match reason.filter(|_| is_work) {
            Some(reason) => Arc::new(Note::new(node, "OnClient", reason.into())),
            None => node,
        })
    }

    /// Whether it only hands on rows that the client already has.
    fn is_trivial(&self, plan: &PhysicalPlan) -> Result<bool> {
        let is_work = |node: &PhysicalPlan| {
            let source = node.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source);
            let only_projects = node.is::<ProjectionExec>() && !self.is_strict;
            Ok(source.is_some_and(|source| !source.is::<MemorySourceConfig>())
                || (computes(node) && !only_projects))
        };
        Ok(!plan.exists(is_work)?)
    }

    /// Its rows, in one partition.
    fn send(&self, plan: PhysicalPlan) -> PhysicalPlan {
        let stages = Stages::of(&plan, self.shape);
        Arc::new(ClusterExec::new(&plan, stages, self.connection.clone()))
    }

    /// With the order and the partitions that the operator above may rely on.
    fn send_as_it_is(&self, plan: &PhysicalPlan) -> Result<PhysicalPlan> {
        let count = plan.output_partitioning().partition_count();
        let rows = match count > 1 && plan.output_ordering().is_some() {
            true => self.send(merged(Arc::clone(plan))),
            false => self.send(Arc::clone(plan)),
        };
        Ok(match hash_keys(plan) {
            Some(keys) => {
                Arc::new(RepartitionExec::try_new(rows, Partitioning::Hash(keys, count))?)
            }
            None => rows,
        })
    }
}
