//! Random queries on random tables give the same answers under `strict`, and on a cluster, as under
//! `off`.
//!
//! | Variable | Sets |
//! | --- | --- |
//! | `PELTON_TEST_SEED` | The first case's number (default 0) |
//! | `PELTON_TEST_CASES` | How many cases each test runs (default: a few, as each compiles kernels) |
//! | `PELTON_TEST_ROWS` | The most rows in a table (default 4000) |
//! | `PELTON_TEST_INTERPRET` | With 1, every run interprets its kernels, so many more cases fit a minute |

mod analytics;
mod answers;
mod case;
mod dice;
mod expressions;
mod queries;
mod tables;
mod texts;

use std::panic::{AssertUnwindSafe, catch_unwind};

use pelton::{ErrorKind, GpuMode, Session};

use self::case::{Case, Family, Subject, Verdict, same};
use crate::support::on_cluster;

#[test]
fn expressions() {
    agree("expressions", 8, |generator| generator.projection());
}

#[test]
fn aggregates() {
    agree("aggregates", 12, |generator| generator.aggregate());
}

#[test]
fn joins() {
    agree("joins", 16, |generator| generator.join());
}

#[test]
fn common_tables() {
    agree("common_tables", 3, |generator| generator.common_table());
}

#[test]
fn subqueries() {
    agree("subqueries", 7, |generator| generator.subquery());
}

#[test]
fn distinct_and_unions() {
    agree("distinct_and_unions", 6, |generator| generator.set());
}

#[test]
fn sorts() {
    agree("sorts", 5, |generator| generator.sort());
}

#[test]
fn windows() {
    agree("windows", 6, |generator| generator.window());
}

#[test]
fn top_rows() {
    agree("top_rows", 3, |generator| generator.top_rows());
}

#[test]
fn grouping_sets() {
    agree("grouping_sets", 4, |generator| generator.grouping_sets());
}

#[test]
fn statistics() {
    agree("statistics", 4, |generator| generator.statistics());
}

#[test]
fn made_text() {
    agree("made_text", 7, |generator| generator.made_text());
}

#[test]
fn time_zones() {
    agree("time_zones", 3, |generator| generator.zoned_time());
}

#[test]
fn arithmetic_errors() {
    for_each_case("arithmetic_errors", 12, |case| {
        match case.draw(|generator| generator.failure()) {
            (query, Ok(expected)) => case.expect(&query, &expected),
            (query, Err(expected)) => match case.on_gpu(&query.sql) {
                Err(found) if found.kind() == ErrorKind::Execution => Ok(()),
                Err(found) => {
                    Err(format!("the CPU fails with: {expected}\nand the GPU with: {found}"))
                }
                Ok(_) => Err(format!("only the CPU fails: {expected}")),
            },
        }
    });
}

#[test]
fn little_memory() {
    for_each_case("little_memory", 6, |case| {
        let kibibytes = case.dice.pick(&[512, 1024, 2048]);
        case.set("gpu.memory", format!("{kibibytes}K"));
        let (query, expected) = case.draw_answered(|generator| generator.heavy());
        case.expect(&query, &expected)
    });
}

#[test]
fn allocation_failures() {
    survives("allocation_failures", "gpu.inject_allocation_failures");
}

#[test]
fn device_errors() {
    survives("device_errors", "gpu.inject_device_errors");
}

#[test]
fn cluster() {
    let subject: Subject = |dice| {
        on_cluster(dice.pick(&[GpuMode::Off, GpuMode::Off, GpuMode::Force]))
            .set("cluster.tasks", dice.pick(&["2", "3"]))
            .set("cluster.task_threads", dice.pick(&["1", "2", "3"]))
            .set("cluster.single_task_bytes", dice.pick(&["1", "1", "10K"]))
            .set("datafusion.execution.batch_size", dice.pick(&["50", "8192"]))
            .set(
                "datafusion.optimizer.hash_join_single_partition_threshold_rows",
                dice.pick(&["0", "100000"]),
            )
            .set("datafusion.optimizer.prefer_hash_join", dice.pick(&["true", "true", "false"]))
            .set("planner.reorder_joins", dice.pick(&["true", "true", "false"]))
            .set("cluster.repeated_bytes", dice.pick(&["1", "1G"]))
    };
    let families: [Family; 6] = [
        |generator| generator.projection(),
        |generator| generator.aggregate(),
        |generator| generator.join(),
        |generator| generator.subquery(),
        |generator| generator.set(),
        |generator| generator.sort(),
    ];
    compare_cases("cluster", 16, subject, |case| {
        families.into_iter().try_for_each(|family| {
            let (query, expected) = case.draw_answered(family);
            case.expect(&query, &expected)
        })
    });
}

/// The second run finds the columns in the device's cache, and interprets its kernels.
fn agree(test: &str, cases: usize, family: Family) {
    for_each_case(test, cases, |case| {
        let (query, expected) = case.draw_answered(family);
        case.expect(&query, &expected)?;
        case.set("gpu.interpret", true);
        case.expect(&query, &expected)
    });
}

/// A fault may fail a query under `strict`, but never changes an answer or harms a later query.
fn survives(test: &str, setting: &str) {
    let mut faults_seen = 0;
    let cases = for_each_case(test, 3, |case| {
        let (query, expected) = case.draw_answered(|generator| generator.heavy());
        for rate in [0.03, 0.2, 1.0] {
            case.set(setting, rate);
            match case.on_gpu(&query.sql) {
                Ok(found) => same(&query, &expected, &found)?,
                Err(error) if error.kind() == ErrorKind::Device => faults_seen += 1,
                Err(error) => return Err(format!("a fault is reported as another error: {error}")),
            }
            case.set("gpu.mode", "force");
            case.expect(&query, &expected)?;
            case.set("gpu.mode", "strict");
        }
        case.set(setting, 0);
        case.expect(&query, &expected)
    });
    // A case or two may be empty, and never touch the device.
    assert!(faults_seen > 0 || cases < 3, "{setting} made no query fail");
}

fn for_each_case(test: &str, cases: usize, check: impl FnMut(&mut Case) -> Verdict) -> usize {
    let strict: Subject = |dice| {
        let interprets = variable("PELTON_TEST_INTERPRET", 0) != 0;
        let builder = Session::builder().master(dice.pick(&["local[1]", "local[3]"]));
        builder.gpu(GpuMode::Strict).set("gpu.interpret", &interprets.to_string())
    };
    compare_cases(test, cases, strict, check)
}

/// Runs every case, even after one has failed, and gives their number.
fn compare_cases(
    test: &str,
    cases: usize,
    subject: Subject,
    mut check: impl FnMut(&mut Case) -> Verdict,
) -> usize {
    if !crate::support::device_available() {
        return 0;
    }
    let (first, cases) = (variable("PELTON_TEST_SEED", 0), variable("PELTON_TEST_CASES", cases));
    let rows = variable("PELTON_TEST_ROWS", 4000);
    let salt = test.bytes().fold(0_u64, |salt, byte| salt.rotate_left(7) ^ u64::from(byte));
    let mut failed = Vec::new();
    for number in first..first + cases {
        let mut case = Case::new(salt ^ number as u64, number, rows, subject);
        let verdict = catch_unwind(AssertUnwindSafe(|| check(&mut case)));
        if let Err(fault) = verdict.unwrap_or_else(|_| Err("see the panic above".into())) {
            let variables =
                format!("PELTON_TEST_SEED={number} PELTON_TEST_CASES=1 PELTON_TEST_ROWS={rows}");
            eprintln!(
                "\nFAILED: {variables} differential::{test}\n{fault}\n{}",
                case.into_report()
            );
            failed.push(number);
        }
    }
    assert!(failed.is_empty(), "of {cases} cases, these failed: {failed:?}");
    cases
}

fn variable(name: &str, default: usize) -> usize {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name} must be a number"));
    std::env::var(name).map_or(default, parse)
}
