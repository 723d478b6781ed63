//! The steps that bring equal keys together.

use pelton_base::Result;

use super::table::{bucket_of, combine, combine_some, merging};
use super::{Dataset, Key, blocks};
use crate::flow::{Read, Wiring};
use crate::steps::{Call, Data, Items};

impl<T: Key> Dataset<T> {
    /// One of each item.
    pub fn distinct(&self) -> Self {
        self.map(|item| (item, ())).reduce_by_key(|(), ()| ()).keys()
    }
}

impl<K: Data, V: Data> Dataset<(K, V)> {
    /// The first of each pair.
    pub fn keys(&self) -> Dataset<K> {
        self.map(|(key, _)| key)
    }

    /// The second of each pair.
    pub fn values(&self) -> Dataset<V> {
        self.map(|(_, value)| value)
    }

    /// Turns each value into another. Keys stay in their partitions, which can save a later shuffle.
    pub fn map_values<W: Data>(
        &self,
        f: impl Fn(V) -> W + Copy + Send + 'static,
    ) -> Dataset<(K, W)> {
        self.map_values_with((), move |(), value| f(value))
    }

    /// [`map_values`](Self::map_values), with a value for the closure.
    pub fn map_values_with<S: Data, W: Data>(
        &self,
        value: S,
        f: impl Fn(&S, V) -> W + Copy + Send + 'static,
    ) -> Dataset<(K, W)> {
        self.map_with(value, move |state, (key, value)| (key, f(state, value)))
            .hashed(self.is_hashed)
    }
}

impl<K: Key, V: Data> Dataset<(K, V)> {
    /// Combines each key's values with an associative closure, also before they are shuffled.
    pub fn reduce_by_key(&self, f: impl Fn(V, V) -> V + Copy + Send + 'static) -> Self {
        let partial = self.then("reduce_by_key", (), move |call, (), items| {
            combine_some(items, &call.scope, merging(f))
        });
        partial.hashed(self.is_hashed).merged(f)
    }

    /// Adds each key's values to copies of `zero`, before they are shuffled, and merges the results.
    pub fn aggregate_by_key<A: Data + Clone>(
        &self,
        zero: A,
        add: impl Fn(A, V) -> A + Copy + Send + 'static,
        merge: impl Fn(A, A) -> A + Copy + Send + 'static,
    ) -> Dataset<(K, A)> {
        let partial = self.then("aggregate_by_key", zero, move |call, zero, items| {
            let add = move |sum: Option<A>, value| add(sum.unwrap_or_else(|| zero.clone()), value);
            combine_some(items, &call.scope, add)
        });
        partial.hashed(self.is_hashed).merged(merge)
    }

    /// Each key with all its values, which must fit in memory.
    pub fn group_by_key(&self) -> Dataset<(K, Vec<V>)> {
        let groups = self.shuffled(self.width()).then("group_by_key", (), |call, (), items| {
            combine(
                items,
                &call.scope,
                |all, value| pushed(all.unwrap_or_default(), value),
                appended,
            )
        });
        groups.hashed(true).unordered().bounded()
    }

    /// Each key of either dataset, with its values in this one and in the other.
    #[expect(clippy::type_complexity, reason = "a name would hide the pair")]
    pub fn cogroup<W: Data>(&self, other: &Dataset<(K, W)>) -> Dataset<(K, (Vec<V>, Vec<W>))> {
        let widths = [(self.is_hashed, self.width()), (other.is_hashed, other.width())];
        let (_, width) = widths[0].max(widths[1]);
        let step = |call: &mut Call, ()| -> Items<(K, (Vec<V>, Vec<W>))> {
            let own = call.input::<(K, V)>().map(|(key, value)| (key, Ok(value)));
            let others = call.input::<(K, W)>().map(|(key, value)| (key, Err(value)));
            let add =
                |both: Option<(Vec<V>, Vec<W>)>, value| match (both.unwrap_or_default(), value) {
                    ((own, others), Ok(value)) => (pushed(own, value), others),
                    ((own, others), Err(value)) => (own, pushed(others, value)),
                };
            let merge = |(a, b), (more_a, more_b)| (appended(a, more_a), appended(b, more_b));
            combine(Box::new(own.chain(others)), &call.scope, add, merge)
        };
        let (own, other) = (self.shuffled(width), other.shuffled(width));
        own.step(("cogroup", Wiring::Same), &[other.flow()], (), step)
            .hashed(true)
            .unordered()
            .bounded()
    }

    /// The values of one key. After a step by key, only one partition is computed.
    pub fn lookup(&self, key: K) -> Result<Vec<V>> {
        let own = bucket_of(&key, self.width(), 0);
        let found = self.filter_with(key, |wanted, (key, _)| key == wanted).values();
        if self.is_hashed { found.collect_some(own..own + 1) } else { found.collect() }
    }

    fn shuffled(&self, partitions: usize) -> Self {
        if self.is_hashed && self.width() == partitions {
            return self.clone();
        }
        let dealt = self.then("", partitions, |_, partitions, items| {
            blocks::scatter(items, partitions, move |(key, _)| bucket_of(key, partitions, 0))
        });
        dealt.items(Read::Bucket(partitions)).hashed(true)
    }

    fn merged(&self, merge: impl Fn(V, V) -> V + Copy + Send + 'static) -> Self {
        let whole = self.shuffled(self.width()).then("merge", (), move |call, (), items| {
            combine(items, &call.scope, merging(merge), merge)
        });
        whole.hashed(true).unordered().bounded()
    }
}

fn pushed<T>(mut all: Vec<T>, value: T) -> Vec<T> {
    // Many keys have one value, for which `push` would make room for four.
    all.reserve_exact(usize::from(all.is_empty()));
    all.push(value);
    all
}

fn appended<T>(mut all: Vec<T>, mut more: Vec<T>) -> Vec<T> {
    all.append(&mut more);
    all
}

/// The values, or one `None` if there are none.
fn padded<T>(values: Vec<T>) -> Vec<Option<T>> {
    if values.is_empty() { vec![None] } else { values.into_iter().map(Some).collect() }
}

/// Each pair of values with their key. The last pair takes them without cloning.
fn pairs<K: Clone, V: Clone, W: Clone>(
    key: K,
    mut own: Vec<V>,
    mut others: Vec<W>,
) -> impl Iterator<Item = (K, (V, W))> {
    let (width, mut key) = (others.len(), Some(key));
    let count = own.len() * width;
    (0..count).filter_map(move |at| match at + 1 == count {
        true => Some((key.take()?, (own.pop()?, others.pop()?))),
        false => Some((key.clone()?, (own[at / width].clone(), others[at % width].clone()))),
    })
}

impl<K: Key + Clone, V: Data + Clone> Dataset<(K, V)> {
    /// Each pair of a value of this dataset and one of the other that have the same key.
    pub fn join<W: Data + Clone>(&self, other: &Dataset<(K, W)>) -> Dataset<(K, (V, W))> {
        self.cogroup(other).flat_map(|(key, (own, others))| pairs(key, own, others)).hashed(true)
    }

    /// [`join`](Self::join), and this dataset's values that have no match.
    pub fn left_join<W: Data + Clone>(
        &self,
        other: &Dataset<(K, W)>,
    ) -> Dataset<(K, (V, Option<W>))> {
        let groups = self.cogroup(other);
        groups.flat_map(|(key, (own, others))| pairs(key, own, padded(others))).hashed(true)
    }

    /// [`join`](Self::join), and the other's values that have no match.
    pub fn right_join<W: Data + Clone>(
        &self,
        other: &Dataset<(K, W)>,
    ) -> Dataset<(K, (Option<V>, W))> {
        let groups = self.cogroup(other);
        groups.flat_map(|(key, (own, others))| pairs(key, padded(own), others)).hashed(true)
    }

    /// [`join`](Self::join), and the values of either that have no match.
    #[expect(clippy::type_complexity, reason = "a name would hide the pair")]
    pub fn full_join<W: Data + Clone>(
        &self,
        other: &Dataset<(K, W)>,
    ) -> Dataset<(K, (Option<V>, Option<W>))> {
        let groups = self.cogroup(other);
        groups.flat_map(|(key, (own, others))| pairs(key, padded(own), padded(others))).hashed(true)
    }
}
