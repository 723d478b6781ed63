//! `IDENTIFIER('text')`, which stands for the name in its text and never for other SQL.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use itertools::Itertools;
use pelton_base::{Error, Result};

use super::Declared;
use crate::spark::SparkSyntax;

/// The text of strings and variables, with `||` or nothing between them.
fn text_of(parts: &[TokenWithSpan], declared: &Declared) -> Option<String> {
    let part = |own: &TokenWithSpan| match &own.token {
        Token::Whitespace(_) | Token::StringConcat => Some(String::new()),
        Token::SingleQuotedString(text) => Some(text.clone()),
        Token::Word(name) => {
            Some(declared.variables.get(&name.value.to_lowercase())?.value.try_as_str()??.into())
        }
        _ => None,
    };
    parts.iter().map(part).collect()
}

pub(in crate::statements) fn spell_identifiers(
    tokens: Vec<TokenWithSpan>,
    declared: &Declared,
) -> Result<Vec<TokenWithSpan>> {
    let (mut new, mut at) = (Vec::with_capacity(tokens.len()), 0);
    while let Some(own) = tokens.get(at) {
        at += 1;
        let is_clause = matches!(&own.token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("identifier"))
            && tokens.get(at).is_some_and(|next| next.token == Token::LParen);
        let end = is_clause
            .then(|| tokens[at..].iter().position(|next| next.token == Token::RParen))
            .flatten();
        // A table of that name can have a list of columns.
        let Some((end, text)) =
            end.and_then(|end| Some((end, text_of(&tokens[at + 1..at + end], declared)?)))
        else {
            new.push(own.clone());
            continue;
        };
        let path = Parser::new(&SparkSyntax)
            .try_with_sql(&text)
            .and_then(|mut sql| sql.parse_multipart_identifier());
        let path = path.map_err(|_| {
            Error::sql(format!("IDENTIFIER{} takes a name, and '{text}' is none", own.span.start))
        })?;
        let words = path.iter().map(|name| match Token::make_word(&name.value, name.quote_style) {
            Token::Word(mut word) => {
                word.keyword = datafusion::sql::sqlparser::keywords::Keyword::NoKeyword;
                Token::Word(word)
            }
            other => other,
        });
        new.extend(
            Itertools::intersperse(words, Token::Period)
                .map(|token| TokenWithSpan { token, span: own.span }),
        );
        at += end + 1;
    }
    Ok(new)
}
