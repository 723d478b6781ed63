//! Carries sieves from the filters and joins that make them down to the scans.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, NullEquality};
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, conjunction, split_conjunction};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use pelton_base::plans::PhysicalPlan;

use super::key_set::KeySource;
use super::sieve::{Sieve, Test};
use crate::sort::FirstRows;

/// What an operator hands to its inputs.
#[derive(Default)]
pub(crate) struct Routes {
    /// For each input.
    pub sieves: Vec<Vec<Sieve>>,
    /// What a scan may apply to its rows, and an aggregate must apply to its groups. A group that fails
    /// may have lost only some of its rows, and an expression above could fail on the rest.
    pub own: Vec<Sieve>,
    /// What a join must fill from its build side.
    pub keys: Vec<Arc<KeySource>>,
    /// What a sort may keep to.
    pub first_rows: Option<FirstRows>,
}

pub(super) fn position(expr: &PhysicalExprRef) -> Option<usize> {
    expr.downcast_ref().map(Column::index)
}

fn moved(sieves: Vec<Sieve>, place: impl Fn(usize) -> Option<usize>) -> Vec<Sieve> {
    sieves.into_iter().filter_map(|own| Some(Sieve { column: place(own.column)?, ..own })).collect()
}

fn unprojected(sieves: Vec<Sieve>, projection: Option<&[usize]>) -> Vec<Sieve> {
    moved(sieves, |column| Some(projection.map_or(column, |kept| kept[column])))
}

/// One sieve for each column that terms of the predicate compare with literals.
fn conditions(predicate: &PhysicalExprRef) -> Vec<Sieve> {
    let is_rare = |part: &PhysicalExprRef| {
        let is_leaf = part.is::<Column>() || part.is::<Literal>();
        let is_test = part.is::<InListExpr>() || part.is::<LikeExpr>() || part.is::<NotExpr>();
        let is_about_null = part.is::<IsNullExpr>() || part.is::<IsNotNullExpr>();
        Ok(!(is_leaf
            || is_test
            || is_about_null
            || part.is::<BinaryExpr>()
            || part.is::<CastExpr>()))
    };
    let first_column = |part: PhysicalExprRef| match part.is::<Column>() {
        true => Ok(Transformed::yes(Arc::new(Column::new("value", 0)) as _)),
        false => Ok(Transformed::no(part)),
    };
    let mut terms: BTreeMap<usize, Vec<_>> = BTreeMap::new();
    for term in split_conjunction(predicate) {
        if let [column] = &Vec::from_iter(collect_columns(term))[..]
            && matches!(term.exists(is_rare), Ok(false))
        {
            terms
                .entry(column.index())
                .or_default()
                .extend(Arc::clone(term).transform_up(first_column).data());
        }
    }
    terms
        .into_iter()
        .map(|(column, all)| Sieve { column, test: Test::Condition(conjunction(all)) })
        .collect()
}

impl Routes {
    /// `above` are the sieves on the operator's output.
    pub fn of(operator: &PhysicalPlan, mut above: Vec<Sieve>) -> Self {
        let mut routes =
            Self { sieves: vec![Vec::new(); operator.children().len()], ..Self::default() };
        if operator.fetch().is_some() {
            above.clear();
        }
        if let Some(filter) = operator.downcast_ref::<FilterExec>() {
            routes.sieves[0] = unprojected(above, filter.projection().as_deref());
            routes.sieves[0].extend(conditions(filter.predicate()));
        } else if let Some(projection) = operator.downcast_ref::<ProjectionExec>() {
            routes.sieves[0] = moved(above, |column| position(&projection.expr()[column].expr));
        } else if let Some(join) = operator.downcast_ref::<HashJoinExec>() {
            routes.through_join(join, above);
        } else if let Some(aggregate) = operator.downcast_ref::<AggregateExec>() {
            let (keys, has_limit) = (aggregate.group_expr(), aggregate.limit_options().is_some());
            above.retain(|own| keys.is_single() && !has_limit && matches!(own.test, Test::Keys(_)));
            above.retain(|own| own.column < keys.expr().len());
            routes.sieves[0] = moved(above.clone(), |column| position(&keys.expr()[column].0));
            routes.own = above;
        } else if operator.is::<UnionExec>() || operator.is::<InterleaveExec>() {
            routes.sieves.fill(above);
        } else if operator.is::<RepartitionExec>()
            || operator.is::<CoalescePartitionsExec>()
            || operator.is::<CooperativeExec>()
        {
            routes.sieves[0] = above;
        } else if operator.is::<BoundedWindowAggExec>() {
            let first_rows = above.iter().find_map(|own| match &own.test {
                Test::Condition(condition) => FirstRows::of(operator, own.column, condition),
                _ => None,
            });
            routes.sieves[0]
                .extend(first_rows.map(|first| Sieve { column: 0, test: Test::FirstRows(first) }));
        } else if operator.is::<SortExec>() {
            routes.first_rows = above.iter().find_map(|own| {
                if let Test::FirstRows(first) = own.test { Some(first) } else { None }
            });
        } else if routes.sieves.is_empty() {
            routes.own = above;
        }
        routes
    }

    fn through_join(&mut self, join: &HashJoinExec, above: Vec<Sieve>) {
        use JoinType::*;
        let (build, kind) = (join.left.schema(), join.join_type);
        let keys = join.on.iter().filter_map(|(own, other)| position(own).zip(position(other)));
        let keys =
            Vec::from_iter(keys.filter(|_| join.null_equality == NullEquality::NullEqualsNothing));
        if join.null_aware {
            return;
        }
        // Dropping a row of a side that is padded with nulls would make other rows.
        let probe_start = match kind {
            Inner | Right => Some(build.fields().len()),
            RightSemi | RightAnti => Some(0),
            _ => None,
        };
        for sieve in unprojected(above, join.projection.as_deref()) {
            if matches!(kind, Inner | Left | LeftSemi | LeftAnti)
                && sieve.column < build.fields().len()
            {
                self.sieves[0].push(sieve);
            } else if let Some(column) =
                probe_start.and_then(|start| sieve.column.checked_sub(start))
            {
                let partners = keys.iter().filter(|(_, key)| *key == column);
                self.sieves[0]
                    .extend(partners.map(|&(column, _)| Sieve { column, ..sieve.clone() }));
                self.sieves[1].push(Sieve { column, ..sieve });
            }
        }
        if matches!(kind, Inner | Left | LeftSemi | LeftAnti | RightSemi) {
            let is_shared = join.mode == PartitionMode::CollectLeft;
            let partitions =
                if is_shared { 1 } else { join.left.output_partitioning().partition_count() };
            for (key, column) in keys {
                let Some(source) = KeySource::new(key, build.field(key).data_type(), partitions)
                else {
                    continue;
                };
                self.sieves[1].push(Sieve { column, test: Test::Keys(Arc::clone(&source)) });
                self.keys.push(source);
            }
        }
    }
}
