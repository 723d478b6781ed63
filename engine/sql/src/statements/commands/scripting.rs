//! The statements with which Spark's scripts declare and set things.

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;
use pelton_base::options::is_spark_dialect;
use pelton_base::{Error, Result};

use super::cursor::Cursor;
use crate::resolver::Resolver;
use crate::statements::Sql;
use crate::statements::declared::routines::{Body, Parameter, Routine};

pub enum Scripting {
    /// The value is the text as it was written.
    Set {
        key: String,
        value: Option<String>,
    },
    Reset(String),
    /// `value` is an expression that has the variables' type.
    Declare {
        names: Vec<String>,
        value: Sql,
        replaces: bool,
    },
    /// Without a value, a variable gets its default.
    Assign(Vec<(String, Option<Sql>)>),
    AssignRow {
        names: Vec<String>,
        query: Sql,
    },
    DropVariable {
        name: String,
        if_exists: bool,
    },
    CreateRoutine {
        routine: Routine,
        replaces: bool,
        if_not_exists: bool,
    },
    DropRoutine(String),
    Execute {
        text: Sql,
        into: Vec<String>,
        arguments: Vec<(Option<String>, Sql)>,
    },
}

/// A variable's or a function's name, without that of its schema.
fn last_name(sql: &mut Cursor) -> Result<String> {
    Ok(sql.words()?.pop().map(|own| own.value.to_lowercase()).unwrap_or_default())
}

fn separated<T>(sql: &mut Cursor, item: impl Fn(&mut Cursor) -> Result<T>) -> Result<Vec<T>> {
    let mut items = vec![item(sql)?];
    while sql.take(",") {
        items.push(item(sql)?);
    }
    Ok(items)
}

fn written(sql: Sql) -> String {
    sql.0.iter().map(|own| &own.token).join("").trim().into()
}

impl Scripting {
    /// Gives `None` for any other statement.
    pub fn parse(sql: &Sql, state: &SessionState, resolver: &dyn Resolver) -> Result<Option<Self>> {
        let sql = &mut Cursor::new(sql, state, resolver);
        let statement = if sql.take("DECLARE") {
            declare(sql)?
        } else if !sql.is_at("SET VAR =") && sql.take_any(&["SET VARIABLE", "SET VAR"]) {
            assign(sql)?
        } else if sql.take("DROP TEMPORARY VARIABLE") {
            let if_exists = sql.take("IF EXISTS");
            Self::DropVariable { name: last_name(sql)?, if_exists }
        } else if sql.take("EXECUTE IMMEDIATE") {
            execute(sql)?
        } else if sql.take("SET") {
            let key = written(sql.until(&["="]));
            let value = sql.take("=").then(|| written(sql.until(&[])));
            let is_key = !key.is_empty() && !key.contains(char::is_whitespace);
            return Ok((is_key && sql.is_at_end()).then_some(Self::Set { key, value }));
        } else if sql.take("RESET") {
            return Ok(Some(Self::Reset(written(sql.until(&[])))));
        } else if sql.take_any(&["DROP FUNCTION", "DROP TEMPORARY FUNCTION"]) {
            sql.take("IF EXISTS");
            return Ok(last_name(sql).ok().filter(|_| sql.is_at_end()).map(Self::DropRoutine));
        } else if sql.take("CREATE") {
            return create_routine(sql);
        } else {
            return Ok(None);
        };
        sql.end().map(|()| Some(statement))
    }
}

fn declare(sql: &mut Cursor) -> Result<Scripting> {
    let replaces = sql.take("OR REPLACE");
    sql.take_any(&["VARIABLE", "VAR"]);
    let mut names = separated(sql, last_name);
    // The keyword was the name.
    if names.is_err() {
        names = Ok(vec![
            if sql.since_start().mentions("variable") { "variable" } else { "var" }.into(),
        ]);
    }
    let (names, kind) = (names?, sql.until(&["DEFAULT", "="]));
    let value = sql.take_any(&["DEFAULT", "="]).then(|| sql.expression(&[])).transpose()?;
    let value = match (value, kind.is_empty()) {
        (None, true) => return Err(sql.unexpected("a type or a default")),
        (Some(value), true) => value,
        (value, false) => {
            Sql::fill("CAST(? AS ?)", &[&value.unwrap_or_else(|| Sql::fill("NULL", &[])), &kind])
        }
    };
    match names.iter().all_unique() {
        true => Ok(Scripting::Declare { names, value, replaces }),
        false => Err(Error::sql("a variable is declared twice")),
    }
}

fn assign(sql: &mut Cursor) -> Result<Scripting> {
    if sql.is_at("(") {
        let names = sql.list(last_name)?;
        return sql.expect("=").map(|()| Scripting::AssignRow { names, query: sql.until(&[]) });
    }
    let pairs = separated(sql, |sql| {
        let name = last_name(sql)?;
        sql.expect("=")?;
        Ok((name, (!sql.take("DEFAULT")).then(|| sql.expression(&[","])).transpose()?))
    });
    pairs.map(Scripting::Assign)
}

fn execute(sql: &mut Cursor) -> Result<Scripting> {
    let text = sql.expression(&["INTO", "USING"])?;
    let into = if sql.take("INTO") { separated(sql, last_name)? } else { Vec::new() };
    let argument = |sql: &mut Cursor| {
        let value = sql.expression(&[",", "AS"])?;
        Ok((sql.take("AS").then(|| last_name(sql)).transpose()?, value))
    };
    let mut arguments = Vec::new();
    if sql.take("USING") {
        let mut ahead = sql.clone();
        match ahead.list(argument) {
            Ok(all) if ahead.is_at_end() => (arguments, *sql) = (all, ahead),
            _ => arguments = separated(sql, argument)?,
        }
    }
    Ok(Scripting::Execute { text, into, arguments })
}

fn parameters(sql: &mut Parser) -> Result<Vec<Parameter>, ParserError> {
    let parameter = |sql: &mut Parser| {
        let (name, data_type) = (sql.parse_identifier()?, sql.parse_data_type()?);
        let default = sql.parse_keyword(Keyword::DEFAULT).then(|| sql.parse_expr()).transpose()?;
        sql.parse_keyword(Keyword::COMMENT).then(|| sql.parse_literal_string()).transpose()?;
        Ok(Parameter { name, data_type, default })
    };
    sql.expect_token(&Token::LParen)?;
    let all = sql.parse_comma_separated0(parameter, Token::RParen)?;
    sql.expect_token(&Token::RParen).map(|_| all)
}

/// Only a function with `RETURN` is one in SQL.
fn create_routine(sql: &mut Cursor) -> Result<Option<Scripting>> {
    const TRAITS: [&str; 7] = [
        "LANGUAGE SQL",
        "DETERMINISTIC",
        "NOT DETERMINISTIC",
        "CONTAINS SQL",
        "READS SQL DATA",
        "COMMENT",
        "RETURN",
    ];
    let (replaces, state) = (sql.take("OR REPLACE"), sql.state);
    sql.take_any(&["TEMPORARY", "TEMP"]);
    let mut ahead = sql.clone();
    ahead.until(&["RETURN"]);
    if !sql.take("FUNCTION") || !ahead.is_at("RETURN") {
        return Ok(None);
    }
    let (if_not_exists, name) = (sql.take("IF NOT EXISTS"), last_name(sql)?);
    let given = sql.until(&[&["RETURNS"][..], &TRAITS].concat()).parse_part(state, parameters)?;
    let is_table = sql.take("RETURNS TABLE");
    sql.take("RETURNS");
    let result = Some(sql.until(&TRAITS)).filter(|own| !own.is_empty());
    while !sql.take("RETURN") {
        if sql.take("COMMENT") {
            sql.text()?;
        } else if !sql.take_any(&TRAITS) {
            return Err(sql.unexpected("RETURN"));
        }
    }
    let (is_query, body) =
        (sql.is_at_any(&["SELECT", "WITH", "VALUES", "FROM", "TABLE"]), sql.until(&[]));
    sql.end()?;
    let body = if is_table {
        let columns = result.map(|own| own.parse_part(state, parameters)).transpose()?;
        Body::Table(body.parse_part(state, |sql| sql.parse_query())?, columns.unwrap_or_default())
    } else {
        let value = |sql: &mut Parser| {
            if is_query { sql.parse_query().map(Expr::Subquery) } else { sql.parse_expr() }
        };
        let result =
            result.map(|own| own.parse_part(state, |sql| sql.parse_data_type())).transpose()?;
        Body::Value(body.parse_part(state, value)?.into(), result)
    };
    if !given.iter().map(|own| own.name.value.to_lowercase()).all_unique() {
        return Err(Error::sql(format!("two parameters of {name} have one name")));
    }
    let routine = Routine {
        name,
        parameters: given,
        body,
        is_spark: is_spark_dialect(state.config_options()),
    };
    Ok(Some(Scripting::CreateRoutine { routine, replaces, if_not_exists }))
}
