//! A hash join keeps the order of its probe side, and the planner leaves out sorts on the strength
//! of that. Cutting loses the order, so the rows are numbered before and sorted after.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, SchemaBuilder};
use datafusion::common::{JoinType, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::sorts::sort::SortExec;
use futures::StreamExt;
use pelton_base::plans::PhysicalPlan;

use crate::memory::Guard;
use crate::memory::feed::{Batches, Feed, batches};
use crate::memory::guarded::Guarded;

const NUMBER: &str = "probe row";

/// Looks below `plan` too, since rows stay in order when the columns that show it are dropped.
pub(super) fn matters(plan: &PhysicalPlan) -> bool {
    let mut children = plan.children().into_iter().zip(plan.maintains_input_order());
    plan.output_ordering().is_some() || children.any(|(child, kept)| kept && matters(child))
}

/// Adds a last column.
pub(super) fn numbered(rows: Batches) -> Batches {
    let mut schema = SchemaBuilder::from(rows.schema().as_ref());
    schema.push(Field::new(NUMBER, DataType::UInt64, false));
    let (schema, mut next) = (Arc::new(schema.finish()), 0);
    let output = Arc::clone(&schema);
    let rows = rows.map(move |batch| {
        let (_, mut columns, count) = batch?.into_parts();
        columns.push(Arc::new(UInt64Array::from_iter_values(next..next + count as u64)));
        next += count as u64;
        Ok(RecordBatch::try_new(Arc::clone(&output), columns)?)
    });
    batches(schema, rows)
}

/// Sorts the join of `build` with numbered rows, and drops the numbers.
pub(super) fn restore(
    joined: Batches,
    kind: JoinType,
    build: &PhysicalPlan,
    guard: &Guard,
    context: &Arc<TaskContext>,
) -> Result<Batches> {
    let width = joined.schema().fields().len();
    let number = width - 1 - usize::from(kind == JoinType::RightMark);
    let mut order =
        LexOrdering::from([PhysicalSortExpr::new_default(Arc::new(Column::new(NUMBER, number)))]);
    // The matches of one row come in the order of the build side, whose columns are the first.
    if let JoinType::Inner | JoinType::Right = kind {
        order.extend(build.output_ordering().into_iter().flatten().cloned());
    }
    let kept: Vec<_> = (0..width).filter(|&at| at != number).collect();
    let schema = Arc::new(joined.schema().project(&kept)?);
    let sort =
        Guarded::wrap(Arc::new(SortExec::new(order, Feed::of(joined))), guard, Default::default())?;
    let sorted = sort.execute(0, Arc::clone(context))?;
    Ok(batches(schema, sorted.map(move |batch| Ok(batch?.project(&kept)?))))
}
