//! A query's translation with [`Parameter`]s in place of literals, which serves for any values of them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::repartition::RepartitionExec;
use pelton_base::plans::{Parameter, PhysicalPlan};

use super::GpuExec;
use crate::cache::Store;
use crate::lower::Input;
use crate::options::{GpuMode, GpuOptions};
use crate::placement::min_rows;

/// Its joins are in the order that suited its first values. It is outdated once its kernels take so
/// many times as long as then, and longer than planning would.
const SLOWDOWN: u64 = 4;
const PLANNING_NANOS: u64 = 20_000_000;

/// A whole query that the device runs on files. It has nothing to fall back on.
#[derive(Debug)]
pub struct Template(GpuExec);

impl Template {
    /// Whether a query over files with so many rows is likely to give one, and so worth planning for it.
    pub fn is_likely(config: &ConfigOptions, rows: usize) -> bool {
        match GpuOptions::of(config).mode {
            GpuMode::Off => false,
            GpuMode::Auto => Store::any_open() && rows as u64 >= min_rows(),
            GpuMode::Force | GpuMode::Strict => true,
        }
    }

    /// `None` if any part of the plan needs the CPU.
    pub fn of(plan: &PhysicalPlan) -> Option<Self> {
        let below = plan.downcast_ref().map(RepartitionExec::input);
        let exec = below.unwrap_or(plan).downcast_ref::<GpuExec>()?;
        let reads_files = exec.translation.inputs.iter().all(|own| matches!(own, Input::Files(..)));
        reads_files.then(|| Self(GpuExec { is_template: true, ..exec.clone() }))
    }

    /// Whether its latest values have suited it so badly that the query should be planned again.
    pub fn is_outdated(&self) -> bool {
        let outcome = &self.0.outcome;
        outcome.latest_nanos.load(Relaxed)
            > SLOWDOWN * outcome.first_nanos.load(Relaxed) + PLANNING_NANOS
    }

    /// A plan for one run.
    pub fn bind(&self, values: &[ScalarValue]) -> Result<PhysicalPlan> {
        let replace = |expr: PhysicalExprRef| {
            Ok(match Parameter::of_physical(&expr) {
                Some(parameter) => Transformed::yes(lit(values[parameter.index].clone())),
                None => Transformed::no(expr),
            })
        };
        let mut translation = self.0.translation.as_ref().clone();
        let filters = translation.scans.iter_mut().flat_map(|scan| &mut scan.filter);
        for expr in filters.chain(&mut translation.parameters) {
            *expr = Arc::clone(expr).transform_up(replace).data()?;
        }
        translation.prune(&self.0.stores);
        let (translation, metrics) = (Arc::new(translation), ExecutionPlanMetricsSet::new());
        Ok(Arc::new(GpuExec { translation, metrics, ..self.0.clone() }))
    }
}
