//! Combines the values of equal keys, within a step's allowance of memory.

use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::{fast, quality};
use hashbrown::HashMap;

use super::{Key, blocks};
use crate::steps::{Data, Items, Scope, Spill, SpilledRun, later};

/// What does not fit is divided into so many parts, and each of these again, up to a depth at which
/// only single keys can be too large.
const PARTS: usize = 32;
const MAX_DEPTH: u64 = 5;
/// A table's size is guessed from so many entries, after at least so many items.
const SAMPLED: usize = 32;
const LEAST_INTERVAL: usize = 1024;
/// Lookups that follow each other closely wait for memory at the same time.
const BURST: usize = 64;

/// A value is absent only while it is being combined.
type Table<K, C> = HashMap<K, Option<C>, fast::FixedState>;

/// The same in every process of one executable. Depth 0 is that of a shuffle.
pub(super) fn bucket_of(key: &impl Key, buckets: usize, depth: u64) -> usize {
    let hash = quality::FixedState::with_seed(depth).hash_one(key);
    ((u128::from(hash) * buckets as u128) >> 64) as usize
}

/// Tables that each hold as many of the items as fit, and whether that was the last.
fn fill<K: Key, V: 'static, C: Data>(
    mut items: Items<(K, V)>,
    (allowance, seed): (usize, u64),
    add: impl Fn(Option<C>, V) -> C,
) -> impl Iterator<Item = (Table<K, C>, bool)> {
    let (mut has_ended, mut burst) = (false, Vec::new());
    std::iter::from_fn(move || {
        let mut table = Table::with_hasher(fast::FixedState::with_seed(seed));
        let mut interval: usize = 1;
        while !has_ended {
            for start in (0..interval).step_by(BURST) {
                let wanted = BURST.min(interval - start);
                burst.extend(items.by_ref().take(wanted));
                has_ended = burst.len() < wanted;
                for (key, value) in burst.drain(..) {
                    let slot = table.entry(key).or_insert(None);
                    *slot = Some(add(slot.take(), value));
                }
                if has_ended {
                    return Some((table, true));
                }
            }
            let weigh = |(key, value)| blocks::weigh::<K>(key) + blocks::weigh::<Option<C>>(value);
            let sampled: usize = table.iter().take(SAMPLED).map(weigh).sum();
            let entries = sampled * table.len() / table.len().min(SAMPLED);
            if table.len() > 1 && entries + table.allocation_size() > allowance {
                return Some((table, false));
            }
            // Weighing large values often would take longer than adding to them.
            interval = (interval * 2).min(LEAST_INTERVAL.max(sampled / 16));
        }
        None
    })
}

fn drain<K, C>(table: Table<K, C>) -> impl Iterator<Item = (K, C)> {
    table.into_iter().filter_map(|(key, value)| Some((key, value?)))
}

/// A key can come more than once.
pub(super) fn combine_some<K: Key, V: 'static, C: Data>(
    items: Items<(K, V)>,
    scope: &Scope,
    add: impl Fn(Option<C>, V) -> C + 'static,
) -> Items<(K, C)> {
    // Filling a table in the order of another with the same hash would be slow.
    Box::new(
        fill(items, (scope.setup.allowance, u64::MAX), add).flat_map(|(table, _)| drain(table)),
    )
}

/// Each key comes once. Its values are added and merged in their order.
pub(super) fn combine<K: Key, V: 'static, C: Data>(
    items: Items<(K, V)>,
    scope: &Rc<Scope>,
    add: impl Fn(Option<C>, V) -> C + 'static,
    merge: impl Fn(C, C) -> C + Copy + Send + 'static,
) -> Items<(K, C)> {
    let (tables, scope) = (fill(items, (scope.setup.allowance, 0), add), Rc::clone(scope));
    later(move || finish(Box::new(tables), scope, merge, 1))
}

pub(super) fn merging<C>(merge: impl Fn(C, C) -> C) -> impl Fn(Option<C>, C) -> C {
    move |old, new| match old {
        Some(old) => merge(old, new),
        None => new,
    }
}

fn finish<K: Key, C: Data>(
    mut tables: Items<(Table<K, C>, bool)>,
    scope: Rc<Scope>,
    merge: impl Fn(C, C) -> C + Copy + Send + 'static,
    depth: u64,
) -> Items<(K, C)> {
    let first = match tables.next() {
        Some((only, true)) => return Box::new(drain(only)),
        first => first,
    };
    let entries = first.into_iter().chain(tables).flat_map(|(table, _)| drain(table));
    let (spill, mut parts) = (Spill::new(&scope), vec![SpilledRun::new(); PARTS]);
    let part_of = move |(key, _): &(K, C)| bucket_of(key, PARTS, depth);
    for (part, block) in blocks::scatter(Box::new(entries), PARTS, part_of) {
        parts[part].push(spill.write(&block));
    }
    let allowance = if depth < MAX_DEPTH { scope.setup.allowance } else { usize::MAX };
    Box::new(parts.into_iter().flat_map(move |part| {
        let tables = fill(blocks::decode_all(spill.read(part)), (allowance, depth), merging(merge));
        finish(Box::new(tables), Rc::clone(&scope), merge, depth + 1)
    }))
}
