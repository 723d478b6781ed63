//! Keeps queries within the `memory` setting, by moving rows to disk.
//!
//! The remedy works where a plan runs and while it runs, so it needs no estimate and changes no
//! plan. A [`Guard`] wraps each operator that holds rows; `budget` tells it when to spill, and
//! `spill_files` gives it the files. Only `wide_rows` asks for a second attempt.

mod budget;
mod collecting;
mod compact;
mod expanding;
mod feed;
mod first_merge;
mod grouping_sets;
mod guarded;
mod held_sort;
mod join;
mod shared_table;
mod sorted_runs;
mod spill_files;
mod top_k;
mod wide_rows;
mod window;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use pelton_base::plans::PhysicalPlan;
use pelton_base::preemption::Preemption;
use pelton_base::read_buffers::Readers;
use pelton_operators::GpuExec;

pub(crate) use self::budget::Budget;
pub(crate) use self::compact::row_bytes;
pub(crate) use self::feed::{Batches, batches, replay};
use self::guarded::Guarded;
pub(crate) use self::guarded::Remedy;
pub use self::shared_table::SharedTableExec;
use self::spill_files::SpillFiles;
pub use self::wide_rows::BatchSizes;
use self::wide_rows::WidthWatch;
use crate::optimizer::has_rewrites;
use crate::scan::{KeySet, Routes, Sieve, rescanned};

/// The same runtime, with a new budget that all of its queries share.
pub fn with_budget(runtime: &RuntimeEnv, bytes: usize) -> Result<Arc<RuntimeEnv>> {
    Ok(Arc::new(RuntimeEnv { memory_pool: Arc::new(Budget::new(bytes)), ..runtime.clone() }))
}

/// The same runtime, spilling to nameless files in `parent`.
pub fn with_scratch(runtime: &RuntimeEnv, parent: &Path) -> Result<Arc<RuntimeEnv>> {
    let files = Arc::new(SpillFiles::new(parent));
    let disk_manager = Arc::new(DiskManager::builder().with_temp_file_factory(files).build()?);
    Ok(Arc::new(RuntimeEnv { disk_manager, ..runtime.clone() }))
}

/// Keeps one run of a plan within its budget, and has it take turns with other queries.
#[derive(Clone)]
pub struct Guard {
    budget: Budget,
    /// When its run was planned, which tells that from the session's other runs.
    began: Instant,
    /// The first file of each table that its plan scans more than once.
    rescanned: Arc<HashSet<object_store::path::Path>>,
    widths: Arc<WidthWatch>,
    preemption: Preemption,
    readers: Arc<Readers>,
    /// Without them, DataFusion's own scan gives every row.
    has_rewrites: bool,
}

impl Guard {
    pub fn new(context: &TaskContext, sizes: BatchSizes, preemption: Preemption) -> Self {
        let budget = context.memory_pool().downcast_ref::<Budget>().cloned();
        let budget = budget.unwrap_or_else(|| Budget::new(usize::MAX));
        let widths = Arc::new(WidthWatch::new(sizes, &budget, context.session_config()));
        let readers =
            Readers::new(Arc::clone(&budget.read_buffers), Arc::clone(&preemption.activity));
        let has_rewrites = has_rewrites(context.session_config().options());
        Self {
            budget,
            began: Instant::now(),
            rescanned: Arc::default(),
            widths,
            preemption,
            readers,
            has_rewrites,
        }
    }

    /// No rule may follow, since the result can be neither optimized nor serialized.
    pub fn protect(&self, plan: PhysicalPlan) -> Result<PhysicalPlan> {
        self.protect_sifted(plan, &[])
    }

    /// The same for a plan that may leave out the rows whose value in a column is not among its keys.
    pub fn protect_sifted(
        &self,
        plan: PhysicalPlan,
        keys: &[(usize, Arc<KeySet>)],
    ) -> Result<PhysicalPlan> {
        let sieves = keys.iter().map(|(column, keys)| Sieve::of_keys(*column, Arc::clone(keys)));
        let guard = Self { rescanned: Arc::new(rescanned(&plan)), ..self.clone() };
        guard.protect_below(plan, self.has_rewrites.then(|| sieves.collect()))
    }

    /// `sieves` are those on the plan's output. There are none at all in a plan that is run repeatedly.
    fn protect_below(
        &self,
        plan: PhysicalPlan,
        sieves: Option<Vec<Sieve>>,
    ) -> Result<PhysicalPlan> {
        if let Some(offloaded) = plan.downcast_ref::<GpuExec>() {
            let guard = self.clone();
            return Ok(Arc::new(offloaded.map_cpu_plans(move |plan| guard.protect(plan))?));
        }
        let sieves = sieves.filter(|_| !plan.is::<RecursiveQueryExec>());
        let mut routes = sieves.map(|above| Routes::of(&plan, above)).unwrap_or_default();
        let mut below = std::mem::take(&mut routes.sieves).into_iter();
        let protect = |child| self.protect_below(child, below.next()).map(Transformed::yes);
        let plan = plan.map_children(protect).data()?;
        // No scan has taken the others.
        routes.keys.retain(|keys| Arc::strong_count(keys) > 1);
        Guarded::wrap(plan, self, routes)
    }

    /// Says that the run is past starting again. If it has just asked to, and so is failing with
    /// "out of memory", gives the sizes for the next.
    pub fn forbid_restart(&self) -> Option<BatchSizes> {
        self.widths.close()
    }
}
