//! Snapshots of generated text. Values that need no buffer need no device either.

use super::{Kernel, Step, Tile, count_rows, each_row};
use crate::Error;
use crate::codegen::value::Value;
use crate::ir::Comparison;

/// `row % modulus < bound`, then `100 / row > 0`.
fn two_filters(modulus: i128, bound: i128) -> Kernel {
    let rest = Value::row().remainder(&Value::argument(modulus));
    let quotient = Value::constant(100).divide(&Value::row());
    let steps = [
        Step::Filter(rest.compare(Comparison::Less, &Value::argument(bound))),
        Step::Filter(quotient.compare(Comparison::Greater, &Value::constant(0))),
    ];
    count_rows(&steps, Tile::Full).unwrap()
}

#[test]
fn a_step_that_can_fail_runs_only_for_the_rows_that_reach_it() {
    assert_eq!(two_filters(7, 3).text, include_str!("two_filters.cl"));
}

#[test]
fn literals_are_arguments() {
    let (first, second) = (two_filters(7, 3), two_filters(1000, 999));
    assert_eq!(first.text, second.text);
    assert_eq!(format!("{:?}", second.arguments), "[I32(1000), I32(999)]");
}

#[test]
fn scalars_beyond_the_room_for_arguments_go_in_a_buffer() {
    let differs = |n| Value::row().compare(Comparison::NotEqual, &Value::argument(n));
    let kernel = each_row(&Vec::from_iter((0..50).map(differs).map(Step::Filter))).unwrap();
    assert_eq!((kernel.arguments.len(), kernel.spilled), (48, vec![48, 49]));
}

#[test]
fn nesting_that_no_compiler_takes_is_refused() {
    let can_fail = || Value::constant(1).divide(&Value::row());
    let steps = Vec::from_iter((0..300).map(|_| Step::Filter(can_fail())));
    assert!(matches!(each_row(&steps), Err(Error::Unsupported(_))));
}
