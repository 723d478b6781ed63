//! Reads a statement's tokens from left to right.

use std::str::FromStr;

use datafusion::execution::SessionState;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{Ident, ObjectName};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use pelton_base::error::Plain;
use pelton_base::{Error, Result};

use super::{Name, PartitionClause, Properties};
use crate::Resolver;
use crate::statements::Sql;
use crate::statements::catalog::as_path;

/// A phrase is words and signs with a space between each, such as `IF NOT EXISTS`.
#[derive(Clone)]
pub(super) struct Cursor<'a> {
    tokens: &'a [TokenWithSpan],
    at: usize,
    pub state: &'a SessionState,
    pub resolver: &'a dyn Resolver,
}

fn is(token: &Token, word: &str) -> bool {
    match token {
        Token::Word(own) => own.quote_style.is_none() && own.value.eq_ignore_ascii_case(word),
        Token::Comma
        | Token::LParen
        | Token::RParen
        | Token::Period
        | Token::Eq
        | Token::Mul
        | Token::Lt
        | Token::Gt
        | Token::Colon => word.len() == 1 && token.to_string() == word,
        _ => false,
    }
}

impl<'a> Cursor<'a> {
    pub fn new(sql: &'a Sql, state: &'a SessionState, resolver: &'a dyn Resolver) -> Self {
        let mut cursor = Self { tokens: &sql.0, at: 0, state, resolver };
        cursor.skip_spaces();
        cursor
    }

    fn skip_spaces(&mut self) {
        while self.peek().is_some_and(|next| matches!(next.token, Token::Whitespace(_))) {
            self.at += 1;
        }
    }

    pub fn peek(&self) -> Option<&'a TokenWithSpan> {
        self.tokens.get(self.at)
    }

    fn advance(&mut self) {
        self.at += 1;
        self.skip_spaces();
    }

    pub fn is_at_end(&self) -> bool {
        self.peek().is_none()
    }

    pub fn take(&mut self, phrase: &str) -> bool {
        let start = self.at;
        for word in phrase.split(' ') {
            if !self.peek().is_some_and(|next| is(&next.token, word)) {
                self.at = start;
                return false;
            }
            self.advance();
        }
        true
    }

    pub fn take_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.take(phrase))
    }

    pub fn is_at(&self, phrase: &str) -> bool {
        self.clone().take(phrase)
    }

    pub fn is_at_any(&self, phrases: &[&str]) -> bool {
        self.clone().take_any(phrases)
    }

    pub fn unexpected(&self, wanted: &str) -> Error {
        Error::sql(match self.peek() {
            Some(found) if found.token == Token::SemiColon => "give one statement at a time".into(),
            Some(found) => format!(
                "syntax error: expected {wanted}, found {}{}",
                found.token, found.span.start
            ),
            None => format!("syntax error: expected {wanted}, found the end of the statement"),
        })
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.take(phrase) { Ok(()) } else { Err(self.unexpected(phrase)) }
    }

    pub fn end(&self) -> Result<()> {
        if self.is_at_end() { Ok(()) } else { Err(self.unexpected("the end of the statement")) }
    }

    /// Fails if one of these clauses comes next.
    pub fn refuse(&self, phrases: &[&str]) -> Result<()> {
        phrases
            .iter()
            .find(|phrase| self.is_at(phrase))
            .map_or(Ok(()), |phrase| Err(Error::unsupported(format!("{phrase} in this statement"))))
    }

    /// All up to one of the phrases or a closing bracket, outside any brackets and `CASE`.
    pub fn until(&mut self, phrases: &[&str]) -> Sql {
        let (start, mut depth, mut cases, mut last) = (self.at, 0, 0, None);
        while let Some(TokenWithSpan { token, .. }) = self.peek() {
            let is_outside = depth == 0 && last != Some(&Token::Period);
            match token {
                _ if is_outside && cases == 0 && self.is_at_any(phrases) => break,
                Token::RParen | Token::RBracket | Token::RBrace | Token::SemiColon
                    if depth == 0 =>
                {
                    break;
                }
                Token::LParen | Token::LBracket | Token::LBrace => depth += 1,
                Token::RParen | Token::RBracket | Token::RBrace => depth -= 1,
                _ if is_outside && is(token, "CASE") => cases += 1,
                _ if is_outside && cases > 0 && is(token, "END") => cases -= 1,
                _ => {}
            }
            last = Some(token);
            self.advance();
        }
        Sql(self.tokens[start..self.at].to_vec())
    }

    pub fn since_start(&self) -> Sql {
        Sql(self.tokens[..self.at].to_vec())
    }

    /// All that has been read since `earlier`.
    pub fn since(&self, earlier: &Self) -> Sql {
        Sql(self.tokens[earlier.at..self.at].to_vec())
    }

    /// One expression, in brackets, which ends as `until` says.
    pub fn expression(&mut self, ends: &[&str]) -> Result<Sql> {
        let sql = self.until(ends);
        if sql.is_empty() {
            return Err(self.unexpected("an expression"));
        }
        sql.clone().parse_part(self.state, |parser| parser.parse_expr())?;
        Ok(Sql::fill("(?)", &[&sql]))
    }

    /// Items in brackets, with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let mut items = vec![item(self)?];
        while self.take(",") {
            items.push(item(self)?);
        }
        self.expect(")").map(|()| items)
    }

    fn token<T>(
        &mut self,
        wanted: &str,
        read: impl FnOnce(&TokenWithSpan) -> Option<T>,
    ) -> Result<T> {
        let found = self.peek().and_then(read).ok_or_else(|| self.unexpected(wanted))?;
        self.advance();
        Ok(found)
    }

    pub fn text(&mut self) -> Result<String> {
        self.token("text in quotes", |next| match &next.token {
            Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => {
                Some(text.clone())
            }
            Token::DollarQuotedString(text) => Some(text.value.clone()),
            _ => None,
        })
    }

    pub fn number<T: FromStr>(&mut self) -> Result<T> {
        self.token("a number", |next| {
            if let Token::Number(digits, _) = &next.token { digits.parse().ok() } else { None }
        })
    }

    fn identifier(&mut self) -> Result<Ident> {
        self.token("a name", |next| {
            if let Token::Word(word) = &next.token { Some(word.to_ident(next.span)) } else { None }
        })
    }

    /// A name as it is spelt.
    pub fn word(&mut self) -> Result<String> {
        self.identifier().map(|name| name.value)
    }

    /// Names with dots between them.
    pub fn words(&mut self) -> Result<Vec<Ident>> {
        let mut words = vec![self.identifier()?];
        while self.take(".") {
            words.push(self.identifier()?);
        }
        Ok(words)
    }

    /// A name, after any catalog's.
    pub fn database(&mut self) -> Result<String> {
        let own = &self.state.config_options().catalog.default_catalog;
        let name = match &self.words()?[..] {
            [name] => name.clone(),
            [catalog, name]
                if ["spark_catalog", own].contains(&catalog.value.to_lowercase().as_str()) =>
            {
                name.clone()
            }
            other => return Err(Error::sql(format!("there is no catalog '{}'", other[0].value))),
        };
        Ok(if name.quote_style.is_some() { name.value } else { name.value.to_lowercase() })
    }

    pub fn name(&mut self) -> Result<Name> {
        let start = self.clone();
        let parts = self
            .text()
            .map(|path| vec![Ident::with_quote('\'', path)])
            .or_else(|_| self.words())?;
        let name = ObjectName::from(parts);
        let (is_path, normalize) = (
            as_path(&name).is_some(),
            self.state.config_options().sql_parser.enable_ident_normalization,
        );
        Ok(Name {
            reference: object_name_to_table_reference(name, normalize).plain()?,
            is_path,
            sql: self.since(&start),
        })
    }

    /// Text in quotes, a number, or words with dots between them.
    pub fn setting(&mut self) -> Result<String> {
        let words = |sql: &mut Self| {
            Ok::<_, Error>(
                Vec::from_iter(sql.words()?.into_iter().map(|word| word.value)).join("."),
            )
        };
        self.text().or_else(|_| self.number()).or_else(|_| words(self))
    }

    /// `(key = value, key value)`
    pub fn properties(&mut self) -> Result<Properties> {
        let pairs = self.list(|sql| {
            let key = sql.setting()?;
            sql.take("=");
            Ok((key, sql.setting()?))
        });
        Ok(pairs?.into_iter().collect())
    }

    /// It is empty if no such clause comes next.
    pub fn partition(&mut self) -> Result<PartitionClause> {
        if !self.take("PARTITION") {
            return Ok(Vec::new());
        }
        self.list(|sql| {
            Ok((sql.word()?, sql.take("=").then(|| sql.expression(&[","])).transpose()?))
        })
    }
}
