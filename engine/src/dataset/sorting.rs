//! Sorts by the keys' own `Ord`: samples give each partition a range, and each sorts its own.

use std::rc::Rc;

use itertools::Itertools;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::{Dataset, blocks};
use crate::flow::{Read, Wiring};
use crate::steps::{Block, Call, Data, Items, Scope, Spill, SpilledRun, later};

const SAMPLES_OF_PARTITION: usize = 256;
/// About what a core's own cache holds.
const CACHED_BYTES: usize = 1 << 20;

impl<K: Data + Ord, V: Data> Dataset<(K, V)> {
    /// Sorts within and across partitions. Equal keys keep their order. For a descending order, use
    /// [`Reverse`](std::cmp::Reverse) keys. The items are computed twice, first to sample them.
    pub fn sort_by_key(&self) -> Self {
        let ranges = if self.width() == 1 { self.clone() } else { self.in_ranges(self.width()) };
        let sorted = ranges.then("sort_by_key", (), |call, (), items| {
            let scope = Rc::clone(&call.scope);
            later(move || sort(items, &scope))
        });
        sorted.bounded()
    }

    fn in_ranges(&self, count: usize) -> Self {
        let samples = self.then("sample keys", (), |call, (), items| {
            let seed = call.partition as u64;
            later(move || sample(items.map(|(key, _)| key), seed))
        });
        let bounds = samples
            .order_dependent()
            .gathered()
            .then("", count, |_, count, samples| later(move || bounds(samples.collect(), count)));
        let deal = |call: &mut Call, count: usize| -> Items<Block> {
            let (items, bounds) = (call.input::<(K, V)>(), Vec::from_iter(call.input::<K>()));
            blocks::scatter(items, count, move |(key, _)| {
                bounds.partition_point(|bound| bound < key)
            })
        };
        let bounds = bounds.cache();
        self.step(("", Wiring::Same), &[bounds.flow()], count, deal).items(Read::Bucket(count))
    }
}

/// Some of the keys, each with the number of keys that it stands for.
fn sample<K>(keys: impl Iterator<Item = K>, seed: u64) -> Vec<(K, f64)> {
    let (mut dice, mut kept, mut seen) = (SmallRng::seed_from_u64(seed), Vec::new(), 0);
    for key in keys {
        seen += 1;
        if kept.len() < SAMPLES_OF_PARTITION {
            kept.push(key);
        } else if let Some(slot) = kept.get_mut(dice.random_range(0..seen)) {
            *slot = key;
        }
    }
    let weight = seen as f64 / kept.len() as f64;
    kept.into_iter().map(|key| (key, weight)).collect()
}

/// The last key of each range but the last.
fn bounds<K: Ord>(mut samples: Vec<(K, f64)>, ranges: usize) -> Vec<K> {
    samples.sort_by(|a, b| a.0.cmp(&b.0));
    let share = samples.iter().map(|(_, weight)| weight).sum::<f64>() / ranges as f64;
    let (mut bounds, mut passed) = (Vec::new(), 0.0);
    for (key, weight) in samples {
        passed += weight;
        if bounds.len() + 1 < ranges && passed >= share * (bounds.len() + 1) as f64 {
            bounds.push(key);
        }
    }
    bounds
}

fn sort<K: Data + Ord, V: Data>(mut items: Items<(K, V)>, scope: &Rc<Scope>) -> Items<(K, V)> {
    let (mut held, mut weight, mut spilled) = (Vec::<Items<_>>::new(), 0, Vec::new());
    let spill = std::cell::LazyCell::new(|| Spill::new(scope));
    let allowance = scope.setup.allowance;
    // Each comparison of keys that lie elsewhere, such as strings, would wait for memory.
    let at_once = if std::mem::needs_drop::<K>() { CACHED_BYTES.min(allowance) } else { allowance };
    loop {
        let (mut run, full) = (Vec::new(), weight + at_once);
        let has_more = items.any(|item| {
            weight += blocks::weigh(&item);
            run.push(item);
            weight > full
        });
        run.sort_by(|a, b| a.0.cmp(&b.0));
        held.push(Box::new(run.into_iter()));
        if !has_more {
            spilled.append(&mut held);
            return merge(spilled);
        }
        if weight > allowance {
            let run = blocks::scatter(merge(std::mem::take(&mut held)), 1, |_| 0);
            let run: SpilledRun = run.map(|(_, block)| spill.write(&block)).collect();
            spilled.push(blocks::decode_all(spill.read(run)));
            weight = 0;
        }
    }
}

/// Of equal keys, those of an earlier run come first.
fn merge<K: Data + Ord, V: Data>(mut runs: Vec<Items<(K, V)>>) -> Items<(K, V)> {
    if runs.len() == 1 {
        return runs.remove(0);
    }
    let numbered = runs.into_iter().enumerate().map(|(at, run)| run.map(move |item| (item, at)));
    let merged =
        numbered.kmerge_by(|(a, first), (b, second)| a.0.cmp(&b.0).then(first.cmp(second)).is_lt());
    Box::new(merged.map(|(item, _)| item))
}
