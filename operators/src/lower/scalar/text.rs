//! The functions of strings. Each gives a number, or a part of a string that exists.

use arrow::datatypes::DataType;
use pelton_gpu::ir::Comparison::{Equal, Greater, Less};
use pelton_gpu::ir::Expr::Constant;
use pelton_gpu::ir::{Expr, Function, Literal};

use crate::lower::types::{Typed, integer};
use crate::lower::{Lowered, refuse};

/// A position past the end of any string.
pub(super) const END: Expr = Constant(i32::MAX as i128);

pub(super) fn like(text: Typed, pattern: Typed, any_case: bool) -> Lowered<Expr> {
    let function = match pattern.known_text() {
        _ if !any_case => Function::Like,
        Some(pattern) if pattern.is_ascii() => Function::LikeAnyCase,
        _ => return refuse!("ILIKE on the GPU needs a literal pattern in ASCII"),
    };
    Ok(function.of([text.matching(&DataType::Utf8)?, pattern.matching(&DataType::Utf8)?]))
}

/// `None` if there is no such function for these arguments.
pub(super) fn call(name: &str, text: Expr, rest: &[Typed]) -> Option<Expr> {
    let trim = |start, end| {
        let characters = rest.iter().filter(|own| own.known_text() != Some(" "));
        let arguments = [text.clone()].into_iter().chain(characters.map(|own| own.expr.clone()));
        Expr::Call(Function::Trim { start, end }, arguments.collect())
    };
    let of_text = rest.iter().all(|characters| characters.data_type.is_string());
    Some(match (name, rest) {
        ("character_length", []) => length(&text),
        ("octet_length", []) => Function::ByteLength.of([text]),
        ("bit_length", []) => Function::ByteLength.of([text]) * Constant(8),
        ("btrim", _) if of_text => trim(true, true),
        ("ltrim", _) if of_text => trim(true, false),
        ("rtrim", _) if of_text => trim(false, true),
        (_, [part]) if part.data_type.is_string() => search(name, text, part)?,
        _ if rest.iter().all(|number| number.data_type.is_integer()) => cut(name, text, rest)?,
        _ => return None,
    })
}

pub(super) fn length(text: &Expr) -> Expr {
    Function::CharacterLength.of([text.clone()])
}

pub(super) fn slice(text: Expr, from: Expr, to: Expr) -> Expr {
    Function::Slice.of([text, from, to])
}

fn search(name: &str, text: Expr, part: &Typed) -> Option<Expr> {
    let position = || Function::Position.of([text.clone(), part.expr.clone()]);
    let like = |before: &str, part: &str, after: &str| {
        let escaped = part.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_");
        let pattern = Literal::Text([before, &escaped, after].concat().into());
        Function::Like.of([text.clone(), Expr::Literal(pattern)])
    };
    Some(match (name, part.known_text()) {
        ("strpos", _) => position(),
        ("contains", Some(part)) => like("%", part, "%"),
        ("starts_with", Some(part)) => like("", part, "%"),
        ("ends_with", Some(part)) => like("%", part, ""),
        ("contains", None) => position().compare(Greater, Constant(0)),
        ("starts_with", None) => position().compare(Equal, Constant(1)),
        ("ends_with", None) => {
            let tail = slice(text.clone(), length(&text) - length(&part.expr), END);
            tail.compare(Equal, part.expr.clone())
        }
        _ => return None,
    })
}

fn cut(name: &str, text: Expr, numbers: &[Typed]) -> Option<Expr> {
    let by_sign = |number: &Typed, negative: Expr, otherwise: Expr| match number.known_integer() {
        Some(..0) => negative,
        Some(_) => otherwise,
        None => negative.when(number.expr.clone().compare(Less, Constant(0)), otherwise),
    };
    let from_zero = |start: &Typed| match start.known_integer() {
        Some(start) => integer(start - 1),
        None => start.expr.clone() - Constant(1),
    };
    Some(match (name, numbers) {
        ("substr", [start]) => slice(text, from_zero(start), END),
        ("substr", [start, count]) => match (start.known_integer(), count.known_integer()) {
            (Some(start), Some(count @ 0..)) => {
                slice(text, integer(start - 1), integer(start - 1 + count))
            }
            _ => {
                let present = !text.clone().is_null() & !start.expr.clone().is_null();
                let negative = count.expr.clone().compare(Less, Constant(0)) & present;
                let to = from_zero(start) + count.expr.clone();
                slice(text, from_zero(start), Function::FailIf.of([negative, to]))
            }
        },
        // Spark's, in which a negative start counts from the end.
        ("substring", [start, count @ ..]) => {
            let is_zero = start.expr.clone().compare(Equal, Constant(0));
            let from = Constant(0).when(is_zero, from_zero(start));
            let from = by_sign(start, length(&text) + start.expr.clone(), from);
            slice(text, from.clone(), count.first().map_or(END, |own| from + own.expr.clone()))
        }
        ("left", [count]) => {
            let to = by_sign(count, length(&text) + count.expr.clone(), count.expr.clone());
            slice(text, Constant(0), to)
        }
        ("right", [count]) => {
            let dropped = Function::Negate.of([count.expr.clone()]);
            let from = by_sign(count, dropped, length(&text) - count.expr.clone());
            slice(text, from, END)
        }
        _ => return None,
    })
}
