//! `$name` and `${name}`. A value becomes a literal, a part of quoted text or, as in Spark, a name or a
//! list of literals. So it can never become other SQL.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use pelton_base::{Error, Result};
use regex::Regex;

use super::Declared;
use crate::spark::{SparkSyntax, text_name};

#[derive(Clone, Default)]
struct Variables(BTreeMap<String, String>);

/// All that `$name` can stand for.
struct Values(Arc<Variables>, Arc<Declared>);

pub fn set_variable(state: &mut SessionState, name: &str, value: &str) -> Result<()> {
    let is_word = name.chars().all(|sign| sign.is_alphanumeric() || sign == '_');
    if !is_word || !name.starts_with(|first: char| !first.is_ascii_digit()) {
        return Err(Error::setting(format!("a variable's name is a word, and '{name}' is not")));
    }
    let mut all =
        state.config().get_extension::<Variables>().as_deref().cloned().unwrap_or_default();
    all.0.insert(name.to_lowercase(), value.into());
    state.config_mut().set_extension(Arc::new(all));
    Ok(())
}

/// For text that must mean the same in any session.
pub fn forget_variables(state: &mut SessionState) {
    state.config_mut().set_extension(Arc::new(Variables::default()));
    state.config_mut().set_extension(Arc::new(Declared::default()));
}

fn literal(value: &str) -> Vec<Token> {
    let digits = value.strip_prefix('-').unwrap_or(value);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_number =
        is_digits(whole) && is_digits(fraction) && (whole == "0" || !whole.starts_with('0'));
    let number = Token::Number(digits.into(), false);
    match is_number && digits.len() < 20 {
        false => vec![Token::SingleQuotedString(value.into())],
        true if digits == value => vec![number],
        true => vec![Token::LParen, Token::Minus, number, Token::RParen],
    }
}

/// The text of `SET` or `--hivevar` can also be a name, a literal in quotes, or a list of such literals.
fn as_written(value: &str) -> Vec<Token> {
    let tokens = Tokenizer::new(&SparkSyntax, value).tokenize().unwrap_or_default();
    let is_name = tokens.iter().all(|own| matches!(own, Token::Word(_) | Token::Period));
    let is_list = tokens.iter().all(|own| {
        matches!(
            own,
            Token::SingleQuotedString(_)
                | Token::DoubleQuotedString(_)
                | Token::Number(..)
                | Token::Comma
                | Token::Whitespace(_)
        )
    });
    let plain = |own| {
        if let Token::DoubleQuotedString(text) = own {
            Token::SingleQuotedString(text)
        } else {
            own
        }
    };
    if (is_name || is_list) && !tokens.is_empty() {
        tokens.into_iter().map(plain).collect()
    } else {
        literal(value)
    }
}

impl Values {
    fn tokens(&self, name: &str, value: &str) -> Vec<Token> {
        if self.1.texts.contains_key(&text_name(name)) { as_written(value) } else { literal(value) }
    }

    /// Hive's scripts can put a namespace before a name.
    fn get(&self, name: &str) -> Option<&String> {
        let name = text_name(name);
        self.1.texts.get(&name).or(self.0.0.get(&name))
    }

    fn required(&self, name: &str) -> Result<&String> {
        self.get(name).ok_or_else(|| {
            Error::sql(format!(
                "${{{name}}} has no value. Give it one with --var or set_variable, or if it is meant \
                 as it is written, put its text between $$ and $$"
            ))
        })
    }

    /// Replaces each `${name}` within quotes. `${1}` is left for regular expressions.
    fn fill(&self, text: &mut String) -> Result<()> {
        static NAME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\$\{([\p{Alphabetic}_][\w:.]*)\}").expect("the pattern is valid")
        });
        if !text.contains("${") {
            return Ok(());
        }
        let (mut filled, mut done) = (String::new(), 0);
        for found in NAME.captures_iter(text) {
            let place = found.get_match().range();
            filled.extend([&text[done..place.start], self.required(&found[1])?]);
            done = place.end;
        }
        text.replace_range(..done, &filled);
        Ok(())
    }
}

/// Also numbers each `?`, as `$1` and so on.
pub(super) fn substitute(
    tokens: Vec<TokenWithSpan>,
    state: &SessionState,
) -> Result<Vec<TokenWithSpan>> {
    let variables = Values(state.config().get_extension().unwrap_or_default(), Declared::of(state));
    let argument = |mark: String| {
        variables.1.variables.contains_key(&mark).then(|| vec![Token::make_word(&mark, Some('"'))])
    };
    let (mut new, mut marks, mut was_filled) = (Vec::with_capacity(tokens.len()), 0, false);
    let mut tokens = tokens.into_iter().peekable();
    while let Some(TokenWithSpan { mut token, span }) = tokens.next() {
        let mut value = None;
        match &mut token {
            Token::Placeholder(mark) if mark == "?" => {
                marks += 1;
                *mark = format!("${marks}");
                value = argument(mark.clone());
            }
            Token::Colon if let Some(Token::Word(name)) = tokens.peek().map(|next| &next.token) => {
                value = argument(format!(":{}", name.value.to_lowercase()));
                tokens.next_if(|_| value.is_some());
            }
            Token::Placeholder(mark)
                if mark == "$" && tokens.next_if(|next| next.token == Token::LBrace).is_some() =>
            {
                let name = tokens.by_ref().take_while(|next| next.token != Token::RBrace);
                let name = String::from_iter(name.map(|part| part.token.to_string()));
                value = Some(variables.tokens(&name, variables.required(&name)?));
            }
            Token::Placeholder(name) => value = variables.get(&name[1..]).map(|own| literal(own)),
            Token::SingleQuotedString(text)
            | Token::DoubleQuotedString(text)
            | Token::EscapedStringLiteral(text) => variables.fill(text)?,
            Token::Word(word) if word.quote_style.is_some() => variables.fill(&mut word.value)?,
            _ => {}
        }
        let is_filled =
            value.is_some() && matches!(&token, Token::Placeholder(mark) if mark == "$");
        for token in value.unwrap_or_else(|| vec![token]) {
            // In `sales_${region}` the value is a part of a name.
            if let (
                Some(TokenWithSpan { token: Token::Word(last), .. }),
                Token::Word(_) | Token::Number(..),
            ) = (new.last_mut(), &token)
                && (is_filled || was_filled)
                && last.quote_style.is_none()
            {
                (last.value, last.keyword) = (format!("{}{token}", last.value), Keyword::NoKeyword);
            } else {
                new.push(TokenWithSpan { token, span });
            }
        }
        was_filled = is_filled;
    }
    Ok(new)
}
