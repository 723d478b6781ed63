//! From text to syntax trees.

use std::mem::take;

use datafusion::common::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::sql::parser::{DFParser, DFParserBuilder, Statement};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, dialect_from_str};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use itertools::Itertools;
use pelton_base::error::Plain;
use pelton_base::options::is_spark_dialect;
use pelton_base::{Error, Result};

use super::declared::{Declared, spell_identifiers};
use super::limits::{PARSER_RECURSION, check_tokens};
use super::materialized::Materialized;
use super::variables::substitute;
use super::{syntax, time_travel, visit};
use crate::spark;

/// Parses exactly one statement.
pub fn parse_statement(text: &str, state: &SessionState) -> Result<Statement> {
    Sql::read(text, state)?.parse(state)
}

/// Parses the whole of `text` as one part of a statement, such as an expression.
pub fn parse_fragment<T>(
    text: &str,
    state: &SessionState,
    parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<T> {
    Sql::read(text, state)?.parse_part(state, parse)
}

/// A statement or a part of one, as tokens. Parts that are put together keep their places in the
/// user's text, and no text in quotes can become anything else.
#[derive(Clone, Debug, Default)]
pub struct Sql(pub(super) Vec<TokenWithSpan>);

fn dialect_of(state: &SessionState) -> Result<Box<dyn Dialect>> {
    let name = state.config_options().sql_parser.dialect;
    match is_spark_dialect(state.config_options()) {
        true => Ok(Box::new(spark::SparkSyntax)),
        false => {
            dialect_from_str(name).ok_or_else(|| Error::unsupported(format!("the dialect {name}")))
        }
    }
}

impl Sql {
    /// Puts the values of variables in their places.
    pub fn read(text: &str, state: &SessionState) -> Result<Self> {
        let is_spark = is_spark_dialect(state.config_options());
        let mut tokens = Tokenizer::new(dialect_of(state)?.as_ref(), text)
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
        tokens = match state.config().get_extension::<super::Frames>() {
            Some(_) => super::frames::as_written(tokens),
            None => substitute(tokens, state)?,
        };
        Ok(Self(imply_select(spell_identifiers(tokens, &Declared::of(state))?)))
    }

    /// Pelton's own text, with a part in place of each `?`.
    pub fn fill(template: &str, parts: &[&Self]) -> Self {
        let tokens =
            Tokenizer::new(&GenericDialect, template).tokenize().expect("a template is valid");
        let mut parts = parts.iter();
        let each = tokens.into_iter().flat_map(|token| match token {
            Token::Placeholder(_) => parts.next().expect("a template has its parts").0.clone(),
            other => vec![TokenWithSpan::wrap(other)],
        });
        Self(each.collect())
    }

    /// With commas between them.
    pub fn list(parts: impl IntoIterator<Item = Self>) -> Self {
        let comma = || vec![TokenWithSpan::wrap(Token::Comma)];
        Self(
            Itertools::intersperse_with(parts.into_iter().map(|part| part.0), comma)
                .flatten()
                .collect(),
        )
    }

    /// It matches exactly.
    pub fn name(name: &str) -> Self {
        Self(vec![TokenWithSpan::wrap(Token::make_word(name, Some('"')))])
    }

    pub fn text(text: &str) -> Self {
        Self(vec![TokenWithSpan::wrap(Token::SingleQuotedString(text.into()))])
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|own| matches!(own.token, Token::Whitespace(_)))
    }

    /// Whether it has this word or name, in any letter case.
    pub fn mentions(&self, word: &str) -> bool {
        self.0.iter().any(
            |own| matches!(&own.token, Token::Word(own) if own.value.eq_ignore_ascii_case(word)),
        )
    }

    /// The greatest `n` of any `$n`.
    pub fn parameter_count(&self) -> usize {
        let numbers = self.0.iter().filter_map(|own| match &own.token {
            Token::Placeholder(name) => name.get(1..)?.parse::<u16>().ok(),
            _ => None,
        });
        numbers.max().unwrap_or(0).into()
    }

    /// It must be exactly one statement.
    pub fn parse(self, state: &SessionState) -> Result<Statement> {
        let (mut statements, mut materialized) =
            self.with_parser(state, |parser| parser.parse_statements())?;
        match (statements.pop_front(), statements.is_empty()) {
            (Some(statement), true) if materialized.0.is_empty() => Ok(statement),
            (Some(mut statement), true) => {
                visit(&mut statement, &mut materialized).map(|()| statement)
            }
            (Some(_), false) => Err(Error::sql("give one statement at a time")),
            (None, _) => Err(Error::sql("the text holds no statement")),
        }
    }

    pub(super) fn parse_part<T>(
        self,
        state: &SessionState,
        parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
    ) -> Result<T> {
        let parsed = self.with_parser(state, |outer| {
            let fragment = parse(&mut outer.parser)?;
            outer.parser.expect_token(&Token::EOF)?;
            Ok(fragment)
        });
        parsed.map(|(fragment, _)| fragment)
    }

    fn with_parser<T>(
        self,
        state: &SessionState,
        parse: impl FnOnce(&mut DFParser) -> Result<T, DataFusionError>,
    ) -> Result<(T, Materialized)> {
        let dialect = dialect_of(state)?;
        let tokens = spark::respell_using(self.0, is_spark_dialect(state.config_options()))?;
        let tokens = time_travel::respell(tokens, dialect.as_ref())?;
        let mut tokens =
            syntax::respell(tokens, dialect.as_ref(), is_spark_dialect(state.config_options()))?;
        let materialized = Materialized::take_from(&mut tokens);
        let builder = DFParserBuilder::new(tokens).with_dialect(dialect.as_ref());
        let mut parser = builder.with_recursion_limit(PARSER_RECURSION).build().plain()?;
        Ok((parse(&mut parser).plain()?, materialized))
    }
}

/// The parser takes `FROM t` and `FROM t SELECT * WHERE a`, but not `FROM t WHERE a`.
fn imply_select(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    use Keyword::{DELETE, FROM, INTERSECT, LATERAL, SELECT, SHOW, UNION, UPDATE, VIEW, WHERE};
    let (mut new, mut outer) = (Vec::with_capacity(tokens.len()), Vec::new());
    let (mut has_from, mut has_verb) = (false, false);
    let keyword = |own: &TokenWithSpan| {
        if let Token::Word(word) = &own.token { Some(word.keyword) } else { None }
    };
    for (at, token) in tokens.iter().enumerate() {
        let is_view = || {
            tokens[at + 1..]
                .iter()
                .find(|own| !matches!(own.token, Token::Whitespace(_)))
                .and_then(keyword)
                == Some(VIEW)
        };
        match &token.token {
            Token::LParen => outer.push((take(&mut has_from), take(&mut has_verb))),
            Token::RParen => (has_from, has_verb) = outer.pop().unwrap_or_default(),
            Token::VerticalBarRightAngleBracket => has_verb = true,
            Token::Word(word) => match word.keyword {
                FROM => has_from = true,
                SELECT | DELETE | UPDATE | SHOW => has_verb = true,
                UNION | INTERSECT => (has_from, has_verb) = (false, false),
                WHERE | LATERAL
                    if has_from && !has_verb && (word.keyword == WHERE || is_view()) =>
                {
                    new.extend(
                        [Token::make_keyword("SELECT"), Token::Mul].map(TokenWithSpan::wrap),
                    );
                    has_verb = true;
                }
                _ => {}
            },
            _ => {}
        }
        new.push(token.clone());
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
