//! Keeps queries within the `memory` setting, by moving rows to disk.
//!
//! The remedy works where a plan runs and while it runs, so it needs no estimate and changes no
//! plan. A [`Guard`] wraps each operator that holds rows; `budget` tells it when to spill, and
//! `scratch` gives it the files. Only `wide_rows` asks for a second attempt.

mod budget;
mod collecting;
mod compact;
mod expanding;
mod feed;
mod guarded;
mod join;
mod large_values;
mod machine;
mod scratch;
mod shared_table;
mod sorted_runs;
mod top_k;
mod wide_rows;
mod window;

use std::path::Path;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::ExecutionPlan;
use pelton_operators::GpuExec;

use self::budget::Budget;
pub(crate) use self::expanding::can_expand;
use self::guarded::Guarded;
pub(crate) use self::large_values::{largest_result, limit_result};
pub(crate) use self::machine::{default_budget, default_scratch, memory_limit};
use self::scratch::SpillFiles;
pub(crate) use self::scratch::failure as scratch_failure;
pub(crate) use self::shared_table::SharedTableExec;
pub(crate) use self::wide_rows::BatchSizes;
use self::wide_rows::WidthWatch;
use crate::preemption::Preemption;

type Plan = Arc<dyn ExecutionPlan>;

/// The same runtime, with a new budget that all of its queries share.
pub(crate) fn with_budget(runtime: &RuntimeEnv, bytes: usize) -> Result<Arc<RuntimeEnv>> {
    Ok(Arc::new(RuntimeEnv { memory_pool: Arc::new(Budget::new(bytes)), ..runtime.clone() }))
}

/// The bytes of the `memory` setting.
pub(crate) fn budget_of(pool: &Arc<dyn MemoryPool>) -> usize {
    match pool.memory_limit() {
        MemoryLimit::Finite(bytes) => bytes,
        _ => usize::MAX,
    }
}

/// The same runtime, spilling to nameless files in `parent`.
pub(crate) fn with_scratch(runtime: &RuntimeEnv, parent: &Path) -> Result<Arc<RuntimeEnv>> {
    let files = Arc::new(SpillFiles::new(parent));
    let disk_manager = Arc::new(DiskManager::builder().with_temp_file_factory(files).build()?);
    Ok(Arc::new(RuntimeEnv { disk_manager, ..runtime.clone() }))
}

/// Keeps one run of a plan within its budget, and has it take turns with other queries.
#[derive(Clone)]
pub(crate) struct Guard {
    budget: Budget,
    widths: Arc<WidthWatch>,
    preemption: Preemption,
}

impl Guard {
    pub fn new(context: &TaskContext, sizes: BatchSizes, preemption: Preemption) -> Self {
        let budget = context.memory_pool().downcast_ref::<Budget>().cloned();
        let budget = budget.unwrap_or_else(|| Budget::new(usize::MAX));
        let widths = Arc::new(WidthWatch::new(sizes, &budget, context.session_config()));
        Self { budget, widths, preemption }
    }

    /// No rule may follow, since the result can be neither optimized nor serialized.
    pub fn protect(&self, plan: Plan) -> Result<Plan> {
        if let Some(offloaded) = plan.downcast_ref::<GpuExec>() {
            let guard = self.clone();
            return Ok(Arc::new(offloaded.map_cpu_plans(move |plan| guard.protect(plan))?));
        }
        let plan = plan.map_children(|child| self.protect(child).map(Transformed::yes)).data()?;
        Guarded::wrap(plan, self)
    }

    /// Says that the run is past starting again. If it has just asked to, and so is failing with
    /// "out of memory", gives the sizes for the next.
    pub fn forbid_restart(&self) -> Option<BatchSizes> {
        self.widths.close()
    }
}
