//! Lets the keys of a join's build side filter the stage that its other side comes from.

use datafusion::common::{JoinType, NullEquality};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use pelton_base::plans::{PhysicalPlan, copied_from};
use pelton_cluster::protocol::{KeyFilter, KeyFilters};
use pelton_cluster::shuffle::{Part, ShuffleReadExec};
use pelton_operators::computes;
use pelton_plan::KeySet;

use super::{Shape, Stage, hash_keys};
use crate::monitor::steps::all_nodes;

/// The bytes of keys that one task may have to fetch for one filter.
const FETCHED_BYTES: usize = 128 << 20;

/// Those of each stage.
pub(crate) fn key_filters(stages: &[Stage]) -> Vec<KeyFilters> {
    let mut all = vec![KeyFilters::default(); stages.len()];
    for node in stages.iter().flat_map(|stage| all_nodes(&stage.plans[0])) {
        for [(left, build), (right, probe)] in filtering_keys(node) {
            if let Some((giver, key)) = read_from(left, build)
                && let Some((taker, column)) = first_made_in(stages, beneath_groups(right, probe))
                && giver < taker
            {
                let sample = all[giver].given.len();
                all[giver].given.push(key);
                all[giver].most_bytes = FETCHED_BYTES / stages[giver].plans.len();
                all[taker].taken.push(KeyFilter { column, stage: giver, sample });
            }
        }
    }
    all
}

/// An operator, and the place of a column in its rows.
type Place<'a> = (&'a PhysicalPlan, usize);

/// The pairs of a join's keys of which the build side's could filter the other.
fn filtering_keys(node: &PhysicalPlan) -> Vec<[Place<'_>; 2]> {
    use JoinType::{Inner, Left, LeftAnti, LeftSemi, RightSemi};
    let join = node.downcast_ref::<HashJoinExec>().filter(|join| {
        matches!(join.join_type, Inner | Left | LeftAnti | LeftSemi | RightSemi)
            && join.null_equality == NullEquality::NullEqualsNothing
            && !join.null_aware
    });
    let Some(join) = join else { return Vec::new() };
    let keys = join.on.iter().filter_map(|(build, probe)| {
        let (build, probe) = (build.downcast_ref().map(Column::index)?, probe.downcast_ref()?);
        KeySet::can_hold(join.left.schema().field(build).data_type())
            .then(|| [(&join.left, build), (&join.right, Column::index(probe))])
    });
    keys.collect()
}

/// Whether a join that is yet to be cut has a small, filtered build side, and a key that the other
/// side shuffles first.
pub(super) fn could_filter_a_shuffle(node: &PhysicalPlan, shape: &Shape) -> bool {
    let is_shuffled = |probe: Place| {
        let mut origins = std::iter::successors(Some(probe), |&(own, at)| copied_from(own, at));
        origins.any(|(own, _)| {
            own.is::<RepartitionExec>() && hash_keys(own).is_some() && !shape.is_single_task(own)
        })
    };
    filtering_keys(node).into_iter().any(|[(build, _), probe]| {
        is_shuffled(probe)
            && shape.is_single_task(build)
            && all_nodes(build).iter().any(|own| own.is::<FilterExec>())
    })
}

/// The earlier stage that a column is a copy from, and its place there.
fn read_from(node: &PhysicalPlan, column: usize) -> Option<(usize, usize)> {
    match node.downcast_ref::<ShuffleReadExec>().map(|reader| reader.part) {
        Some(Part::Buckets { stage } | Part::Tasks { stage }) => Some((stage, column)),
        Some(_) => None,
        None => copied_from(node, column).and_then(|(input, column)| read_from(input, column)),
    }
}

/// Goes down to the rows that a column of group keys is made of. A key that has no partner loses its
/// whole group, and the join's own sieve drops what is left of one if some task had no filter.
fn beneath_groups(node: &PhysicalPlan, column: usize) -> Place<'_> {
    let key = || {
        let aggregate = node.downcast_ref::<AggregateExec>()?;
        let keys = aggregate.group_expr();
        let key = keys.expr().get(column)?.0.downcast_ref().map(Column::index)?;
        (keys.is_single() && aggregate.limit_options().is_none() && node.fetch().is_none())
            .then_some((aggregate.input(), key))
    };
    let below = copied_from(node, column).or_else(key);
    below.map_or((node, column), |(input, column)| beneath_groups(input, column))
}

fn first_made_in(stages: &[Stage], (node, column): Place) -> Option<(usize, usize)> {
    let (stage, column) = read_from(node, column)?;
    let root = &stages[stage].plans[0];
    // That stage has no sieve, so nothing in it may compute with what is left of a group.
    let below = if ends_in_groups(root) { beneath_groups(root, column) } else { (root, column) };
    first_made_in(stages, below).or(Some((stage, column)))
}

/// Whether it only hands on the rows of an aggregate that reads an earlier stage.
fn ends_in_groups(node: &PhysicalPlan) -> bool {
    match node.children()[..] {
        [input] if node.is::<AggregateExec>() => input.is::<ShuffleReadExec>(),
        [input] => !computes(node) && ends_in_groups(input),
        _ => false,
    }
}
