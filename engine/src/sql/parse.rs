//! From text to syntax trees.

use datafusion::common::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::sql::parser::{DFParser, DFParserBuilder, Statement};
use datafusion::sql::sqlparser::dialect::dialect_from_str;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::limits::{PARSER_RECURSION, check_tokens};
use crate::error::Plain;
use crate::{Error, Result};

/// Parses exactly one statement.
pub(crate) fn parse_statement(text: &str, state: &SessionState) -> Result<Statement> {
    let mut statements = with_parser(text, state, |parser| parser.parse_statements())?;
    match (statements.pop_front(), statements.is_empty()) {
        (Some(statement), true) => Ok(statement),
        (Some(_), false) => Err(Error::sql("give one statement at a time")),
        (None, _) => Err(Error::sql("the text holds no statement")),
    }
}

/// Parses the whole of `text` as one part of a statement, such as an expression.
pub(crate) fn parse_fragment<T>(
    text: &str,
    state: &SessionState,
    parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<T> {
    with_parser(text, state, |outer| {
        let fragment = parse(&mut outer.parser)?;
        outer.parser.expect_token(&Token::EOF)?;
        Ok(fragment)
    })
}

fn with_parser<T>(
    text: &str,
    state: &SessionState,
    parse: impl FnOnce(&mut DFParser) -> Result<T, DataFusionError>,
) -> Result<T> {
    let name = state.config_options().sql_parser.dialect;
    let dialect =
        dialect_from_str(name).ok_or_else(|| Error::unsupported(format!("the dialect {name}")))?;
    let mut tokens = Tokenizer::new(dialect.as_ref(), text)
        .tokenize_with_location()
        .map_err(|cause| Error::sql(format!("syntax error: {cause}")))?;
    check_tokens(&tokens)?;
    check_numbers(&tokens)?;
    // The parser takes a `;` after `CACHE TABLE t` for the start of a query.
    while tokens
        .pop_if(|last| matches!(last.token, Token::SemiColon | Token::Whitespace(_)))
        .is_some()
    {}
    let builder = DFParserBuilder::new(tokens).with_dialect(dialect.as_ref());
    let mut parser = builder.with_recursion_limit(PARSER_RECURSION).build().plain()?;
    parse(&mut parser).plain()
}

/// The parser would read `1_000` as `1 AS _000`.
fn check_numbers(tokens: &[TokenWithSpan]) -> Result<()> {
    for pair in tokens.windows(2) {
        if let (Token::Number(digits, _), Token::Word(word)) = (&pair[0].token, &pair[1].token)
            && word.value.starts_with('_')
        {
            let place = pair[0].span.start;
            return Err(Error::sql(format!(
                "syntax error: write {digits}{word} without '_'{place}"
            )));
        }
    }
    Ok(())
}
