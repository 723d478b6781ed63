//! Joins that stay where they are written: only their build side is chosen.

use std::sync::Arc;

use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::Join;

use super::assemble::with_schema;
use super::sized::SizedJoin;
use crate::optimizer::cost::{self, Size};
use crate::optimizer::estimate::{Matching, Profile, Values};
use crate::optimizer::rewrite::{Estimated, Rewriter};

/// The share of pairs taken to pass a condition that is not a key.
const RESIDUAL_SHARE: f64 = 0.5;

pub fn choose_build_side(join: Join, rewriter: &Rewriter) -> Result<Estimated> {
    let left = rewriter.rewrite(join.left.as_ref().clone())?;
    let right = rewriter.rewrite(join.right.as_ref().clone())?;
    let profile = estimate(&join, &left.profile, &right.profile);
    let building = |build: &Profile, probe: &Profile| {
        cost::hash_join(Size { rows: build.rows, width: build.width() }, probe.rows, 0.0)
    };
    let swap = !join.null_aware
        && building(&right.profile, &left.profile) < building(&left.profile, &right.profile);
    let (left_rows, right_rows) = (left.profile.rows, right.profile.rows);
    let join = Join { left: Arc::new(left.plan), right: Arc::new(right.plan), ..join };
    if !swap {
        return Ok(Estimated {
            plan: SizedJoin::plan(join, left_rows, right_rows, profile.rows),
            profile,
        });
    }
    let swapped = Join::try_new(
        join.right,
        join.left,
        join.on.into_iter().map(|(left, right)| (right, left)).collect(),
        join.filter,
        join.join_type.swap(),
        join.join_constraint,
        join.null_equality,
        false,
    )?;
    // A mark is the last column either way, and its name depends on the side that it marks.
    let columns = match join.join_type {
        JoinType::LeftMark | JoinType::RightMark => swapped.schema.columns(),
        _ => join.schema.columns(),
    };
    let plan = SizedJoin::plan(swapped, right_rows, left_rows, profile.rows);
    Ok(Estimated { plan: with_schema(plan, &columns, &join.schema)?, profile })
}

fn estimate(join: &Join, left: &Profile, right: &Profile) -> Profile {
    let (left_scope, right_scope) =
        (left.scope(join.left.schema()), right.scope(join.right.schema()));
    let keys =
        join.on.iter().map(|(left, right)| (left_scope.values(left), right_scope.values(right)));
    let residual = if join.filter.is_some() { RESIDUAL_SHARE } else { 1.0 };
    let matching = Matching::new(&keys.collect::<Vec<_>>(), left.table_rows, right, residual);
    let inner = left.rows * matching.inner();
    let (rows, sides) = match join.join_type {
        JoinType::Inner => (inner, vec![left, right]),
        JoinType::Left => (inner.max(left.rows), vec![left, right]),
        JoinType::Right => (inner.max(right.rows), vec![left, right]),
        JoinType::Full => (inner.max(left.rows).max(right.rows), vec![left, right]),
        JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => (left.rows, vec![left]),
        JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => {
            (right.rows, vec![right])
        }
    };
    let mut columns = Vec::new();
    for side in sides {
        let mut side = side.clone();
        side.resize(rows);
        columns.extend(side.columns.iter().map(|column| Values {
            never_null: false,
            groups: None,
            ..*column
        }));
    }
    columns.resize(join.schema.fields().len(), Values::few(2.0));
    Profile { rows: rows.max(1.0), table_rows: left.table_rows.max(right.table_rows), columns }
}
