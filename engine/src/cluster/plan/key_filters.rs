//! Lets the keys of a join's build side filter the stage that its other side comes from.

use datafusion::common::{JoinType, NullEquality};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::HashJoinExec;
use pelton_base::plans::{PhysicalPlan, copied_from};
use pelton_cluster::protocol::{KeyFilter, KeyFilters};
use pelton_cluster::shuffle::{Part, ShuffleReadExec};
use pelton_plan::KeySet;

use super::Stage;
use crate::monitor::steps::all_nodes;

/// The bytes of keys that one task may have to fetch for one filter.
const FETCHED_BYTES: usize = 128 << 20;

/// Those of each stage.
pub(crate) fn key_filters(stages: &[Stage]) -> Vec<KeyFilters> {
    use JoinType::{Inner, Left, LeftAnti, LeftSemi, RightSemi};
    let mut all = vec![KeyFilters::default(); stages.len()];
    let nodes = stages.iter().flat_map(|stage| all_nodes(&stage.plans[0]));
    let joins = nodes.filter_map(|node| node.downcast_ref::<HashJoinExec>()).filter(|join| {
        matches!(join.join_type, Inner | Left | LeftAnti | LeftSemi | RightSemi)
            && join.null_equality == NullEquality::NullEqualsNothing
            && !join.null_aware
    });
    for join in joins {
        for (build, probe) in &join.on {
            if let Some(build) = build.downcast_ref().map(Column::index)
                && let Some(probe) = probe.downcast_ref().map(Column::index)
                && KeySet::can_hold(join.left.schema().field(build).data_type())
                && let Some((giver, key)) = read_from(&join.left, build)
                && let Some((taker, column)) =
                    first_made_in(stages, beneath_groups(&join.right, probe))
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

/// The earlier stage that a column is a copy from, and its place there.
fn read_from(node: &PhysicalPlan, column: usize) -> Option<(usize, usize)> {
    match node.downcast_ref::<ShuffleReadExec>().map(|reader| reader.part) {
        Some(Part::Buckets { stage, .. } | Part::Tasks { stage }) => Some((stage, column)),
        Some(_) => None,
        None => copied_from(node, column).and_then(|(input, column)| read_from(input, column)),
    }
}

/// Goes down to the rows that a column of group keys is made of. A key that has no partner loses its
/// whole group, and the join's own sieve drops what is left of one if some task had no filter.
fn beneath_groups(node: &PhysicalPlan, column: usize) -> (&PhysicalPlan, usize) {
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

fn first_made_in(
    stages: &[Stage],
    (node, column): (&PhysicalPlan, usize),
) -> Option<(usize, usize)> {
    let (stage, column) = read_from(node, column)?;
    first_made_in(stages, (&stages[stage].plans[0], column)).or(Some((stage, column)))
}
