//! Respells what the parser does not know in words that it does.

mod clauses;
mod duckdb;
mod literals;
mod pipes;
mod tables;
mod tree;

use datafusion::sql::sqlparser::dialect::Dialect;
use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;
use pelton_base::Result;

pub(super) use self::clauses::{ALL_PATTERNS, ANY_PATTERN, EXCLUSIONS, PATH_SEPARATOR};
pub(super) use self::duckdb::{JSON_TEXT, JSON_VALUE, SUMMARIZE};
use self::tree::{Node, flatten, nest};

struct Respelling<'a> {
    dialect: &'a dyn Dialect,
    is_spark: bool,
}

impl Respelling<'_> {
    fn apply(&self, mut nodes: Vec<Node>) -> Result<Vec<Node>> {
        for node in &mut nodes {
            if let Node::Group(_, inner, _) = node {
                *inner = self.apply(std::mem::take(inner))?;
            }
        }
        let nodes = clauses::respell(literals::respell(nodes)?);
        let nodes = tables::respell(nodes, self.dialect, self.is_spark);
        // In Spark, an arrow belongs to a lambda.
        Ok(pipes::respell(if self.is_spark { nodes } else { duckdb::respell_operators(nodes) }))
    }
}

pub(crate) fn respell(
    tokens: Vec<TokenWithSpan>,
    dialect: &dyn Dialect,
    is_spark: bool,
) -> Result<Vec<TokenWithSpan>> {
    let Some(nodes) = nest(&tokens) else { return Ok(tokens) };
    let new = Respelling { dialect, is_spark }.apply(duckdb::respell_statement(nodes.clone()))?;
    Ok(if new == nodes { tokens } else { flatten(&new) })
}
