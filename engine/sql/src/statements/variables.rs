//! `$name` and `${name}`. A value becomes one literal, or a part of the quoted text that names it,
//! so it can never become other SQL.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use pelton_base::{Error, Result};
use regex::Regex;

#[derive(Clone, Default)]
struct Variables(BTreeMap<String, String>);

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

impl Variables {
    /// Hive's scripts can put a namespace before a name.
    fn get(&self, name: &str) -> Option<&String> {
        let name = name.to_lowercase();
        let bare = ["hivevar:", "hiveconf:"].iter().find_map(|space| name.strip_prefix(space));
        self.0.get(bare.unwrap_or(&name))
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
    let variables = state.config().get_extension::<Variables>().unwrap_or_default();
    let (mut new, mut marks) = (Vec::with_capacity(tokens.len()), 0);
    let mut tokens = tokens.into_iter().peekable();
    while let Some(TokenWithSpan { mut token, span }) = tokens.next() {
        let mut value = None;
        match &mut token {
            Token::Placeholder(mark) if mark == "?" => {
                marks += 1;
                *mark = format!("${marks}");
            }
            Token::Placeholder(mark)
                if mark == "$" && tokens.next_if(|next| next.token == Token::LBrace).is_some() =>
            {
                let name = tokens.by_ref().take_while(|next| next.token != Token::RBrace);
                value = Some(
                    variables
                        .required(&String::from_iter(name.map(|part| part.token.to_string())))?,
                );
            }
            Token::Placeholder(name) => value = variables.get(&name[1..]),
            Token::SingleQuotedString(text)
            | Token::DoubleQuotedString(text)
            | Token::EscapedStringLiteral(text) => variables.fill(text)?,
            Token::Word(word) if word.quote_style.is_some() => variables.fill(&mut word.value)?,
            _ => {}
        }
        match value {
            Some(value) => {
                new.extend(literal(value).into_iter().map(|token| TokenWithSpan { token, span }))
            }
            None => new.push(TokenWithSpan { token, span }),
        }
    }
    Ok(new)
}
