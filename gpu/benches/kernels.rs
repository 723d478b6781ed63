//! Times the three steps of a few plans, with no SQL and no files.
//!
//! `cargo bench -p pelton-gpu -- [ROWS] [NAME]`

#[path = "../tests/plans/tables.rs"]
mod tables;

use std::sync::Arc;
use std::time::{Duration, Instant};

use pelton_gpu::ir::Expr::Column;
use pelton_gpu::ir::{Comparison, Expr, Join, JoinKind, Literal, Plan, Reducer, SortKey};
use pelton_gpu::runtime::choose;
use pelton_gpu::{Device, Profile, Result, compile, generate};

use self::tables::{Table, run};

const PASSES: usize = 5;
const ROWS_PER_KEY: i64 = 16;

/// The facts have a key of the dimension, that key spread out, one of 8 categories, and an amount.
fn plans(facts: &Table, dimension: &Table) -> Vec<(&'static str, Arc<Plan>)> {
    let (facts, dimension) = (facts.plan(0), dimension.plan(1));
    let sum = |rows: &Arc<Plan>, keys: &[usize], column| {
        let keys = keys.iter().copied().map(Column).collect();
        rows.clone().aggregate(keys, vec![(Reducer::Sum, Column(column))])
    };
    let joined = |key| {
        let kind = JoinKind::Pairs { keep_build: false, keep_probe: false };
        let (build, probe, keys) = (dimension.clone(), facts.clone(), vec![(key, key)]);
        Plan::join(Join { build, probe, keys, nulls_match: false, residual: None, kind })
    };
    let is_small = Column(3).compare(Comparison::Less, Expr::Literal(Literal::Int(1000)));
    let by_key = vec![SortKey { column: 1, descending: true, nulls_first: false }];
    vec![
        ("filter", sum(&facts.clone().filter(is_small), &[], 0)),
        ("few-groups", sum(&facts, &[2], 3)),
        ("many-groups", sum(&sum(&facts, &[0], 3), &[], 1)),
        ("hashed-groups", sum(&sum(&facts, &[1], 3), &[], 1)),
        ("join", sum(&joined(0), &[2], 6)),
        ("hash-join", sum(&joined(1), &[2], 6)),
        ("top-k", facts.clone().sort(by_key.clone(), Some(100))),
        ("sort", facts.clone().sort(by_key, None).limit(0..100)),
    ]
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let started = Instant::now();
    work().map(|outcome| (outcome, started.elapsed()))
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with('-')));
    let rows: i64 = arguments.iter().find_map(|word| word.parse().ok()).unwrap_or(4_000_000);
    let only = arguments.iter().find(|word| word.parse::<i64>().is_err());
    let keys = (rows / ROWS_PER_KEY).max(1);
    let scatter = |at: i64| (at as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) as i64 >> 8 & i64::MAX;
    let key = |at| scatter(at) % keys;
    let facts = Table::new(
        rows as usize,
        &[&|at| Some(key(at)), &|at| Some(scatter(key(at))), &|at| Some(at % 8), &|at| {
            Some(at % 10_007)
        }],
    );
    let dimension =
        Table::new(keys as usize, &[&Some, &|at| Some(scatter(at)), &|at| Some(at % 25)]);
    let device = Device::open(&choose(None, true)?, None)?;
    let (shapes, profile) = ([facts.unallocated(), dimension.unallocated()], Profile::of(&device));

    println!(
        "{rows} rows on {}. Times are in ms; a run is the best of {PASSES}.",
        device.info().name
    );
    println!("plan           programs  generate   compile  unforeseen       run   kernels");
    for (name, plan) in plans(&facts, &dimension) {
        if only.is_some_and(|only| only != name) {
            continue;
        }
        let (programs, generating) = timed(|| generate(&plan, &shapes, &[], &profile))?;
        let ((), compiling) = timed(|| compile(&programs, &device))?;
        let (mut best, mut unforeseen) = ((Duration::MAX, Duration::ZERO), Duration::ZERO);
        for _ in 0..PASSES {
            let ((_, counters), time) = timed(|| run(&device, &plan, &[&facts, &dimension]))?;
            unforeseen += Duration::from_nanos(counters.compile_nanos.into_inner());
            best = best.min((time, Duration::from_nanos(counters.kernel_nanos.into_inner())));
        }
        let [generating, compiling, unforeseen, running, kernels] =
            [generating, compiling, unforeseen, best.0, best.1]
                .map(|time| time.as_secs_f64() * 1e3);
        let count = programs.len();
        println!(
            "{name:14} {count:8} {generating:9.2} {compiling:9.1} {unforeseen:11.1} {running:9.2} {kernels:9.2}"
        );
    }
    Ok(())
}
