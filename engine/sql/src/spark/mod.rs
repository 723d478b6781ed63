//! Spark's SQL. Its ways to name files, its generators and the functions that only it has are always
//! there. Where it gives a name or a sign another meaning, the `dialect` setting chooses.
//!
//! All of it happens while a statement is planned, so a plan means the same in either dialect.

mod arithmetic;
mod bytes;
mod casts;
mod characters;
mod ciphers;
mod coercion;
mod csv;
mod dates;
mod functions;
mod intervals;
mod json;
mod json_path;
mod lambdas;
mod lists;
mod number_formats;
mod operators;
mod options;
mod patterns;
mod plain;
mod planned;
mod plans;
mod regexes;
mod reshaping;
mod rewrites;
mod rounding;
mod sequence;
mod settings;
mod short_circuit;
mod sources;
mod statistics;
mod strings;
mod syntax;
mod text;
mod timestamps;
mod typed;
mod types;
mod zone;

use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use pelton_base::{Error, Result};

use crate::intrinsic::Intrinsic;

pub use self::coercion::{Coercions, compare, narrow, unify, unify_sides, with_its_type};
pub use self::functions::{decode_function, encode_function, prefixed, register_functions};
pub use self::intervals::WITHOUT_MONTHS;
pub use self::lambdas::{each_item, with_lambdas};
pub use self::plain::plain_functions;
pub use self::plans::settle;
pub use self::reshaping::by_position;
pub use self::rewrites::{Rewrites, is_aggregate, is_function, rewritten_names, takes_unit};
pub use self::settings::{is_foreign_setting, own_setting, text_name};
pub use self::sources::{FormatPaths, file_option, respell_using};
pub use self::syntax::{SparkSyntax, read_literals};
pub use self::typed::{Typed, at_zone, json_member, json_step, with_escape};
pub use self::types::Types;
pub use self::zone::default_zone;

pub static INTRINSICS: &[&Intrinsic] = &[
    &arithmetic::DIVIDE,
    &bytes::HASH,
    &characters::FIT,
    &characters::PAD,
    &csv::FROM_CSV,
    &intervals::CAST,
    &intervals::SCALE,
    &intervals::UNLESS_TOO_LONG,
    &intervals::WITHOUT_MONTHS,
    &json::FROM_JSON,
    &lists::ELEMENT_AT,
    &lists::INSERT,
    &lists::NAME_FIELDS,
    &lists::SUBSCRIPT,
    &lists::TRY_ELEMENT_AT,
    &number_formats::TO_NUMBER,
    &regexes::FROM_JAVA,
    &reshaping::RENAME,
    &rounding::ROUND,
    &sequence::SEQUENCE,
    &statistics::CONTINUOUS,
    &statistics::DISCRETE,
    &statistics::MODE,
    &statistics::MOMENT,
    &strings::INITCAP,
    &text::ITEM_TEXTS,
    &text::TEXT,
    &timestamps::PARSE,
    &timestamps::WINDOW_STARTS,
];

/// For Pelton's own text only.
fn parse<T>(
    template: &str,
    part: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>,
) -> Result<T> {
    let parsed =
        Parser::new(&SparkSyntax).try_with_sql(template).and_then(|mut sql| part(&mut sql));
    parsed.map_err(|cause| Error::sql(cause.to_string()))
}
