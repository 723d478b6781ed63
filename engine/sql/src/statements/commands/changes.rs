//! `INSERT`, `MERGE`, `UPDATE` and `DELETE`.

use pelton_base::{Error, Result};

use super::cursor::Cursor;
use super::{Command, Details, Name, PartitionClause, TableCommand, Verb, about};
use crate::statements::Sql;

pub struct Insert {
    pub overwrites: bool,
    pub partition: PartitionClause,
    pub columns: Vec<String>,
    pub by_name: bool,
    pub query: Sql,
}

/// A `MERGE`. An `UPDATE` or a `DELETE` is one with no source, and one clause that matches every row.
pub struct RowChange {
    /// A `WITH` clause, or nothing.
    pub with: Sql,
    /// What the expressions call the target.
    pub alias: Sql,
    pub source: Option<Source>,
    pub clauses: Vec<Clause>,
}

pub struct Source {
    /// With any alias.
    pub relation: Sql,
    pub alias: Sql,
    pub on: Sql,
}

#[derive(Clone, Copy, PartialEq)]
pub enum When {
    Matched,
    NotMatched,
    NotMatchedBySource,
}

pub struct Clause {
    pub when: When,
    pub condition: Option<Sql>,
    pub action: Action,
}

pub enum Action {
    Delete,
    Nothing,
    /// `UPDATE SET *` or `INSERT *`.
    FromSource,
    /// An `UPDATE` or an `INSERT`. With no columns, the values are for all of them.
    Assign {
        columns: Vec<String>,
        values: Vec<Sql>,
    },
}

/// Gives `None` for the forms that DataFusion knows.
pub(super) fn insert(sql: &mut Cursor, with: Sql) -> Result<Option<Command>> {
    let overwrites = sql.take("OVERWRITE");
    if !sql.take("INTO") && !overwrites {
        return Ok(None);
    }
    sql.refuse(&["DIRECTORY", "LOCAL DIRECTORY"])?;
    let has_keyword = sql.take("TABLE");
    let mut ahead = sql.clone();
    if ahead.name().is_err() {
        return Ok(None);
    }
    ahead.refuse(&["REPLACE WHERE"])?;
    if with.is_empty() && !has_keyword && !ahead.is_at_any(&["PARTITION (", "BY NAME"]) {
        return Ok(None);
    }
    let command = about(sql, Verb::Own, |sql| {
        let (partition, by_name) = (sql.partition()?, sql.take("BY NAME"));
        sql.refuse(&["IF NOT EXISTS"])?;
        let has_columns = !by_name
            && sql.is_at("(")
            && !sql.is_at_any(&["( SELECT", "( WITH", "( VALUES", "( FROM", "( ("]);
        let columns = if has_columns { sql.list(Cursor::word)? } else { Vec::new() };
        let query = if with.is_empty() {
            sql.until(&[])
        } else {
            Sql::fill("? (?)", &[&with, &sql.until(&[])])
        };
        Ok(Details::Insert(Insert { overwrites, partition, columns, by_name, query }))
    });
    command.map(Some)
}

pub(super) fn row_change(sql: &mut Cursor, with: Sql) -> Result<Option<Command>> {
    let (is_merge, is_update) = (sql.take_any(&["MERGE INTO", "MERGE"]), sql.take("UPDATE"));
    if !is_merge && !is_update {
        sql.expect("DELETE FROM")?;
    }
    sql.refuse(&["WITH SCHEMA EVOLUTION"])?;
    let name = sql.name()?;
    let rest = sql.clone().until(&[]);
    let has_subquery =
        !with.is_empty() || ["SELECT", "VALUES"].iter().any(|word| rest.mentions(word));
    let mut details = || {
        let alias =
            alias(sql, &["USING", "SET", "WHERE", "LIMIT"])?.unwrap_or_else(|| last_part(&name));
        let (source, clauses) = match is_merge {
            true => (Some(source(sql)?), merge_clauses(sql, &name, &alias)?),
            false => {
                let action = if is_update {
                    assignments(sql, &name, &alias, &["WHERE", "FROM"])?
                } else {
                    Action::Delete
                };
                sql.refuse(&["FROM", "USING"])?;
                let condition = sql.take("WHERE").then(|| sql.expression(&[])).transpose()?;
                (None, vec![Clause { when: When::Matched, condition, action }])
            }
        };
        sql.end()
            .map(|()| Details::Change(RowChange { with: with.clone(), alias, source, clauses }))
    };
    let (details, verb) =
        (details(), if is_merge || has_subquery { Verb::Own } else { Verb::Shared });
    Ok(Some(Command::Table(TableCommand { name, verb, details }.into())))
}

fn last_part(name: &Name) -> Sql {
    Sql::name(name.reference.table())
}

/// Unless one of `next` comes at once.
fn alias(sql: &mut Cursor, next: &[&str]) -> Result<Option<Sql>> {
    if !sql.take("AS") && (sql.is_at_end() || sql.is_at_any(next)) {
        return Ok(None);
    }
    let start = sql.clone();
    sql.word().map(|_| Some(sql.since(&start)))
}

fn source(sql: &mut Cursor) -> Result<Source> {
    sql.expect("USING")?;
    let start = sql.clone();
    let name = if sql.is_at("(") { None } else { Some(sql.name()?) };
    if sql.take("(") {
        sql.until(&[]);
        sql.expect(")")?;
    }
    if sql.take_any(&["VERSION AS OF", "TIMESTAMP AS OF"]) {
        sql.setting()?;
    }
    let alias = alias(sql, &["ON"])?
        .or(name.as_ref().map(last_part))
        .unwrap_or_else(|| Sql::name("#source"));
    if sql.is_at("(") {
        sql.list(Cursor::word)?;
    }
    let relation = sql.since(&start);
    sql.expect("ON")?;
    Ok(Source { relation, alias, on: sql.expression(&["WHEN"])? })
}

fn merge_clauses(sql: &mut Cursor, target: &Name, alias: &Sql) -> Result<Vec<Clause>> {
    let mut clauses: Vec<Clause> = Vec::new();
    while clauses.is_empty() || !sql.is_at_end() {
        sql.expect("WHEN")?;
        let when = match sql.take("NOT MATCHED") {
            true if sql.take("BY SOURCE") => When::NotMatchedBySource,
            true => {
                sql.take("BY TARGET");
                When::NotMatched
            }
            false => sql.expect("MATCHED").map(|()| When::Matched)?,
        };
        if clauses.iter().any(|earlier| earlier.when == when && earlier.condition.is_none()) {
            return Err(Error::sql(
                "of the WHEN clauses of one kind, only the last can be without a condition",
            ));
        }
        let condition = sql.take("AND").then(|| sql.expression(&["THEN"])).transpose()?;
        sql.expect("THEN")?;
        let action = match when {
            _ if sql.take("DO NOTHING") => Action::Nothing,
            When::NotMatched if sql.take("INSERT *") => Action::FromSource,
            When::NotMatched => {
                sql.expect("INSERT")?;
                let columns = if sql.is_at("(") {
                    sql.list(|sql| target_column(sql, target, alias))?
                } else {
                    Vec::new()
                };
                sql.expect("VALUES")?;
                Action::Assign { columns, values: sql.list(|sql| sql.expression(&[","]))? }
            }
            _ if sql.take("DELETE") => Action::Delete,
            When::Matched if sql.take("UPDATE SET *") => Action::FromSource,
            _ if sql.take("UPDATE") => assignments(sql, target, alias, &["WHEN"])?,
            _ => return Err(sql.unexpected("UPDATE or DELETE")),
        };
        clauses.push(Clause { when, condition, action });
    }
    Ok(clauses)
}

fn assignments(sql: &mut Cursor, target: &Name, alias: &Sql, ends: &[&str]) -> Result<Action> {
    sql.expect("SET")?;
    let (mut columns, mut values) = (Vec::new(), Vec::new());
    while columns.is_empty() || sql.take(",") {
        columns.push(target_column(sql, target, alias)?);
        sql.expect("=")?;
        let start = sql.clone();
        // The FROM of `IS DISTINCT FROM` ends nothing.
        let ends = [ends, &[",", "DISTINCT FROM"]].concat();
        sql.until(&ends);
        while sql.take("DISTINCT FROM") {
            sql.until(&ends);
        }
        values.push(Cursor::new(&sql.since(&start), sql.state, sql.resolver).expression(&[])?);
    }
    Ok(Action::Assign { columns, values })
}

fn target_column(sql: &mut Cursor, target: &Name, alias: &Sql) -> Result<String> {
    match &sql.words()?[..] {
        [column] => Ok(column.value.clone()),
        [owner, column]
            if alias.mentions(&owner.value)
                || target.reference.table().eq_ignore_ascii_case(&owner.value) =>
        {
            Ok(column.value.clone())
        }
        _ => Err(Error::unsupported("setting a field of a struct")),
    }
}
