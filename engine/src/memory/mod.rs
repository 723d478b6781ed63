//! Keeps queries within the `memory` setting, by moving rows to disk.
//!
//! The remedy works where a plan runs and while it runs, so it needs no estimate, no second attempt
//! and no help from a client. [`guard`] wraps each operator that holds rows; `budget` tells it when
//! to spill, and `scratch` gives it the files.

mod budget;
mod compact;
mod feed;
mod guarded;
mod join;
mod scratch;
mod shared_table;
mod sorted_runs;
mod window;

use std::path::Path;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use pelton_operators::GpuExec;

use self::budget::Budget;
use self::guarded::Guarded;
use self::scratch::SpillFiles;
pub(crate) use self::scratch::failure as scratch_failure;
pub(crate) use self::shared_table::{SharedTable, SharedTableExec};

type Plan = Arc<dyn ExecutionPlan>;

/// A generous guess, which decides only whether a top-k is safe.
const BYTES_PER_TOP_ROW: usize = 1024;

/// The same runtime, with a new budget that all of its queries share.
pub(crate) fn with_budget(runtime: &RuntimeEnv, bytes: usize) -> Result<Arc<RuntimeEnv>> {
    Ok(Arc::new(RuntimeEnv { memory_pool: Arc::new(Budget::new(bytes)), ..runtime.clone() }))
}

/// The same runtime, spilling to nameless files in `parent`.
pub(crate) fn with_scratch(runtime: &RuntimeEnv, parent: &Path) -> Result<Arc<RuntimeEnv>> {
    let files = Arc::new(SpillFiles::new(parent));
    let disk_manager = Arc::new(DiskManager::builder().with_temp_file_factory(files).build()?);
    Ok(Arc::new(RuntimeEnv { disk_manager, ..runtime.clone() }))
}

/// Makes a plan keep to the budget of `context`, if it has one. No rule may follow, since the
/// result can be neither optimized nor serialized.
pub(crate) fn guard(plan: Plan, context: &TaskContext) -> Result<Plan> {
    match context.memory_pool().downcast_ref::<Budget>() {
        Some(budget) => guard_within(plan, budget),
        None => Ok(plan),
    }
}

fn guard_within(plan: Plan, budget: &Budget) -> Result<Plan> {
    if let Some(offloaded) = plan.downcast_ref::<GpuExec>() {
        let budget = budget.clone();
        return Ok(Arc::new(offloaded.map_cpu_plans(move |plan| guard_within(plan, &budget))?));
    }
    let plan =
        plan.map_children(|child| guard_within(child, budget).map(Transformed::yes)).data()?;
    // A top-k cannot spill, but a whole sort can.
    if let Some(sort) = plan.downcast_ref::<SortExec>()
        && let Some(fetch) = sort.fetch()
        && fetch > budget.limit() / BYTES_PER_TOP_ROW / plan.output_partitioning().partition_count()
    {
        let whole = Guarded::wrap(Arc::new(sort.with_fetch(None)), budget)?;
        return Ok(Arc::new(LocalLimitExec::new(whole, fetch)));
    }
    Guarded::wrap(plan, budget)
}
