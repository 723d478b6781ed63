//! Spark's SQL. Its ways to name files, its generators and the functions that only it has are always
//! there. Where it gives a name or a sign another meaning, the `dialect` setting chooses.
//!
//! Nearly all of it is a rewrite of the syntax tree, so a plan means the same in either dialect.

mod functions;
mod generators;
mod json_path;
mod operators;
mod patterns;
mod regexes;
mod rewrites;
mod sources;
mod syntax;
mod typed;
mod types;

use datafusion::common::extensions_options;
use datafusion::config::{ConfigExtension, ConfigOptions};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};

pub(crate) use self::functions::{decode_function, encode_function, prefixed, register_functions};
pub(crate) use self::generators::Generators;
pub(crate) use self::rewrites::{Rewrites, rewritten_names};
pub(crate) use self::sources::{FormatPaths, respell_using};
pub(crate) use self::syntax::{SparkSyntax, read_literals};
pub(crate) use self::typed::Typed;
pub(crate) use self::types::Types;
use crate::{Error, Result};

extensions_options! {
    /// The `sql.*` settings.
    pub(crate) struct SqlOptions {
        /// Whose meaning counts where they differ: pelton or spark.
        pub dialect: String, default = "pelton".into()
    }
}

impl ConfigExtension for SqlOptions {
    const PREFIX: &'static str = "sql";
}

pub(crate) fn is_dialect(config: &ConfigOptions) -> bool {
    config.extensions.get::<SqlOptions>().is_some_and(|options| options.dialect == "spark")
}

/// For Pelton's own text only.
fn parse<T>(
    template: &str,
    part: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>,
) -> Result<T> {
    let parsed =
        Parser::new(&GenericDialect).try_with_sql(template).and_then(|mut sql| part(&mut sql));
    parsed.map_err(|cause| Error::sql(cause.to_string()))
}
