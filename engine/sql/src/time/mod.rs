//! What dates, times and intervals mean.
//!
//! A timestamp with a zone is an instant, and the zone in its type is the one whose clock shows it.
//! That is the session's, unless `AT TIME ZONE` has named another. One without is a clock's reading.

mod arithmetic;
mod bins;
mod calls;
mod elapsed;
mod epoch;
pub mod formats;
mod frames;
mod parts;
mod series;
mod session_zone;
mod shift;
mod unify;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::Expr;

use crate::calendar::parse;
use crate::intrinsic::Intrinsic;

pub use arithmetic::{negate, plan_operator};
pub use calls::{RETYPED, at_time_zone, retype_call, retype_cast};
pub use elapsed::{JUSTIFY_HOURS, is_justified, justify_hours, sort_by_length};
pub use series::install;
pub use session_zone::{in_session_zone, write_in_session_zone};
pub use shift::shifter;
pub use unify::{common_type, unify_compared, unify_rows, unify_values};

pub static INTRINSICS: &[&Intrinsic] = &[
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
pub fn correct(
    expr: Expr,
    schema: &DFSchema,
    options: &ConfigOptions,
) -> Result<Transformed<Expr>> {
    calls::correct(expr, schema, options)?
        .transform_data(|expr| arithmetic::correct(expr, schema))?
        .transform_data(|expr| frames::on_the_clock(expr, schema))?
        .transform_data(|expr| elapsed::compare_by_length(expr, schema))
}
