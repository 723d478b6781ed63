//! How text is read under `dialect = 'spark'`.
//!
//! The parser's own dialect for Spark has no backslashes in strings, and reads `7 DIV 2 + 1` as
//! `7 DIV 3`.

use std::any::TypeId;

use datafusion::sql::sqlparser::ast::{Expr, UnaryOperator};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::typed;

#[derive(Debug)]
pub struct SparkSyntax;

macro_rules! supported {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for SparkSyntax {
    /// The parser keeps much for this type alone.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, sign: char) -> bool {
        sign == '`'
    }

    fn is_identifier_start(&self, sign: char) -> bool {
        sign.is_alphabetic() || sign == '_'
    }

    fn is_identifier_part(&self, sign: char) -> bool {
        sign.is_alphanumeric() || sign == '_'
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        let (sum, and) =
            (self.prec_value(Precedence::PlusMinus), self.prec_value(Precedence::Ampersand));
        match parser.peek_token_ref().token {
            Token::StringConcat => Some(Ok(sum)),
            Token::ShiftLeft | Token::ShiftRight => Some(Ok(sum.midpoint(and))),
            _ => None,
        }
    }

    /// The parser would read `~2 * 3` as `~6`.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let product = self.prec_value(Precedence::MulDivModOp);
        let operand = parser.consume_token(&Token::Tilde).then(|| parser.parse_subexpr(product))?;
        Some(operand.map(|own| Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr: own.into() }))
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        let name = if parser.parse_keyword(Keyword::DIV) {
            "quotient"
        } else if parser.consume_tokens(&[Token::ShiftRight, Token::Gt]) {
            "shift_unsigned"
        } else {
            return None;
        };
        Some(parser.parse_subexpr(precedence).map(|right| typed::call(name, [left.clone(), right])))
    }

    supported! {
        allow_extract_custom allow_extract_single_quotes supports_bang_not_operator
        supports_bitwise_shift_operators supports_cte_without_as supports_explain_with_utility_options
        supports_cross_join_constraint supports_extract_comma_syntax supports_interval_options supports_pipe_operator
        supports_filter_during_aggregation supports_from_first_select supports_group_by_expr
        supports_group_by_with_modifier supports_lambda_functions
        supports_left_associative_joins_without_parens supports_long_type_as_bigint supports_nested_comments
        supports_parens_around_table_factor supports_select_item_multi_column_alias
        supports_select_wildcard_except supports_string_literal_backslash_escape
        supports_string_literal_concatenation supports_struct_literal supports_values_as_table_factor
        supports_window_clause_named_window_reference supports_window_function_null_treatment_arg
    }
}

/// Takes the escapes out of quoted tokens, which still have them, and reads numbers such as `1.5D`.
pub fn read_literals(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let (mut read, mut tokens) = (Vec::new(), tokens.into_iter().peekable());
    while let Some(TokenWithSpan { token, span }) = tokens.next() {
        let suffix = tokens.peek().and_then(|next| type_of_suffix(&next.token));
        let new = match token {
            Token::SingleQuotedString(text) => vec![unescaped(&text, '\'')],
            Token::DoubleQuotedString(text) => vec![unescaped(&text, '"')],
            Token::SingleQuotedRawStringLiteral(text)
            | Token::DoubleQuotedRawStringLiteral(text) => vec![Token::SingleQuotedString(text)],
            Token::Word(word) if word.quote_style.is_some() => {
                vec![Token::make_word(&word.value.replace("``", "`"), word.quote_style)]
            }
            number @ Token::Number(..) if let Some(name) = suffix => {
                tokens.next();
                let cast = name
                    .into_iter()
                    .flat_map(|name| [Token::DoubleColon, Token::make_keyword(name)]);
                [number].into_iter().chain(cast).collect()
            }
            other => vec![other],
        };
        read.extend(new.into_iter().map(|token| TokenWithSpan { token, span }));
    }
    read
}

/// A decimal needs no cast.
fn type_of_suffix(token: &Token) -> Option<Option<&'static str>> {
    let Token::Word(word) = token else { return None };
    let types = [
        ("Y", Some("TINYINT")),
        ("S", Some("SMALLINT")),
        ("F", Some("FLOAT")),
        ("D", Some("DOUBLE")),
        ("BD", None),
    ];
    types
        .into_iter()
        .find(|(suffix, _)| word.quote_style.is_none() && word.value.eq_ignore_ascii_case(suffix))
        .map(|(_, name)| name)
}

fn unescaped(mut rest: &str, quote: char) -> Token {
    let mut text = String::new();
    while let Some(at) = rest.find(['\\', quote]) {
        text += &rest[..at];
        let after = &rest[at + 1..];
        let Some(next) = after.chars().next() else { break };
        let code = |start: usize, end: usize, radix| {
            let digits = after
                .get(start..end)
                .filter(|digits| digits.chars().all(|sign| sign.is_digit(radix)))?;
            Some((char::from_u32(u32::from_str_radix(digits, radix).ok()?)?, end))
        };
        let pair = || {
            let halves = [after.get(1..5)?, after.get(5..11)?.strip_prefix("\\u")?];
            let [high, low] = halves.map(|digits| u16::from_str_radix(digits, 16).ok());
            Some((char::decode_utf16([high?, low?]).next()?.ok()?, 11))
        };
        let coded = match next {
            'u' => code(1, 5, 16).or_else(pair),
            'U' => code(1, 9, 16),
            '0' | '1' => code(0, 3, 8),
            _ => None,
        };
        let named =
            "0bnrtZ".chars().zip("\0\x08\n\r\t\x1a".chars()).find(|(name, _)| *name == next);
        let (sign, length) =
            coded.unwrap_or((named.map_or(next, |(_, sign)| sign), next.len_utf8()));
        // These two are left for LIKE.
        text.extend(matches!(next, '%' | '_').then_some('\\').into_iter().chain([sign]));
        rest = &after[length..];
    }
    Token::SingleQuotedString(text + rest)
}
