//! What the rows and columns of a physical operator depend on.

use datafusion::common::JoinType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::PhysicalPlan;

const ORDERLESS: &[&str] = &[
    "approx_distinct",
    "avg",
    "bit_and",
    "bit_or",
    "bit_xor",
    "bool_and",
    "bool_or",
    "corr",
    "count",
    "covar_pop",
    "covar_samp",
    "max",
    "median",
    "min",
    "stddev",
    "stddev_pop",
    "sum",
    "try_sum",
    "var",
    "var_pop",
];

/// Whether the order of its rows does not change this aggregate, apart from the rounding of floats.
pub fn is_orderless(aggregate: &str) -> bool {
    ORDERLESS.contains(&aggregate) || aggregate.starts_with("regr_")
}

/// Whether the same rows in another order could make this one operator give other rows.
pub fn is_arbitrary(node: &PhysicalPlan) -> bool {
    let mut has_volatile = false;
    let visited = node.apply_expressions(&mut |expr| {
        has_volatile |= is_volatile(expr);
        Ok(TreeNodeRecursion::Continue)
    });
    let depends_on_order = node.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
        aggregate.aggr_expr().iter().any(|call| !is_orderless(call.fun().name()))
    });
    visited.is_err()
        || has_volatile
        || depends_on_order
        || node.fetch().is_some()
        || node.is::<GlobalLimitExec>()
        || node.is::<WindowAggExec>()
        || node.is::<BoundedWindowAggExec>()
}

/// The inputs each of whose rows gives its own rows, whichever others come with it.
pub fn inputs_taken_row_by_row(node: &PhysicalPlan) -> &'static [usize] {
    use JoinType::*;
    match node.downcast_ref::<HashJoinExec>() {
        _ if node.fetch().is_some() => &[],
        Some(join) if join.null_aware => &[],
        Some(join) => match join.join_type {
            Inner => &[0, 1],
            Left | LeftAnti | LeftMark | LeftSemi => &[0],
            Right | RightAnti | RightMark | RightSemi => &[1],
            Full => &[],
        },
        None if node.is::<FilterExec>() || node.is::<ProjectionExec>() || moves_rows(node) => &[0],
        None => &[],
    }
}

fn moves_rows(node: &PhysicalPlan) -> bool {
    node.is::<CoalescePartitionsExec>()
        || node.is::<CooperativeExec>()
        || node.is::<RepartitionExec>()
        || node.is::<SortExec>()
}

/// The input and the column of it that `column` is a copy of, if that input is taken row by row.
pub fn copied_from(node: &PhysicalPlan, column: usize) -> Option<(&PhysicalPlan, usize)> {
    let (input, column) = origin(node, column)?;
    inputs_taken_row_by_row(node).contains(&input).then(|| (node.children()[input], column))
}

/// The input and the column of it that has every value of `column`, apart from nulls.
pub fn drawn_from(node: &PhysicalPlan, column: usize) -> Option<(&PhysicalPlan, usize)> {
    origin(node, column).map(|(input, column)| (node.children()[input], column))
}

fn origin(node: &PhysicalPlan, column: usize) -> Option<(usize, usize)> {
    let unprojected = |kept: Option<&[usize]>| kept.map_or(column, |kept| kept[column]);
    let (input, column) = if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        let column = unprojected(join.projection.as_deref());
        let left_columns = match join.join_type {
            JoinType::RightAnti | JoinType::RightMark | JoinType::RightSemi => 0,
            _ => join.left.schema().fields().len(),
        };
        column.checked_sub(left_columns).map_or((0, column), |right| (1, right))
    } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
        (0, unprojected(filter.projection().as_deref()))
    } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        (0, projection.expr()[column].expr.downcast_ref::<Column>()?.index())
    } else {
        moves_rows(node).then_some((0, column))?
    };
    // A join's mark comes after its input's columns.
    let is_mark = node
        .downcast_ref::<HashJoinExec>()
        .is_some_and(|join| join.join_type == JoinType::LeftMark && input == 1);
    (!is_mark && column < node.children()[input].schema().fields().len()).then_some((input, column))
}
