//! Spark's ways to name files.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArgOperator, Ident, TableFactor, TableFunctionArgs,
    Value, VisitorMut,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use pelton_base::{Error, Result};

use crate::time::formats::java;

const FORMATS: [&str; 6] = ["avro", "csv", "json", "orc", "parquet", "text"];

/// Spark's options, with Pelton's names. Types are always inferred, and quoted line breaks read.
const OPTIONS: &[(&str, Option<&str>)] = &[
    ("charset", Some("encoding")),
    ("dateformat", Some("date_format")),
    ("header", Some("has_header")),
    ("inferschema", None),
    ("mergeschema", None),
    ("multiline", None),
    ("nullvalue", Some("null_value")),
    ("recursivefilelookup", None),
    ("samplingratio", None),
    ("sep", Some("delimiter")),
    ("timestampformat", Some("timestamp_format")),
];

/// Pelton's name and value for an option of files, unless that has no effect here.
pub fn file_option(key: &str, value: &str) -> Result<Option<(String, String)>> {
    let value = match key {
        "basepath" => {
            return Err(Error::sql(
                "there is no option basePath. Read the base folder and filter on its partition \
                 columns, which skips the other partitions' files",
            ));
        }
        "dateformat" | "timestampformat" if !value.contains('%') => {
            // `XXX` differs only in that it writes UTC as `Z`.
            let pieces = java::pieces(&value.replace("XXX", "xxx")).map_err(|letters| {
                Error::sql(format!(
                    "'{letters}' in the pattern '{value}' is not supported for files"
                ))
            })?;
            java::strftime(&pieces)
        }
        _ => value.into(),
    };
    let own = OPTIONS.iter().find(|(sparks, _)| *sparks == key).map_or(Some(key), |(_, own)| *own);
    Ok(own.map(|own| (own.into(), value)))
}

/// Makes ``parquet.`path` `` a call of `read_parquet`.
pub struct FormatPaths {
    /// Spark takes a CSV file's first row for data.
    pub is_spark: bool,
}

impl VisitorMut for FormatPaths {
    type Break = Error;

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Table { name, args: args @ None, .. } = table
            && let [format, path] = &name.0[..]
            && let Some((format, path)) = format.as_ident().zip(path.as_ident())
            && let Some(format) =
                FORMATS.iter().find(|known| format.value.eq_ignore_ascii_case(known))
            && path.quote_style == Some('`')
        {
            let argument = |value: Value| FunctionArgExpr::Expr(Expr::value(value));
            let mut all =
                vec![FunctionArg::Unnamed(argument(Value::SingleQuotedString(path.value.clone())))];
            all.extend((self.is_spark && *format == "csv").then(|| FunctionArg::Named {
                name: Ident::new("has_header"),
                arg: argument(Value::Boolean(false)),
                operator: FunctionArgOperator::RightArrow,
            }));
            *args = Some(TableFunctionArgs { args: all, settings: None });
            *name = vec![Ident::new(format!("read_{format}"))].into();
        }
        ControlFlow::Continue(())
    }
}

fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

fn text(token: &Token) -> Option<String> {
    match token {
        Token::Word(word) => Some(word.value.clone()),
        Token::SingleQuotedString(text)
        | Token::DoubleQuotedString(text)
        | Token::Number(text, _) => Some(text.clone()),
        _ => None,
    }
}

/// Makes `CREATE [TEMPORARY] VIEW name USING format OPTIONS (path '…')`, and the same with `TABLE`, a
/// `CREATE EXTERNAL TABLE`. No parser at hand reads it.
pub fn respell_using(tokens: Vec<TokenWithSpan>, is_spark: bool) -> Result<Vec<TokenWithSpan>> {
    let signs = || tokens.iter().filter(|sign| !matches!(sign.token, Token::Whitespace(_)));
    if signs().next().is_none_or(|first| keyword(&first.token) != Keyword::CREATE) {
        return Ok(tokens);
    }
    let signs = Vec::from_iter(signs().cloned());
    let find =
        |wanted: &[Keyword]| signs.iter().position(|sign| wanted.contains(&keyword(&sign.token)));
    let (Some(kind), Some(using)) =
        (find(&[Keyword::VIEW, Keyword::TABLE]), find(&[Keyword::USING]))
    else {
        return Ok(tokens);
    };
    if kind > using || find(&[Keyword::AS, Keyword::FUNCTION]).is_some_and(|query| query < using) {
        return Ok(tokens);
    }
    let usage =
        || Error::sql("write CREATE VIEW name USING format OPTIONS (path '…', key 'value')");
    let format = signs.get(using + 1).and_then(|format| text(&format.token)).ok_or_else(usage)?;
    let rest = Vec::from_iter(signs[using + 2..].iter().map(|sign| &sign.token));
    let (path, given) = path_and_options(&rest).ok_or_else(usage)?;
    let options = given.iter().filter_map(|(key, value)| file_option(key, value).transpose());
    let mut options = options.collect::<Result<Vec<_>>>()?;
    if is_spark
        && format.eq_ignore_ascii_case("csv")
        && options.iter().all(|(key, _)| key != "has_header")
    {
        options.push(("has_header".into(), "false".into()));
    }

    let word = |word| TokenWithSpan::wrap(Token::make_keyword(word));
    let quoted = |text| TokenWithSpan::wrap(Token::SingleQuotedString(text));
    let lasting = [Keyword::GLOBAL, Keyword::TEMPORARY, Keyword::TEMP, Keyword::EXTERNAL];
    let mut new = Vec::from_iter(
        signs[..kind].iter().filter(|sign| !lasting.contains(&keyword(&sign.token))).cloned(),
    );
    let is_temporary = find(&[Keyword::TEMPORARY, Keyword::TEMP]).is_some_and(|at| at < kind);
    new.push(word("EXTERNAL"));
    new.extend(is_temporary.then(|| word("TEMPORARY")));
    new.extend([word("TABLE")].into_iter().chain(signs[kind + 1..using].iter().cloned()));
    new.extend([
        word("STORED"),
        word("AS"),
        signs[using + 1].clone(),
        word("LOCATION"),
        quoted(path),
    ]);
    for (at, (key, value)) in options.iter().cloned().enumerate() {
        let before =
            if at == 0 { vec![word("OPTIONS").token, Token::LParen] } else { vec![Token::Comma] };
        new.extend(before.into_iter().map(TokenWithSpan::wrap).chain([quoted(key), quoted(value)]));
    }
    new.extend((!options.is_empty()).then(|| TokenWithSpan::wrap(Token::RParen)));
    Ok(new)
}

fn path_and_options(mut rest: &[&Token]) -> Option<(String, Vec<(String, String)>)> {
    let (mut path, mut options) = (None, Vec::new());
    loop {
        match rest {
            [] => return Some((path?, options)),
            [word, place, after @ ..] if keyword(word) == Keyword::LOCATION => {
                (path, rest) = (text(place), after)
            }
            [word, Token::LParen, after @ ..] if keyword(word) == Keyword::OPTIONS => {
                let end = after.iter().position(|sign| **sign == Token::RParen)?;
                for pair in after[..end].split(|sign| **sign == Token::Comma) {
                    let ([key, value] | [key, Token::Eq, value]) = pair else { return None };
                    let (key, value) = (text(key)?.to_lowercase(), text(value)?);
                    match key.as_str() {
                        "path" => path = Some(value),
                        _ => options.push((key, value)),
                    }
                }
                rest = &after[end + 1..];
            }
            _ => return None,
        }
    }
}
