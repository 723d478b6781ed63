//! The tables and joins of `FROM`.

use datafusion::sql::sqlparser::ast::{
    Join, TableAlias, TableAliasColumnDef, TableFactor, TableFunctionArgs, TableWithJoins,
};
use pelton_base::{Error, Result};

use super::refuse;

pub(super) fn check(table: &TableFactor) -> Result<()> {
    const QUALIFIED: &str = "a schema before a table function";
    let alias = match table {
        TableFactor::Table {
            name,
            alias,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample: _,
            index_hints,
        } => {
            if let Some(TableFunctionArgs { args: _, settings }) = args {
                refuse(&[
                    (settings.is_some(), "a SETTINGS clause"),
                    (name.0.len() > 1, QUALIFIED),
                ])?;
            }
            refuse(&[
                (!with_hints.is_empty() || !index_hints.is_empty(), "a table hint"),
                (version.is_some(), "reading an older version of a table"),
                (*with_ordinality, "WITH ORDINALITY"),
                (!partitions.is_empty(), "a PARTITION clause"),
                (json_path.is_some(), "a JSON path after a table"),
            ])?;
            alias
        }
        TableFactor::Derived { lateral: _, subquery, alias, sample: _ } => {
            let has_into = subquery.body.as_select().is_some_and(|select| select.into.is_some());
            refuse(&[(has_into, "SELECT INTO in a subquery")])?;
            alias
        }
        TableFactor::Function { lateral: _, name, args: _, with_ordinality, alias } => {
            refuse(&[(*with_ordinality, "WITH ORDINALITY"), (name.0.len() > 1, QUALIFIED)])?;
            alias
        }
        TableFactor::UNNEST {
            alias,
            array_exprs: _,
            with_offset,
            with_offset_alias: _,
            with_ordinality,
        } => refuse(&[(*with_offset || *with_ordinality, "WITH OFFSET or ORDINALITY")])
            .map(|()| alias)?,
        TableFactor::NestedJoin { table_with_joins, alias } => {
            check_joins(table_with_joins)?;
            alias
        }
        TableFactor::Pivot { alias, .. } | TableFactor::Unpivot { alias, .. } => alias,
        TableFactor::MatchRecognize { .. } => return Err(Error::unsupported("MATCH_RECOGNIZE")),
        other => return Err(Error::unsupported(format!("the table expression {other}"))),
    };
    check_alias(alias.as_ref())
}

pub(super) fn check_joins(TableWithJoins { relation: _, joins }: &TableWithJoins) -> Result<()> {
    joins.iter().try_for_each(check_join)
}

fn check_join(Join { relation: _, global, join_operator: _ }: &Join) -> Result<()> {
    refuse(&[(*global, "GLOBAL before a join")])
}

pub(super) fn check_alias(alias: Option<&TableAlias>) -> Result<()> {
    let Some(TableAlias { explicit: _, name: _, columns, at }) = alias else { return Ok(()) };
    let typed =
        columns.iter().any(|TableAliasColumnDef { name: _, data_type }| data_type.is_some());
    refuse(&[(at.is_some(), "AT after an alias"), (typed, "a type in a list of column aliases")])
}
