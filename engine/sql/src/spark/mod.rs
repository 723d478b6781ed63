//! Spark's SQL. Its ways to name files, its generators and the functions that only it has are always
//! there. Where it gives a name or a sign another meaning, the `dialect` setting chooses.
//!
//! All of it happens while a statement is planned, so a plan means the same in either dialect.

mod arithmetic;
mod casts;
mod characters;
mod coercion;
mod dates;
mod functions;
mod generators;
mod json_path;
mod lists;
mod operators;
mod patterns;
mod plans;
mod regexes;
mod rewrites;
mod rounding;
mod sequence;
mod short_circuit;
mod sources;
mod strings;
mod syntax;
mod text;
mod typed;
mod types;
mod zone;

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use pelton_base::{Error, Result};

use crate::intrinsic::Intrinsic;

pub use self::coercion::Coercions;
pub use self::functions::{decode_function, encode_function, prefixed, register_functions};
pub use self::generators::Generators;
pub use self::plans::settle;
pub use self::rewrites::{Rewrites, rewritten_names};
pub use self::sources::{FormatPaths, file_option, respell_using};
pub use self::syntax::{SparkSyntax, read_literals};
pub use self::typed::Typed;
pub use self::types::Types;
pub use self::zone::default_zone;

pub static INTRINSICS: &[&Intrinsic] = &[
    &arithmetic::DIVIDE,
    &characters::FIT,
    &characters::PAD,
    &lists::ELEMENT_AT,
    &lists::NAME_FIELDS,
    &lists::SUBSCRIPT,
    &lists::TRY_ELEMENT_AT,
    &patterns::FITTING,
    &regexes::FROM_JAVA,
    &rounding::ROUND,
    &sequence::SEQUENCE,
    &strings::INITCAP,
    &text::ITEM_TEXTS,
    &text::TEXT,
];

/// For Pelton's own text only.
fn parse<T>(
    template: &str,
    part: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>,
) -> Result<T> {
    let parsed =
        Parser::new(&GenericDialect).try_with_sql(template).and_then(|mut sql| part(&mut sql));
    parsed.map_err(|cause| Error::sql(cause.to_string()))
}
