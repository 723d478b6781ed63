//! Each operator against a plain computation of its rows.

use std::collections::BTreeMap;

use pelton_gpu::Error;
use pelton_gpu::ir::Expr::Column;
use pelton_gpu::ir::{Existence, JoinKind, Reducer, SortKey};

use crate::tables::{Row, Table, run};
use crate::{below, device, join, number};

fn sorted(rows: impl IntoIterator<Item = Row>) -> Vec<Row> {
    let mut rows = Vec::from_iter(rows);
    rows.sort();
    rows
}

fn row<const N: usize>(values: [Option<i64>; N]) -> Row {
    values.map(|value| value.map(i128::from)).into()
}

#[test]
fn a_filter_keeps_the_order_and_guards_what_follows_it() {
    let Some(device) = device(None) else { return };
    let table = Table::new(20_000, &[&|at| Some(at % 7 - 6), &|at| Some(at)]);
    let quotients = vec![Column(1) / Column(0)];
    let guarded = table.plan(0).filter(below(0, 0)).project(quotients.clone());
    let expected = (0..20_000).filter(|at| at % 7 != 6).map(|at| row([Some(at / (at % 7 - 6))]));
    assert_eq!(run(&device, &guarded, &[&table]).unwrap().0, Vec::from_iter(expected));
    let unguarded = run(&device, &table.plan(0).project(quotients), &[&table]);
    assert!(matches!(unguarded, Err(Error::Arithmetic("division by zero"))));
}

#[test]
fn groups_have_exact_sums_in_each_kind_of_table() {
    let Some(device) = device(None) else { return };
    // In local memory, in global memory, and hashed.
    for (groups, spacing) in [(5, 1), (9000, 1), (300, 1 << 40)] {
        let key = |at: i64| (at % 11 != 0).then_some(at % groups * spacing);
        let value = |at: i64| (at % 3 != 0).then_some(i64::MAX - at);
        let table = Table::new(20_000, &[&key, &value]);
        let measures = [Reducer::Count, Reducer::Sum, Reducer::Min].map(|how| (how, Column(1)));
        let plan = table.plan(0).aggregate(vec![Column(0)], measures.into());
        let mut expected = BTreeMap::<_, Vec<i128>>::new();
        for at in 0..20_000 {
            expected.entry(key(at)).or_default().extend(value(at).map(i128::from));
        }
        let expected = expected.into_iter().map(|(key, values)| {
            let (sum, least) = (values.iter().copied().reduce(|a, b| a + b), values.iter().min());
            vec![key.map(i128::from), Some(values.len() as i128), sum, least.copied()]
        });
        assert_eq!(sorted(run(&device, &plan, &[&table]).unwrap().0), sorted(expected));
    }
}

#[test]
fn joins_pair_pad_and_drop_rows_by_their_kind() {
    let Some(device) = device(None) else { return };
    // With a slot for each key, and hashed.
    for spacing in [1, 1 << 40] {
        let build_key = |at: i64| (at != 5).then_some(at % 40 * 2 * spacing);
        let probe_key = |at: i64| (at != 7).then_some(at % 50 * spacing);
        let (build, probe) = (Table::new(60, &[&build_key]), Table::new(200, &[&probe_key]));
        let (builds, probes) = ((0..60).map(build_key), (0..200).map(probe_key));
        let pairs = probes.clone().flatten().flat_map(|key| {
            builds.clone().filter(move |own| *own == Some(key)).map(|key| row([key, key]))
        });
        let lone_builds =
            builds.clone().filter(|key| !probes.clone().flatten().any(|own| Some(own) == *key));
        let lone_probes =
            probes.clone().filter(|key| !builds.clone().flatten().any(|own| Some(own) == *key));
        let rows = |kind| {
            let plan = join(build.plan(0), probe.plan(1), kind);
            sorted(run(&device, &plan, &[&build, &probe]).unwrap().0)
        };
        let padded = (lone_builds.clone().map(|key| row([key, None])))
            .chain(lone_probes.clone().map(|key| row([None, key])));
        let full = JoinKind::Pairs { keep_build: true, keep_probe: true };
        assert_eq!(rows(full), sorted(pairs.chain(padded)));
        assert_eq!(
            rows(JoinKind::Build(Existence::Anti)),
            sorted(lone_builds.map(|key| row([key])))
        );
        assert_eq!(
            rows(JoinKind::Probe(Existence::Anti)),
            sorted(lone_probes.map(|key| row([key])))
        );
    }
}

#[test]
fn a_sort_is_stable_and_a_limit_takes_its_positions() {
    let Some(device) = device(None) else { return };
    let key = |at: i64| (at % 97 != 0).then_some(at * 31 % 101);
    let table = Table::new(3000, &[&key, &Some]);
    let keys = vec![SortKey { column: 0, descending: false, nulls_first: true }];
    let plan = table.plan(0).sort(keys, Some(500)).limit(20..500);
    let expected = sorted((0..3000).map(|at| row([key(at), Some(at)])));
    assert_eq!(run(&device, &plan, &[&table]).unwrap().0, expected[20..500]);
}

#[test]
fn groups_that_do_not_fit_are_made_in_parts() {
    let Some(device) = device(Some(3 << 20)) else { return };
    let table = Table::new(100_000, &[&|at| Some(at << 32)]);
    let counts = table.plan(0).aggregate(vec![Column(0)], vec![(Reducer::Count, number(1))]);
    let plan =
        counts.aggregate(Vec::new(), vec![(Reducer::Count, Column(0)), (Reducer::Max, Column(1))]);
    let (rows, counters) = run(&device, &plan, &[&table]).unwrap();
    assert_eq!(rows, [row([Some(100_000), Some(1)])]);
    assert!(counters.rows_scanned.into_inner() > 100_000, "it all fitted");
}
