//! Generating, compiling and running, each without the next.

use std::sync::Arc;

use pelton_gpu::ir::Expr::{Column, Constant};
use pelton_gpu::ir::{JoinKind, Plan, Reducer, SortKey, Type};
use pelton_gpu::runtime::Limits;
use pelton_gpu::{Batch, Encoding, Interpret, Profile, Range, compile, generate};

use crate::tables::{Table, run, run_with};
use crate::{below, device, join, number};

/// The sums by category of the facts whose key is among some of a dimension's.
fn report(bound: i128) -> Arc<Plan> {
    let [dimension, facts] = [0, 1].map(|source| Plan::scan(source, vec![Type::Int; 2]));
    let kind = JoinKind::Pairs { keep_build: false, keep_probe: false };
    join(dimension.filter(below(1, bound)), facts, kind)
        .aggregate(vec![Column(1)], vec![(Reducer::Sum, Column(3) * number(3))])
        .sort(vec![SortKey { column: 0, descending: false, nulls_first: false }], None)
}

#[test]
fn programs_are_written_with_no_device_and_no_rows() {
    let profile = Profile {
        limits: Limits { max_buffer: 16 << 30, max_parameter_bytes: 4096, compute_units: 128 },
        budget: 64 << 30,
        steps_per_launch: 1 << 33,
        many_rows: 1 << 18,
        has_doubles: true,
        adds_doubles_atomically: true,
        checks_races: false,
    };
    let shape = |rows, bounds: [i128; 2]| {
        let column =
            |most| pelton_gpu::Column::unallocated(Encoding::Int(Range::new(0, most)), false, rows);
        Batch { rows, columns: bounds.map(column).into() }
    };
    let tables = [shape(1_000_000, [999_999, 99]), shape(1_000_000_000, [999_999, 10_000])];
    let programs = generate(&report(20), &tables, &[], &profile).unwrap();
    for kernel in ["count_rows", "each_row", "accumulate", "merge_runs"] {
        let declaration = format!("KERNEL {kernel}(");
        assert!(programs.iter().any(|source| source.contains(&declaration)), "no {kernel}");
    }
    assert_eq!(programs, generate(&report(70), &tables, &[], &profile).unwrap());
}

#[test]
fn a_plan_whose_programs_were_compiled_ahead_compiles_none() {
    let Some(device) = device(None) else { return };
    let dimension = Table::new(4000, &[&Some, &|at| Some(at % 100)]);
    let facts = Table::new(50_000, &[&|at| Some(at % 4000), &|_| Some(2)]);
    let (plan, shapes) = (report(25), [dimension.unallocated(), facts.unallocated()]);
    compile(&generate(&plan, &shapes, &[], &Profile::of(&device)).unwrap(), &device).unwrap();
    let (rows, counters) = run(&device, &plan, &[&dimension, &facts]).unwrap();
    assert_eq!(rows, Vec::from_iter((0..25).map(|category| vec![Some(category), Some(3000)])));
    assert_eq!(counters.compile_nanos.into_inner(), 0);
}

#[test]
fn a_new_kernel_is_interpreted_until_that_has_cost_as_much_as_compiling() {
    let Some(device) = device(None) else { return };
    let table = Table::new(1000, &[&Some, &|at| Some(at % 7)]);
    let run = |interpret, sum| {
        let plan =
            Plan::scan(0, vec![Type::Int; 2]).aggregate(Vec::new(), vec![(Reducer::Sum, sum)]);
        let (rows, counters) = run_with(interpret, &device, &plan, &[&table]).unwrap();
        (rows[0][0], counters.interpreted.into_inner() > 0)
    };
    assert_eq!(run(Interpret::Always, Column(0)), (Some(499_500), true));
    // No other test has this kernel, and no earlier run has left it on disk.
    let unique = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as i128 >> 8;
    let shifted = || Column(0) + Constant(unique) - Constant(unique) + Constant(1);
    let uses = Vec::from_iter((0..34).map(|_| run(Interpret::UntilCompiled, shifted())));
    assert_eq!(uses[..32], [(Some(500_500), true); 32]);
    assert_eq!(uses[32..], [(Some(500_500), false); 2]);
}
