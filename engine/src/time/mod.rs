//! What dates, times and intervals mean.
//!
//! A timestamp with a zone is an instant, and the zone in its type is the one whose clock shows it.
//! That is the session's, unless `AT TIME ZONE` has named another. One without is a clock's reading.

mod arithmetic;
mod bins;
mod calls;
mod elapsed;
mod epoch;
pub(crate) mod formats;
mod frames;
mod moment;
mod parse;
mod parts;
mod series;
mod session_zone;
mod shift;
mod ticks;
mod types;
mod unify;
mod zone;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::Expr;

use crate::intrinsic::Intrinsic;

pub(crate) use arithmetic::{negate, plan_operator};
pub(crate) use calls::{RETYPED, at_time_zone, retype_call, retype_cast};
pub(crate) use elapsed::{
    JUSTIFY_HOURS, intervals_of, is_justified, justify_hours, sort_by_length,
};
pub(crate) use parse::parse_all;
pub(crate) use series::install;
pub(crate) use session_zone::{in_session_zone, write_in_session_zone};
pub(crate) use shift::shifter;
pub(crate) use ticks::{has_changing_offset, move_ticks, moves_ticks, readings, ticks_that_give};
pub(crate) use types::{UTC, instant, named_type, zone};
pub(crate) use unify::{common_type, unify_compared, unify_rows, unify_values};

pub(crate) static INTRINSICS: &[&Intrinsic] = &[
    &bins::BIN,
    &bins::TRUNCATE,
    &elapsed::DIVIDE,
    &elapsed::JUSTIFY,
    &elapsed::JUSTIFY_HOURS,
    &elapsed::MULTIPLY,
    &elapsed::NANOSECONDS,
    &elapsed::OF_RANK,
    &elapsed::RANK,
    &elapsed::SECONDS_IN,
    &epoch::FROM_COUNT,
    &parse::WITH_PATTERNS,
    &series::AS_LIST,
    &shift::FROM_UTC,
    &shift::SHIFT,
    &shift::TO_UTC,
];

/// Corrects the value of one node of an expression whose types have been coerced.
pub(crate) fn correct(
    expr: Expr,
    schema: &DFSchema,
    options: &ConfigOptions,
) -> Result<Transformed<Expr>> {
    calls::correct(expr, schema, options)?
        .transform_data(|expr| arithmetic::correct(expr, schema))?
        .transform_data(|expr| frames::on_the_clock(expr, schema))?
        .transform_data(|expr| elapsed::compare_by_length(expr, schema))
}
