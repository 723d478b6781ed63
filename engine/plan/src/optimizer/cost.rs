//! What operators cost, in about nanoseconds of a large GPU.
//!
//! One plan serves the GPU and the CPU, since placement comes later. So probing is priced
//! above what a GPU pays for it: on the CPU it is not much cheaper than building.

const BUILD_ROW: f64 = 0.1;
const BUILD_VALUE: f64 = 0.1;
const PROBE_ROW: f64 = 0.02;
const MATCH: f64 = 0.04;
const COMPARE_PAIR: f64 = 0.01;
const AGGREGATE_ROW: f64 = 0.05;
const GROUP: f64 = 0.2;
/// A join without keys is ruinous when an estimate is too low, so plans have as few as they can.
const NO_KEYS: f64 = 1e10;

/// One input of a join.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub rows: f64,
    pub width: f64,
}

pub fn hash_join(build: Size, probe_rows: f64, matches: f64) -> f64 {
    build.rows * (BUILD_ROW + BUILD_VALUE * build.width) + probe_rows * PROBE_ROW + matches * MATCH
}

pub fn loop_join(build: Size, probe_rows: f64, matches: f64) -> f64 {
    NO_KEYS + hash_join(build, probe_rows, matches) + build.rows * probe_rows * COMPARE_PAIR
}

pub fn aggregate(rows: f64, groups: f64) -> f64 {
    rows * AGGREGATE_ROW + groups * GROUP
}
