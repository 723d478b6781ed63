//! Carries a join's estimates into physical planning, where they decide whether the CPU's
//! threads share one hash table or each build their own.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchemaRef, Result, internal_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Expr, Extension, Join, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use pelton_base::options::ClusterOptions;

use crate::optimizer::gives_no_left_row_alone;

/// A join whose left input has been chosen as its build side.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct SizedJoin {
    join: LogicalPlan,
    build_rows: u64,
    probe_rows: u64,
    rows: u64,
}

impl SizedJoin {
    pub fn plan(join: Join, build_rows: f64, probe_rows: f64, rows: f64) -> LogicalPlan {
        let [build_rows, probe_rows, rows] =
            [build_rows, probe_rows, rows].map(|rows| rows.round() as u64);
        let node = Arc::new(Self { join: LogicalPlan::Join(join), build_rows, probe_rows, rows });
        LogicalPlan::Extension(Extension { node })
    }

    /// Settles the mode of the physical join that was made of this one.
    pub fn finish(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        // Computed keys are dropped again by a projection over the join.
        if plan.is::<ProjectionExec>() {
            return plan
                .map_children(|join| self.finish(join, config).map(Transformed::yes))
                .data();
        }
        let Some(join) =
            plan.downcast_ref::<HashJoinExec>().filter(|join| join.mode == PartitionMode::Auto)
        else {
            return Ok(plan);
        };
        // One thread builds a shared table, but then the probe side need not be repartitioned.
        let small =
            self.build_rows < config.optimizer.hash_join_single_partition_threshold_rows as u64;
        let threads = config.execution.target_partitions.max(4) as u64;
        let shared = small || self.build_rows.saturating_mul(threads) <= self.probe_rows;
        // Tasks on several machines cannot share which rows of the table they have matched.
        let is_divided = ClusterOptions::of(config).tasks > Some(1);
        let shared =
            shared && (!is_divided || join.null_aware || gives_no_left_row_alone(join.join_type));
        let mode = if shared { PartitionMode::CollectLeft } else { PartitionMode::Partitioned };
        join.builder().with_partition_mode(mode).build_exec()
    }
}

impl UserDefinedLogicalNodeCore for SizedJoin {
    fn name(&self) -> &str {
        "Estimate"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.join]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.join.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "Estimate: rows={}, build={}, probe={}",
            self.rows, self.build_rows, self.probe_rows
        )
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let join =
            inputs.pop().ok_or_else(|| internal_datafusion_err!("an estimate needs its join"))?;
        Ok(Self { join, ..*self })
    }
}
