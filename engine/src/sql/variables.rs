//! `$name`. Its value takes its place as one literal, so it can never become other SQL.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::{Error, Result, Session};

#[derive(Clone, Default)]
struct Variables(BTreeMap<String, String>);

impl Session {
    /// Lets `$name` stand for a value in later statements, wherever a literal or a path can. It is a
    /// number if it is written as one, such as `-1.5` but not `007`, and otherwise text.
    pub fn set_variable(&self, name: &str, value: &str) -> Result<()> {
        let is_word = name.chars().all(|sign| sign.is_alphanumeric() || sign == '_');
        if !is_word || !name.starts_with(|first: char| !first.is_ascii_digit()) {
            return Err(Error::setting(format!(
                "a variable's name is a word, and '{name}' is not"
            )));
        }
        self.edit(|state| {
            let mut all =
                state.config().get_extension::<Variables>().as_deref().cloned().unwrap_or_default();
            all.0.insert(name.to_lowercase(), value.into());
            state.config_mut().set_extension(Arc::new(all));
            Ok(())
        })
    }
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

/// Also numbers each `?`, as `$1` and so on.
pub(super) fn substitute(tokens: Vec<TokenWithSpan>, state: &SessionState) -> Vec<TokenWithSpan> {
    if !tokens.iter().any(|sign| matches!(sign.token, Token::Placeholder(_))) {
        return tokens;
    }
    let (variables, mut numbers) =
        (state.config().get_extension::<Variables>().unwrap_or_default(), 1..);
    let replace = |TokenWithSpan { token, span }| {
        let new = match &token {
            Token::Placeholder(mark) if mark == "?" => {
                numbers.next().map(|number: u64| vec![Token::Placeholder(format!("${number}"))])
            }
            Token::Placeholder(name) => {
                variables.0.get(&name[1..].to_lowercase()).map(|value| literal(value))
            }
            _ => None,
        };
        new.unwrap_or_else(|| vec![token])
            .into_iter()
            .map(move |token| TokenWithSpan { token, span })
    };
    tokens.into_iter().flat_map(replace).collect()
}
