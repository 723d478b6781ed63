//! The statements about lasting tables, which DataFusion's parser lacks or reads in another way.
//!
//! Their queries and expressions stay tokens, from which a session puts ordinary queries together.

mod changes;
mod columns;
mod cursor;
mod definitions;
mod scripting;

use std::collections::BTreeMap;

use datafusion::common::TableReference;
use datafusion::execution::SessionState;
use pelton_base::Result;

pub use self::changes::{Action, Clause, Insert, RowChange, Source, When};
use self::cursor::Cursor;
pub use self::definitions::{NewDatabase, NewTable, NewView, TableChange};
pub use self::scripting::Scripting;
use super::Sql;
use crate::Resolver;

pub type Properties = BTreeMap<String, String>;

/// The columns of a `PARTITION` clause, each with its value if it has one.
pub type PartitionClause = Vec<(String, Option<Sql>)>;

/// A table's name, or a path in its place.
#[derive(Clone, Debug)]
pub struct Name {
    pub reference: TableReference,
    pub is_path: bool,
    pub sql: Sql,
}

pub enum Command {
    CreateDatabase(NewDatabase),
    DropDatabase { name: String, if_exists: bool, cascades: bool },
    Use(String),
    ShowDatabases { pattern: Option<String> },
    ShowTables { database: Option<String>, pattern: Option<String>, only_views: bool },
    Table(Box<TableCommand>),
}

pub struct TableCommand {
    pub name: Name,
    pub verb: Verb,
    /// An error counts only if the statement turns out not to be one for DataFusion.
    pub details: Result<Details>,
}

/// What decides whether DataFusion carries a statement out.
#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    /// It does unless the name is in a lasting database.
    PlainCreate,
    /// It does if the session has a table of that name. An `UPDATE` or a `DELETE` has no subquery.
    Shared,
    ShowColumns,
    /// It never does.
    Own,
}

pub enum Details {
    CreateTable(NewTable),
    CreateView(NewView),
    Drop { is_view: bool, if_exists: bool, purges: bool },
    Alter(TableChange),
    Truncate(PartitionClause),
    Insert(Insert),
    Change(RowChange),
    Optimize { filter: Option<Sql> },
    Vacuum { hours: Option<f64>, is_dry: bool },
    History { limit: usize },
    ShowPartitions(PartitionClause),
    ShowCreate,
    ShowProperties,
    Refresh,
}

impl Command {
    /// Gives `None` for any other statement. `sql` is what `text` reads as.
    pub fn parse(
        sql: &Sql,
        text: &str,
        state: &SessionState,
        resolver: &dyn Resolver,
    ) -> Result<Option<Self>> {
        let sql = &mut Cursor::new(sql, state, resolver);
        let with = match sql.is_at("WITH") {
            true => sql.until(&[
                "INSERT INTO",
                "INSERT OVERWRITE",
                "MERGE INTO",
                "DELETE FROM",
                "UPDATE",
                "SELECT",
                "VALUES",
                "FROM",
            ]),
            false => Sql::default(),
        };
        let command = if sql.take("INSERT") {
            return changes::insert(sql, with);
        } else if sql.is_at_any(&["MERGE", "DELETE FROM", "UPDATE"]) {
            return changes::row_change(sql, with);
        } else if !with.is_empty() {
            return Ok(None);
        } else if sql.is_at_any(&["CREATE", "REPLACE TABLE"]) {
            return definitions::create(sql, text);
        } else if sql.take("DROP") {
            return definitions::drop(sql);
        } else if sql.take_any(&["ALTER TABLE", "ALTER VIEW"]) {
            about(sql, Verb::Own, |sql| definitions::alter(sql).map(Details::Alter))?
        } else if sql.take("USE") {
            sql.take_any(&["DATABASE", "SCHEMA", "NAMESPACE"]);
            let name = sql.database()?;
            sql.end().map(|()| Self::Use(name))?
        } else if sql.take("SHOW") {
            return show(sql);
        } else if sql.take_any(&["TRUNCATE TABLE", "TRUNCATE"]) {
            about(sql, Verb::Own, |sql| sql.partition().map(Details::Truncate))?
        } else if sql.take_any(&["MSCK REPAIR TABLE", "REPAIR TABLE"]) {
            about(sql, Verb::Own, |_| Ok(Details::Alter(TableChange::RecoverPartitions)))?
        } else if sql.take("REFRESH TABLE") {
            about(sql, Verb::Own, |_| Ok(Details::Refresh))?
        } else if sql.take("OPTIMIZE") {
            about(sql, Verb::Own, |sql| {
                let filter = sql.take("WHERE").then(|| sql.expression(&["ZORDER"])).transpose()?;
                sql.refuse(&["ZORDER BY", "FULL"]).map(|()| Details::Optimize { filter })
            })?
        } else if sql.take("VACUUM") {
            about(sql, Verb::Own, |sql| {
                let hours = sql
                    .take("RETAIN")
                    .then(|| sql.number().and_then(|hours| sql.expect("HOURS").map(|()| hours)));
                Ok(Details::Vacuum { hours: hours.transpose()?, is_dry: sql.take("DRY RUN") })
            })?
        } else if sql.take_any(&["DESCRIBE HISTORY", "DESC HISTORY"]) && !sql.is_at_end() {
            about(sql, Verb::Own, |sql| {
                Ok(Details::History {
                    limit: if sql.take("LIMIT") { sql.number()? } else { usize::MAX },
                })
            })?
        } else {
            return Ok(None);
        };
        Ok(Some(command))
    }
}

/// Reads a table's name, and then the rest of the statement.
fn about(
    sql: &mut Cursor,
    verb: Verb,
    rest: impl FnOnce(&mut Cursor) -> Result<Details>,
) -> Result<Command> {
    let name = sql.name()?;
    let details = rest(sql).and_then(|details| sql.end().map(|()| details));
    Ok(Command::Table(TableCommand { name, verb, details }.into()))
}

fn show(sql: &mut Cursor) -> Result<Option<Command>> {
    let pattern = |sql: &mut Cursor| {
        let pattern = (sql.take("LIKE") || !sql.is_at_end()).then(|| sql.text()).transpose()?;
        sql.end().map(|()| pattern)
    };
    Ok(Some(if sql.take_any(&["DATABASES", "SCHEMAS", "NAMESPACES"]) {
        Command::ShowDatabases { pattern: pattern(sql)? }
    } else if let only_views = sql.take("VIEWS")
        && (only_views || sql.take("TABLES"))
    {
        let database = sql.take_any(&["IN", "FROM"]).then(|| sql.database()).transpose()?;
        Command::ShowTables { database, pattern: pattern(sql)?, only_views }
    } else if sql.take("PARTITIONS") {
        about(sql, Verb::Own, |sql| sql.partition().map(Details::ShowPartitions))?
    } else if sql.take_any(&["CREATE TABLE", "CREATE VIEW"]) {
        about(sql, Verb::Shared, |_| Ok(Details::ShowCreate))?
    } else if sql.take("TBLPROPERTIES") {
        about(sql, Verb::Own, |_| Ok(Details::ShowProperties))?
    } else if (sql.take_any(&["FULL COLUMNS", "EXTENDED COLUMNS", "COLUMNS"]))
        && sql.take_any(&["IN", "FROM"])
    {
        about(sql, Verb::ShowColumns, |_| Ok(Details::Refresh))?
    } else {
        return Ok(None);
    }))
}
