//! Joins of every kind. As in DataFusion, the left side is the one that is held in a table.

use std::sync::Arc;

use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec,
};
use pelton_base::plans::PhysicalPlan;
use pelton_gpu::ir::{Comparison, Existence, Expr, Join, JoinKind, Plan, Reducer, SortKey};

use super::relation::Relation;
use super::scalar::Scope;
use super::types::{Typed, unify};
use super::{Lowered, Lowering};

/// What DataFusion's join operators have in common.
pub(super) struct Sides<'a> {
    join_type: JoinType,
    on: &'a [(PhysicalExprRef, PhysicalExprRef)],
    null_equality: NullEquality,
    filter: Option<&'a JoinFilter>,
    projection: Option<&'a [usize]>,
    /// An anti join with the meaning of `NOT IN`.
    null_aware: bool,
}

impl<'a> Sides<'a> {
    pub fn of(node: &'a PhysicalPlan) -> Option<Self> {
        let cross = Self {
            join_type: JoinType::Inner,
            on: &[],
            null_equality: NullEquality::NullEqualsNothing,
            filter: None,
            projection: None,
            null_aware: false,
        };
        if let Some(join) = node.downcast_ref::<HashJoinExec>() {
            Some(Self {
                join_type: join.join_type,
                on: &join.on,
                null_equality: join.null_equality,
                filter: join.filter(),
                projection: join.projection.as_deref(),
                null_aware: join.null_aware,
            })
        } else if let Some(join) = node.downcast_ref::<SortMergeJoinExec>() {
            let (join_type, null_equality) = (join.join_type, join.null_equality);
            Some(Self {
                join_type,
                on: &join.on,
                null_equality,
                filter: join.filter.as_ref(),
                ..cross
            })
        } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
            let (filter, projection) = (join.filter(), join.projection().as_deref());
            Some(Self { join_type: *join.join_type(), filter, projection, ..cross })
        } else {
            node.is::<CrossJoinExec>().then_some(cross)
        }
    }

    fn kind(&self) -> JoinKind {
        let pairs = |keep_build, keep_probe| JoinKind::Pairs { keep_build, keep_probe };
        match self.join_type {
            JoinType::Inner => pairs(false, false),
            JoinType::Left => pairs(true, false),
            JoinType::Right => pairs(false, true),
            JoinType::Full => pairs(true, true),
            JoinType::LeftSemi => JoinKind::Build(Existence::Semi),
            JoinType::LeftAnti => JoinKind::Build(Existence::Anti),
            JoinType::LeftMark => JoinKind::Build(Existence::Mark),
            JoinType::RightSemi => JoinKind::Probe(Existence::Semi),
            JoinType::RightAnti => JoinKind::Probe(Existence::Anti),
            JoinType::RightMark => JoinKind::Probe(Existence::Mark),
        }
    }
}

/// The rows of `build` that can be `NOT IN` the values of `probe`.
fn without_unknowns(build: Arc<Plan>, probe: &Arc<Plan>, keys: (usize, usize)) -> Arc<Plan> {
    let counted = [Expr::Constant(1), Expr::Column(keys.1)].map(|of| (Reducer::Count, of));
    let counts = Arc::clone(probe).aggregate(Vec::new(), counted.into());
    let [rows, values] = [0, 1].map(|count| Expr::Subquery(Arc::clone(&counts).select([count])));
    let is_empty = rows.clone().compare(Comparison::Equal, Expr::Constant(0));
    build.filter(
        is_empty | (rows.compare(Comparison::Equal, values) & !Expr::Column(keys.0).is_null()),
    )
}

impl Lowering {
    pub(super) fn join(&mut self, node: &PhysicalPlan, sides: &Sides) -> Lowered<Relation> {
        let mut side = |at: usize| {
            let relation = self.input(node.children()[at])?;
            // A sort may have been pushed below the join.
            Lowered::Ok(match node.maintains_input_order()[at] {
                true => relation.select(None),
                false => relation.packed(),
            })
        };
        let (left, right) = (side(0)?, side(1)?);
        let (mut left_keys, mut right_keys) = (Vec::new(), Vec::new());
        for (a, b) in sides.on {
            let pair = vec![self.scope(&left).value(a)?, self.scope(&right).value(b)?];
            let mut pair = unify(pair)?.1;
            right_keys.extend(pair.pop());
            left_keys.extend(pair.pop());
        }
        let (mut build, left_keys) = Arc::clone(&left.plan).with_columns(left_keys);
        let (probe, right_keys) = Arc::clone(&right.plan).with_columns(right_keys);
        let keys: Vec<_> = left_keys.into_iter().zip(right_keys).collect();
        if sides.null_aware {
            build = without_unknowns(build, &probe, keys[0]);
        }

        let (build_width, probe_width) = (build.types.len(), probe.types.len());
        let residual = sides.filter.map(|filter| {
            let columns = filter.column_indices().iter().map(|column| match column.side {
                JoinSide::Right => right.columns[column.index].at(build_width + column.index),
                _ => left.columns[column.index].clone(),
            });
            Scope::new(&columns.collect::<Vec<_>>(), &mut self.subqueries)
                .condition(filter.expression())
        });
        let (kind, residual) = (sides.kind(), residual.transpose()?);
        // Text is made for stored rows, and those of a join's candidates are not.
        let is_inner = sides.join_type == JoinType::Inner;
        let makes_text = |own: &Expr| is_inner && own.parts().any(Expr::is_computed_ahead);
        let (afterwards, residual) = match residual {
            Some(condition) if makes_text(&condition) => (Some(condition), None),
            other => (None, other),
        };
        let nulls_match = sides.null_equality == NullEquality::NullEqualsNull;
        let plan = Plan::join(Join { build, probe, keys, nulls_match, residual, kind });
        let plan = afterwards.into_iter().fold(plan, Plan::filter);

        // Each side that comes out with its first column, and the place of a mark.
        let (shown, mark) = match kind {
            JoinKind::Pairs { .. } => (vec![(&left, 0), (&right, build_width)], None),
            JoinKind::Build(existence) => (vec![(&left, 0)], Some((existence, build_width))),
            JoinKind::Probe(existence) => (vec![(&right, 0)], Some((existence, probe_width))),
        };
        let mut joined = Relation::new(plan, []);
        for (side, start) in shown {
            let columns = side.columns.iter().enumerate();
            joined.columns.extend(columns.map(|(at, column)| column.at(start + at)));
            let moved = |key: &SortKey| SortKey { column: start + key.column, ..*key };
            joined.order.extend(side.order.iter().map(moved));
        }
        if let Some((Existence::Mark, at)) = mark {
            joined.columns.push(Typed::new(Expr::Column(at), &arrow::datatypes::DataType::Boolean));
        }
        let joined = joined.select(sides.projection);
        match node.output_ordering() {
            // It may go on with the other side's order.
            Some(order) if order.len() > joined.order.len() => self.in_order(joined, Some(order)),
            _ => Ok(joined),
        }
    }
}
