//! Grouping sets, as a union of aggregates. Where the measures allow, each set merges the groups of a
//! finer one, so the input is read once.

use std::cmp::Reverse;
use std::sync::Arc;

use pelton_gpu::ir::Expr::{Column, Constant};
use pelton_gpu::ir::{Expr, Plan, Reducer, Type};

use super::measure::Measure;
use super::passes::{Groups, columns, group};
use super::types::integer;
use super::{Lowered, refuse};

const MAX_SETS: usize = 256;

/// A set says for each key whether it is left out. Its number, as DataFusion has it, follows the keys.
pub(super) fn group_by_sets(
    input: &Arc<Plan>,
    keys: &[Expr],
    sets: &[Vec<bool>],
    measures: &[Measure],
) -> Lowered<Groups> {
    if sets.len() > MAX_SETS || keys.len() > 48 {
        return refuse!("the GPU takes up to {MAX_SETS} grouping sets of 48 keys");
    }
    let Groups { plan: finest, widths } = group(input, keys, measures);
    let (width, types) = (keys.len(), finest.types.clone());
    let reducers = Vec::from_iter(measures.iter().flat_map(Measure::reducers));
    let mut computed = vec![(vec![false; width], finest)];
    let mut by_size = Vec::from_iter(sets);
    by_size.sort_by_key(|set| Reverse(set.iter().filter(|is_left_out| !**is_left_out).count()));
    for set in by_size {
        let is_finer = |other: &[bool]| other.iter().zip(set).all(|(other, own)| other <= own);
        let (finer, groups) =
            computed.iter().rfind(|(other, _)| is_finer(other)).unwrap_or(&computed[0]);
        if finer == set {
            continue;
        }
        let groups = match measures.iter().all(Measure::is_plain) {
            true => merged(groups, masked(&columns(0..width), &types, set), width, &reducers),
            false => group(input, &masked(keys, &types, set), measures).plan,
        };
        let nulls = types[..types.len() - groups.types.len()].iter().map(|&own| Expr::Null(own));
        let all = nulls.chain(columns(0..groups.types.len())).collect();
        computed.push((set.clone(), groups.project(all)));
    }
    let branches = sets.iter().enumerate().flat_map(|(at, set)| {
        let repeats = sets[..at].iter().filter(|earlier| *earlier == set).count();
        let number = set.iter().fold(repeats as i128, |number, &bit| number << 1 | i128::from(bit));
        let all = [columns(0..width), vec![integer(number)], columns(width..types.len())].concat();
        let groups = computed.iter().find(|(own, _)| own == set);
        groups.map(|(_, groups)| Arc::clone(groups).project(all))
    });
    Ok(Groups { plan: Plan::union(branches.collect()), widths })
}

/// The keys, with nulls for those that are left out. Literals choose them, so that the sets share their
/// kernels. The empty set has no keys at all, since it has a row even if the input has none.
fn masked(keys: &[Expr], types: &[Type], set: &[bool]) -> Vec<Expr> {
    let mask = |((key, &own), &is_left_out): ((&Expr, &Type), &bool)| {
        Expr::Null(own).when(integer(is_left_out.into()), key.clone())
    };
    keys.iter().zip(types).zip(set).map(mask).filter(|_| set.contains(&false)).collect()
}

/// Merges groups that have `width` keys into those of other keys.
fn merged(groups: &Arc<Plan>, keys: Vec<Expr>, width: usize, reducers: &[Reducer]) -> Arc<Plan> {
    let (mut results, mut reductions) = (columns(0..keys.len()), Vec::new());
    for (at, &reducer) in reducers.iter().enumerate() {
        let (result, is_count) = (Column(keys.len() + at), reducer == Reducer::Count);
        reductions.push((if is_count { Reducer::Sum } else { reducer }, Column(width + at)));
        results.push(match is_count {
            true => {
                Constant(0).when(result.clone().is_null(), result).within(pelton_gpu::Range::I64)
            }
            false => result,
        });
    }
    Arc::clone(groups).aggregate(keys, reductions).project(results)
}
