//! The columns of a lasting table, with their types in Pelton's spelling or in Hive's.

use arrow::datatypes::{DataType, Field};
use datafusion::sql::planner::{ParserOptions, SqlToRel};
use datafusion::sql::sqlparser::ast::{ColumnDef, Ident};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use pelton_base::columns::COMMENT;
use pelton_base::error::{Plain, too_deeply_nested};
use pelton_base::{Error, Result};

use super::cursor::Cursor;
use crate::statements::Sql;
use crate::statements::catalog::Catalog;

/// Readers of JSON stop at 128 levels, and a struct takes three of those in a table's schema.
const DEEPEST: usize = 32;

const REFUSED: [&str; 10] = [
    "DEFAULT",
    "GENERATED",
    "PRIMARY KEY",
    "UNIQUE",
    "CHECK",
    "REFERENCES",
    "COLLATE",
    "CONSTRAINT",
    "FIRST",
    "AFTER",
];

/// Reads the items of a list in brackets, in which `>>` is two signs.
pub(super) fn list<T>(
    sql: &mut Cursor,
    mut item: impl FnMut(&mut Cursor) -> Result<T>,
) -> Result<Vec<T>> {
    let has_brackets = sql.take("(");
    let split = sql.until(&[]).0.into_iter().flat_map(|own| match own.token {
        Token::ShiftRight => vec![TokenWithSpan::new(Token::Gt, own.span); 2],
        _ => vec![own],
    });
    let inner = Sql::fill("(?)", &[&Sql(split.collect())]);
    let items = Cursor::new(&inner, sql.state, sql.resolver).list(|sql| item(sql))?;
    if has_brackets { sql.expect(")").map(|()| items) } else { Ok(items) }
}

pub(super) fn column(sql: &mut Cursor) -> Result<Field> {
    sql.refuse(&["PRIMARY KEY", "FOREIGN KEY", "CHECK (", "UNIQUE ("])?;
    let name = sql.word()?;
    typed(sql, &name, 0)
}

/// A type, and what is said of the column after it.
pub(super) fn typed(sql: &mut Cursor, name: &str, depth: usize) -> Result<Field> {
    if depth > DEEPEST {
        return Err(too_deeply_nested());
    }
    let mut field = data_type(sql, depth)?.with_name(name).with_nullable(true);
    loop {
        if sql.take("NOT NULL") {
            field.set_nullable(false);
        } else if sql.take("COMMENT") {
            field.metadata_mut().insert(COMMENT.into(), sql.text()?);
        } else if !sql.take("NULL") {
            return match REFUSED.iter().find(|phrase| sql.is_at(phrase)) {
                Some(phrase) => {
                    Err(Error::unsupported(format!("{phrase} for a column of a table that lasts")))
                }
                None => Ok(field),
            };
        }
    }
}

fn data_type(sql: &mut Cursor, depth: usize) -> Result<Field> {
    let nested = if sql.take("ARRAY <") {
        DataType::List(typed(sql, Field::LIST_FIELD_DEFAULT_NAME, depth + 1)?.into())
    } else if sql.take("MAP <") {
        let key = typed(sql, "key", depth + 1)?.with_nullable(false);
        sql.expect(",")?;
        DataType::Map(
            Field::new_struct("entries", vec![key, typed(sql, "value", depth + 1)?], false).into(),
            false,
        )
    } else if sql.take("STRUCT <") {
        let mut fields = Vec::new();
        while fields.is_empty() || sql.take(",") {
            let name = sql.word()?;
            sql.take(":");
            fields.push(typed(sql, &name, depth + 1)?);
        }
        DataType::Struct(fields.into())
    } else {
        return simple_type(sql);
    };
    sql.expect(">").map(|()| Field::new("", nested, true))
}

fn simple_type(sql: &mut Cursor) -> Result<Field> {
    let written = sql.until(&[&[",", ">", "NOT", "NULL", "COMMENT"][..], &REFUSED].concat());
    if written.is_empty() {
        return Err(sql.unexpected("a type"));
    }
    let data_type = written.parse_part(sql.state, |parser| parser.parse_data_type())?;
    let (catalog, options) = (
        Catalog::new(sql.state, sql.resolver),
        ParserOptions::from(&sql.state.config_options().sql_parser),
    );
    let column = ColumnDef { name: Ident::new(""), data_type, options: Vec::new() };
    Ok(SqlToRel::new_with_options(&catalog, options)
        .build_schema(vec![column])
        .plain()?
        .field(0)
        .clone())
}
