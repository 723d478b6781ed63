//! From text to syntax trees.

use std::mem::take;

use datafusion::common::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::sql::parser::{DFParser, DFParserBuilder, Statement};
use datafusion::sql::sqlparser::dialect::dialect_from_str;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use pelton_base::error::Plain;
use pelton_base::options::is_spark_dialect;
use pelton_base::{Error, Result};

use super::limits::{PARSER_RECURSION, check_tokens};
use super::materialized::Materialized;
use super::variables::substitute;
use super::visit;
use crate::spark;

/// Parses exactly one statement.
pub fn parse_statement(text: &str, state: &SessionState) -> Result<Statement> {
    let (mut statements, mut materialized) =
        with_parser(text, state, |parser| parser.parse_statements())?;
    match (statements.pop_front(), statements.is_empty()) {
        (Some(statement), true) if materialized.0.is_empty() => Ok(statement),
        (Some(mut statement), true) => visit(&mut statement, &mut materialized).map(|()| statement),
        (Some(_), false) => Err(Error::sql("give one statement at a time")),
        (None, _) => Err(Error::sql("the text holds no statement")),
    }
}

/// Parses the whole of `text` as one part of a statement, such as an expression.
pub fn parse_fragment<T>(
    text: &str,
    state: &SessionState,
    parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<T> {
    let parsed = with_parser(text, state, |outer| {
        let fragment = parse(&mut outer.parser)?;
        outer.parser.expect_token(&Token::EOF)?;
        Ok(fragment)
    });
    parsed.map(|(fragment, _)| fragment)
}

fn with_parser<T>(
    text: &str,
    state: &SessionState,
    parse: impl FnOnce(&mut DFParser) -> Result<T, DataFusionError>,
) -> Result<(T, Materialized)> {
    let name = state.config_options().sql_parser.dialect;
    let is_spark = is_spark_dialect(state.config_options());
    let dialect = match is_spark {
        true => Box::new(spark::SparkSyntax),
        false => dialect_from_str(name)
            .ok_or_else(|| Error::unsupported(format!("the dialect {name}")))?,
    };
    let mut tokens = Tokenizer::new(dialect.as_ref(), text)
        .with_unescape(!is_spark)
        .tokenize_with_location()
        .map_err(|cause| Error::sql(format!("syntax error: {cause}")))?;
    if is_spark {
        tokens = spark::read_literals(tokens);
    }
    check_tokens(&tokens)?;
    check_numbers(&tokens)?;
    // The parser takes a `;` after `CACHE TABLE t` for the start of a query.
    while tokens
        .pop_if(|last| matches!(last.token, Token::SemiColon | Token::Whitespace(_)))
        .is_some()
    {}
    let tokens = imply_select(substitute(tokens, state)?);
    let mut tokens = spark::respell_using(tokens, is_spark)?;
    let materialized = Materialized::take_from(&mut tokens);
    let builder = DFParserBuilder::new(tokens).with_dialect(dialect.as_ref());
    let mut parser = builder.with_recursion_limit(PARSER_RECURSION).build().plain()?;
    Ok((parse(&mut parser).plain()?, materialized))
}

/// The parser takes `FROM t` and `FROM t SELECT * WHERE a`, but not `FROM t WHERE a`.
fn imply_select(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    use Keyword::{DELETE, FROM, INTERSECT, SELECT, SHOW, UNION, UPDATE, WHERE};
    let (mut new, mut outer) = (Vec::with_capacity(tokens.len()), Vec::new());
    let (mut has_from, mut has_verb) = (false, false);
    for token in tokens {
        match &token.token {
            Token::LParen => outer.push((take(&mut has_from), take(&mut has_verb))),
            Token::RParen => (has_from, has_verb) = outer.pop().unwrap_or_default(),
            Token::VerticalBarRightAngleBracket => has_verb = true,
            Token::Word(word) => match word.keyword {
                FROM => has_from = true,
                SELECT | DELETE | UPDATE | SHOW => has_verb = true,
                UNION | INTERSECT => (has_from, has_verb) = (false, false),
                WHERE if has_from && !has_verb => {
                    new.extend(
                        [Token::make_keyword("SELECT"), Token::Mul].map(TokenWithSpan::wrap),
                    );
                    has_verb = true;
                }
                _ => {}
            },
            _ => {}
        }
        new.push(token);
    }
    new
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
