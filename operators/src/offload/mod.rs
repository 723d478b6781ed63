//! Runs a translated plan on the device, and on the CPU when that fails.

mod cpu_plans;
mod metrics;
mod recording;
mod run;
mod template;
mod thread;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::execution_plan::SchedulingType;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{TryStreamExt, stream};
use pelton_base::plans::PhysicalPlan;

use crate::cache::DeviceStores;
use crate::lower::Translation;

pub(crate) use recording::Recording;
pub use template::Template;
pub(crate) use thread::{STACK_BYTES, on_own_thread};

/// A part of a plan that runs on the GPU. It has one partition.
///
/// Its child is the plan that it stands for, which `EXPLAIN` shows and which runs only if the device
/// fails. A `GpuInput` in there marks where rows come from the CPU.
#[derive(Clone, Debug)]
pub struct GpuExec {
    translation: Arc<Translation>,
    replaced: PhysicalPlan,
    smaller: Option<Smaller>,
    stores: Arc<DeviceStores>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    outcome: Arc<Outcome>,
    /// Whether it comes of a [`Template`], whose child cannot run.
    is_template: bool,
}

/// What its runs have shown.
#[derive(Debug, Default)]
struct Outcome {
    has_failed_late: AtomicBool,
    /// How long the kernels of the first and of the latest took.
    first_nanos: AtomicU64,
    latest_nanos: AtomicU64,
}

impl Outcome {
    fn note_kernel_time(&self, nanos: u64) {
        _ = self.first_nanos.compare_exchange(0, nanos, Relaxed, Relaxed);
        self.latest_nanos.store(nanos, Relaxed);
    }
}

/// Makes a plan for the same rows that leaves their sort to the CPU, which can spill.
#[derive(Clone)]
pub(crate) struct Smaller(pub Arc<dyn Fn() -> Result<PhysicalPlan> + Send + Sync>);

impl fmt::Debug for Smaller {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Smaller").finish_non_exhaustive()
    }
}

impl GpuExec {
    /// `replaced` has one partition. The translation's inputs from the CPU are [`Recording`]s in it.
    pub(crate) fn new(
        translation: Translation,
        replaced: PhysicalPlan,
        smaller: Option<Smaller>,
        stores: Arc<DeviceStores>,
    ) -> Self {
        let properties = replaced.properties().as_ref().clone();
        Self {
            translation: Arc::new(translation),
            replaced,
            smaller,
            stores,
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
            outcome: Arc::default(),
            is_template: false,
        }
    }

    /// Whether it has failed after it gave rows, and the CPU might not have.
    pub fn has_failed_late(&self) -> bool {
        self.outcome.has_failed_late.load(Relaxed)
    }
}

impl DisplayAs for GpuExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => write!(f, "the operators below run on the GPU"),
            _ => write!(f, "GpuExec: the operators below run on the GPU"),
        }
    }
}

impl ExecutionPlan for GpuExec {
    fn name(&self) -> &str {
        "GpuExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&PhysicalPlan> {
        vec![&self.replaced]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    /// Another child is not what was translated, so it runs on the CPU.
    fn with_new_children(self: Arc<Self>, mut children: Vec<PhysicalPlan>) -> Result<PhysicalPlan> {
        let child = children.remove(0);
        Ok(if Arc::ptr_eq(&child, &self.replaced) { self } else { child })
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = stream::once(self.clone().start(context)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
