//! Gives each of a machine's GPUs a share of a large table.
//!
//! Their rows meet on the CPU. So a plan is spread only below an aggregate with few groups, or where its
//! rows leave the GPU in any case.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSource;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use pelton_base::plans::{
    Division, PhysicalPlan, drawn_from, in_two_steps, scanned_bytes, source_of,
};
use pelton_gpu::runtime::equals;

use super::{Context, Note, Placement, Placer};
use crate::ReuseExec;
use crate::offload::{GpuExec, Recording};
use crate::options::GpuMode;

const MOST_GROUPS: f64 = 1e6;

impl Placer {
    /// Places the parts that all devices share, each under a [`Note`].
    pub(super) fn spread(&self, plan: PhysicalPlan) -> Result<PhysicalPlan> {
        if self.options.device.is_some() {
            self.placement.other_stores.lock().clear();
        } else if scanned_bytes(&plan) >= self.options.spread_bytes.0 {
            return self.spread_below(plan, Context::default());
        }
        Ok(plan)
    }

    fn spread_below(&self, node: PhysicalPlan, context: Context) -> Result<PhysicalPlan> {
        if node.is::<RecursiveQueryExec>() || node.is::<ReuseExec>() {
            return Ok(node);
        }
        let (first, last) =
            in_two_steps(&node).unwrap_or_else(|| (Arc::clone(&node), Arc::clone(&node)));
        let may_spread = match first.downcast_ref::<AggregateExec>() {
            Some(own) => *own.mode() == AggregateMode::Partial && has_few_groups(own),
            None => context.takes_any_rows && !context.is_inner,
        };
        if may_spread
            && first.output_ordering().is_none()
            && let Some(shares) = self.shares(&first)
        {
            let swap = |own: PhysicalPlan| match Arc::ptr_eq(&own, &first) {
                true => Ok(Transformed::complete(Arc::clone(&shares))),
                false => Ok(Transformed::no(own)),
            };
            return last.transform_down(swap).data();
        }
        let context = context.below(&node);
        let spread = |child: PhysicalPlan| {
            let spread = self.spread_below(Arc::clone(&child), context)?;
            let has_changed = !Arc::ptr_eq(&spread, &child);
            Ok(Transformed::new_transformed(spread, has_changed))
        };
        node.map_children(spread).data()
    }

    /// Gives nothing unless each device can run all of its share.
    fn shares(&self, node: &PhysicalPlan) -> Option<PhysicalPlan> {
        // Finding the devices takes time.
        let least_bytes = self.options.spread_bytes.0;
        Division::of(node, 2)
            .filter(|own| own.divided_bytes >= least_bytes.max(own.repeated_bytes))?;
        let devices = equals(self.options.mode != GpuMode::Auto);
        let (count, division) = (2..=devices.len())
            .rev()
            .find_map(|count| Some((count, Division::of(node, count)?)))?;
        let share = |(at, &device): (usize, &usize)| {
            let mut placer = self.clone();
            if at > 0 {
                placer.placement =
                    Placement { stores: self.placement.stores_of(device), ..placer.placement };
            }
            // The CPU's plan, on which each may fall back, can run only once.
            let share = reset_plan_states(division.share(at, count).ok()?).ok()?;
            let placed =
                placer.place(share, Context { takes_any_rows: true, ..Context::default() }).ok()?;
            let top = placed.downcast_ref().map_or(&placed, RepartitionExec::input);
            let needs_cpu = placed.exists(|own| Ok(own.is::<Recording>())).ok()?;
            (top.is::<GpuExec>() && !needs_cpu).then(|| Arc::clone(top))
        };
        let shares = devices[..count].iter().enumerate().map(share).collect::<Option<_>>()?;
        let partitions =
            Partitioning::RoundRobinBatch(node.output_partitioning().partition_count());
        let all = RepartitionExec::try_new(UnionExec::try_new(shares).ok()?, partitions).ok()?;
        let reason = format!("{count} devices each take a share of the largest table");
        Some(Arc::new(Note::new(Arc::new(all), "OnEachGpu", reason)))
    }
}

fn has_few_groups(aggregate: &AggregateExec) -> bool {
    let keys = aggregate.group_expr().expr().iter();
    keys.map(|(key, _)| most_values(key, aggregate.input())).product::<f64>() <= MOST_GROUPS
}

/// About how many values an expression over the operator's rows can have.
fn most_values(expr: &PhysicalExprRef, node: &PhysicalPlan) -> f64 {
    let of_column = |column: usize| match node.downcast_ref::<ProjectionExec>() {
        Some(projection) => Some(most_values(&projection.expr()[column].expr, projection.input())),
        None => match drawn_from(node, column) {
            Some((input, column)) => {
                let column = Column::new(input.schema().field(column).name(), column);
                Some(most_values(&(Arc::new(column) as _), input))
            }
            None => in_files(source_of(node)?, column),
        },
    };
    collect_columns(expr)
        .iter()
        .map(|own| of_column(own.index()).unwrap_or(f64::INFINITY))
        .product()
}

fn in_files(scan: &FileScanConfig, column: usize) -> Option<f64> {
    let statistics = scan.partition_statistics(None).ok()?;
    let (known, rows) =
        (statistics.column_statistics.get(column)?, *statistics.num_rows.get_value()? as f64);
    let number = |bound: Option<&ScalarValue>| match bound? {
        whole if whole.data_type().is_integer() || matches!(whole, ScalarValue::Date32(_)) => {
            i64::try_from(whole.cast_to(&DataType::Int64).ok()?).ok()
        }
        _ => None,
    };
    let bounds = number(known.min_value.get_value()).zip(number(known.max_value.get_value()));
    let span = bounds.map(|(least, most)| most.abs_diff(least) as f64 + 1.0);
    // A dictionary's codes take as many bits as tell its entries apart.
    let by_size =
        known.byte_size.get_value().map(|&bytes| (8.0 * bytes as f64 / rows.max(1.0)).exp2());
    Some(span.into_iter().chain(by_size).fold(rows, f64::min))
}
