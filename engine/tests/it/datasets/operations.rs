//! Every operation on seeded items, against plain iterators.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use pelton::arrow::array::RecordBatch;
use pelton::arrow::error::ArrowError;
use pelton::{Dataset, GpuMode, Session};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{cluster, contents, everywhere, faults, sorted};
use crate::support::session;

type Pair = (String, i64);

fn pairs(dice: &mut StdRng, most: usize) -> Vec<Pair> {
    let (count, keys) =
        (dice.random_range(most / 2..=most), dice.random_range(most / 4..=most) + 1);
    let pair = |_| {
        let key = if dice.random_ratio(1, 100) { 0 } else { dice.random_range(0..keys) };
        // Some are too long for a length of one byte.
        (
            "k".repeat(if key % 50 == 7 { 300 } else { 1 }) + &key.to_string(),
            dice.random_range(-99..99),
        )
    };
    (0..count).map(pair).collect()
}

fn groups(pairs: &[Pair]) -> BTreeMap<String, Vec<i64>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    pairs.iter().for_each(|(key, value)| groups.entry(key.clone()).or_default().push(*value));
    groups
}

fn check_items(data: &Dataset<Pair>, plain: &[Pair]) {
    let (values, all) = (|| plain.iter().map(|pair| pair.1), || plain.iter().cloned());
    assert_eq!(data.collect().unwrap(), plain);
    assert_eq!(data.count().unwrap(), plain.len() as u64);
    for count in [0, 3, plain.len() * 2 / 3, usize::MAX] {
        assert_eq!(data.take(count).unwrap(), Vec::from_iter(all().take(count)));
    }
    let steps =
        data.values().filter_with(3, |n, v| v % n != 0).flat_map(|v| [v, -v]).map(|v| v + 1);
    let expected = values().filter(|v| v % 3 != 0).flat_map(|v| [v + 1, 1 - v]);
    assert_eq!(steps.collect().unwrap(), Vec::from_iter(expected));
    let keyed = data.values().key_by(|v| v % 2).map_values(|v| v.to_string());
    assert_eq!(keyed.collect().unwrap(), Vec::from_iter(values().map(|v| (v % 2, v.to_string()))));
    let swapped =
        data.map_batches(|batch: RecordBatch| -> Result<_, ArrowError> { batch.project(&[1, 0]) });
    let swapped: Vec<(i64, String)> = swapped.collect().unwrap();
    assert_eq!(swapped, Vec::from_iter(all().map(|(key, value)| (value, key))));
    assert_eq!(
        data.keys().reduce(|a, b| a + &b).unwrap(),
        all().map(|pair| pair.0).reduce(|a, b| a + &b)
    );
    let sum = data.fold(0, |sum, (_, value)| sum + value, |a, b| a + b);
    assert_eq!(sum.unwrap(), values().sum::<i64>());
}

fn check_partitions(data: &Dataset<Pair>, plain: &[Pair]) {
    let sizes =
        |data: &Dataset<Pair>| data.map_partitions(|items| [items.count()]).collect().unwrap();
    let (spread, joined) = (data.repartition(7), data.coalesce(2));
    let (sizes, width) = (sorted(sizes(&spread)), data.partitions().unwrap());
    assert!(sizes.len() == 7 && sizes[6] - sizes[0] <= width, "{sizes:?}");
    assert_eq!(contents(spread), sorted(plain.to_vec()));
    assert_eq!((joined.partitions().unwrap(), joined.collect().unwrap()), (2, plain.to_vec()));
    assert_eq!(data.union(&joined.cache()).collect().unwrap(), [plain, plain].concat());
    assert_eq!(
        data.zip_with_index().collect().unwrap(),
        Vec::from_iter(plain.iter().cloned().zip(0..))
    );
    let lines = plain.iter().map(|(key, value)| format!("{key}\t{value}").to_uppercase());
    assert_eq!(data.pipe(&["tr", "k", "K"]).collect().unwrap(), Vec::from_iter(lines));

    let sample = |seed| data.zip_with_index().sample(0.25, seed).collect().unwrap();
    let (some, expected) = (sample(1), plain.len() as f64 / 4.0);
    assert!((some.len() as f64 - expected).abs() <= 5.0 * expected.sqrt());
    assert!(some.iter().all(|(pair, at)| plain[*at as usize] == *pair));
    assert!(some == sample(1) && (some.len() < 9 || some != sample(2)));
}

fn check_keys(data: &Dataset<Pair>, plain: &[Pair]) {
    let groups = groups(plain);
    let sums =
        Vec::from_iter(groups.iter().map(|(key, all)| (key.clone(), all.iter().sum::<i64>())));
    let reduced = data.reduce_by_key(|a, b| a + b);
    assert_eq!(contents(reduced.reduce_by_key(|_, _| unreachable!())), sums);
    let listed =
        data.aggregate_by_key(Vec::new(), |all, v| [all, vec![v]].concat(), |a, b| [a, b].concat());
    assert_eq!(contents(listed), sorted(groups.clone()));
    assert_eq!(contents(data.group_by_key()), sorted(groups.clone()));
    assert_eq!(contents(data.distinct()), sorted(BTreeSet::from_iter(plain.to_vec())));
    for key in ["k0", "k1", "absent"] {
        let own = groups.get(key).cloned().unwrap_or_default();
        assert_eq!(data.lookup(key.into()).unwrap(), own);
        assert_eq!(
            reduced.lookup(key.into()).unwrap(),
            Vec::from_iter(own.into_iter().reduce(|a, b| a + b))
        );
    }
    let mut in_order =
        Vec::from_iter(plain.iter().map(|(key, value)| (Reverse(*value), key.clone())));
    in_order.sort_by_key(|pair| pair.0);
    assert_eq!(
        data.map(|(key, value)| (Reverse(value), key)).sort_by_key().collect().unwrap(),
        in_order
    );
}

fn check_joins((a, plain_a): (&Dataset<Pair>, &[Pair]), (b, plain_b): (&Dataset<Pair>, &[Pair])) {
    let (in_a, in_b) = (groups(plain_a), groups(plain_b));
    let keys = BTreeSet::from_iter(in_a.keys().chain(in_b.keys()).cloned());
    let both = |key: String| {
        let [a, b] = [&in_a, &in_b].map(|side| side.get(&key).cloned().unwrap_or_default());
        (key, (a, b))
    };
    let (cogroups, mut full) = (Vec::from_iter(keys.into_iter().map(both)), Vec::new());
    for (key, (a, b)) in &cogroups {
        let padded = |side: &Vec<i64>| {
            Vec::from_iter((0..side.len().max(1)).map(|at| side.get(at).copied()))
        };
        for a in padded(a) {
            full.extend(padded(b).into_iter().map(|b| (key.clone(), (a, b))));
        }
    }
    let full = sorted(full);
    let all = || full.iter().cloned();
    assert_eq!(contents(a.cogroup(b)), cogroups);
    assert_eq!(contents(a.full_join(b)), full);
    assert_eq!(
        contents(a.left_join(b)),
        sorted(all().filter_map(|(k, (a, b))| Some((k, (a?, b)))))
    );
    assert_eq!(
        contents(a.right_join(b)),
        sorted(all().filter_map(|(k, (a, b))| Some((k, (a, b?)))))
    );
    assert_eq!(contents(a.join(b)), sorted(all().filter_map(|(k, (a, b))| Some((k, (a?, b?))))));
    // One side is where its keys belong already.
    let regrouped = a.cogroup(&b.coalesce(1).group_by_key()).map_values(|(a, b)| (a, b.concat()));
    assert_eq!(contents(regrouped), cogroups);
}

/// `prepare` has its turn before each group of operations.
fn check_all(seed: u64, most: usize, prepare: impl Fn(&[Pair]) -> (Session, Dataset<Pair>)) {
    let mut dice = StdRng::seed_from_u64(seed);
    let (plain, other) = (pairs(&mut dice, most), pairs(&mut dice, most));
    for check in [check_items, check_partitions, check_keys] {
        check(&prepare(&plain).1, &plain);
    }
    let (session, data) = prepare(&plain);
    check_joins((&data, &plain), (&session.parallelize(other.clone()), &other));
}

fn check_on(session: &Session, seed: u64, most: usize) {
    check_all(seed, most, |plain| (session.clone(), session.parallelize(plain.to_vec())));
}

#[test]
fn on_threads_and_on_a_cluster() {
    everywhere(|session| {
        for (seed, most) in [0, 1, 5, 300].into_iter().enumerate() {
            check_on(session, seed as u64, most);
        }
    });
}

#[test]
fn in_too_little_memory() {
    let session = session(GpuMode::Off);
    session.set("memory", "100K").unwrap();
    check_on(&session, 9, 12_000);

    let scratch = tempfile::tempdir().unwrap();
    session.set("scratch", scratch.path().to_str().unwrap()).unwrap();
    drop(scratch);
    let numbers = session.range(0..20_000).coalesce(1).map(|n| (n, n));
    super::assert_fails(numbers.sort_by_key().count(), "cannot use scratch files");
}

#[test]
fn with_a_worker_killed() {
    check_all(11, 300, |plain| {
        let session = cluster();
        let data = session.parallelize(plain.to_vec()).cache();
        faults::kill_a_worker_of(&data);
        (session, data)
    });
}

#[test]
fn a_round_of_a_loop_does_not_repeat_those_before() {
    everywhere(|session| {
        let calls = tempfile::NamedTempFile::new().unwrap();
        let mut counts = session.range(0..2).map(|n| (n, 0_u64));
        for round in 1..=100 {
            let next = counts.map_with(calls.path().to_owned(), |calls, (key, count)| {
                faults::note(calls, "x");
                (1 - key, count + 1)
            });
            counts = next.reduce_by_key(|a, b| a + b);
            assert_eq!(counts.values().collect().unwrap(), [round, round]);
        }
        assert_eq!(std::fs::read_to_string(calls).unwrap().lines().count(), 200);
    });
}

#[test]
fn a_long_lineage_needs_no_deep_stack() {
    let session = session(GpuMode::Off);
    let numbers = (0..30_000).fold(session.range(0..2), |numbers, _| numbers.map(|n| n + 1));
    assert_eq!(numbers.collect().unwrap(), [30_000, 30_001]);
}
