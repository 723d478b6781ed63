//! Spark's functions of text, where DataFusion's give other values.

use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, exec_err, not_impl_err};
use datafusion::logical_expr::{Expr, cast, lit};
use itertools::izip;
use regex::Regex;

use super::coercion::type_of;
use super::plain::by_rows;
use super::rounding::round;
use super::text::text;
use crate::intrinsic::Intrinsic;

/// Only a space starts a word.
pub(super) static INITCAP: Intrinsic = Intrinsic::new("spark_initcap", |columns, _| {
    let capitalize = |word: &str| {
        let (Some(own), small) = (word.chars().next(), word.to_lowercase()) else {
            return String::new();
        };
        // The capital of ß is two letters, of which the second stays small.
        let mut capital = own.to_uppercase();
        let first = match (own, capital.next()) {
            // A sign for two letters has a form with one capital, and Georgian starts words with none.
            ('Ǆ'..='ǆ', _) => Some('ǅ'),
            ('Ǉ'..='ǉ', _) => Some('ǈ'),
            ('Ǌ'..='ǌ', _) => Some('ǋ'),
            ('Ǳ'..='ǳ', _) => Some('ǲ'),
            ('ა'..='ჿ', _) => Some(own),
            (_, capital) => capital,
        };
        let rest = small.chars().skip(own.to_lowercase().len());
        String::from_iter(first.into_iter().chain(capital.flat_map(char::to_lowercase)).chain(rest))
    };
    let texts = columns[0].as_string::<i32>().iter();
    let words = |text: &str| text.split_inclusive(' ').map(capitalize).collect();
    Ok(Arc::new(texts.map(|text| text.map::<String, _>(words)).collect::<StringArray>()))
});

/// The position of a conversion's argument and its places, if it has them, and its letter.
static CONVERSION: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"%(\d+\$|<)?[-#+ 0,(]*\d*(?:\.(\d+))?([a-zA-Z%])").ok());

/// Casts the values of `format_string`, which would write a decimal without its point.
pub(super) fn cast_formatted(format: &Expr, values: &mut [Expr], schema: &DFSchema) -> Result<()> {
    let written = format.as_literal().and_then(ScalarValue::try_as_str).flatten();
    let mut letters = vec![String::new(); values.len()];
    let mut places = vec![None; values.len()];
    let (mut next, mut latest) = (0, 0);
    for found in CONVERSION.iter().flat_map(|own| own.captures_iter(written.unwrap_or_default())) {
        latest = match found.get(1).map(|own| own.as_str()) {
            _ if matches!(&found[3], "%" | "n") => continue,
            Some("<") => latest,
            Some(position) => {
                position.trim_end_matches('$').parse().unwrap_or(0_usize).wrapping_sub(1)
            }
            None => {
                next += 1;
                next - 1
            }
        };
        letters.get_mut(latest).into_iter().for_each(|own| *own += &found[3].to_lowercase());
        if let Some(own) = places.get_mut(latest) {
            *own = found.get(2).and_then(|digits| digits.as_str().parse::<i32>().ok());
        }
    }
    for (value, letters, places) in izip!(values, letters, places) {
        let kind = type_of(value, schema);
        let is_number = kind.is_floating() || kind.is_decimal();
        if !(is_number || kind.is_temporal()) || (written.is_some() && letters.is_empty()) {
            continue;
        }
        let all = |known: &str| written.is_some() && letters.chars().all(|own| known.contains(own));
        *value = match std::mem::take(value) {
            given if is_number && all("s") => text(given, &kind),
            // Java rounds a half up, and Rust to the even digit.
            given if is_number && letters == "f" => {
                let wide = if kind.is_floating() { DataType::Float64 } else { kind };
                round(cast(given, wide.clone()), &wide, lit(places.unwrap_or(6)))
            }
            given if kind.is_floating() && all("aefg") => cast(given, DataType::Float64),
            given if kind.is_decimal() && all("efg") => given,
            _ => return not_impl_err!("this format for a value of {kind}. Cast it to STRING"),
        };
    }
    Ok(())
}

/// Takes text, and what replaces capitals, small letters, digits and all else. A null replaces nothing.
pub(super) static MASK: Intrinsic = Intrinsic::new("spark_mask", |all, _| {
    by_rows::<StringArray, _>(all, |row| {
        let masks = [1, 2, 3, 4].map(|at| row.text(at));
        if let Some(long) = masks.iter().flatten().find(|own| own.chars().count() != 1) {
            return Some(exec_err!("a mask is one character, and '{long}' is not"));
        }
        let kind = |sign: char| {
            [sign.is_uppercase(), sign.is_lowercase(), sign.is_numeric()]
                .iter()
                .position(|own| *own)
                .unwrap_or(3)
        };
        let masked = row
            .text(0)?
            .chars()
            .map(|sign| masks[kind(sign)].and_then(|own| own.chars().next()).unwrap_or(sign));
        Some(Ok(String::from_iter(masked)))
    })
})
.taking_nulls();

/// Takes a pattern of `LIKE` and its escape. Gives the same pattern with a backslash for that.
pub(super) static LIKE_ESCAPE: Intrinsic = Intrinsic::new("spark_like_escape", |all, _| {
    by_rows::<StringArray, _>(all, |row| {
        let (pattern, escape) = (row.text(0)?, row.text(1)?);
        if escape.chars().count() > 1 {
            return Some(exec_err!("ESCAPE takes one character, and '{escape}' is not"));
        }
        let (mut signs, mut new) = (pattern.chars(), String::new());
        while let Some(sign) = signs.next() {
            match (escape.starts_with(sign), sign) {
                (true, _) if let Some(next) = signs.next() => {
                    new.extend("%_\\".contains(next).then_some('\\').into_iter().chain([next]))
                }
                (true, _) => {
                    return Some(exec_err!("the pattern '{pattern}' ends with its escape"));
                }
                (false, '\\') => new += r"\\",
                (false, _) => new.push(sign),
            }
        }
        Some(Ok(new))
    })
});

/// `raise_error`
pub(super) static RAISE: Intrinsic = Intrinsic::new("spark_raise_error", |all, kind| {
    match all[0].as_string::<i32>().iter().next() {
        Some(message) => exec_err!("{}", message.unwrap_or("null")),
        None => Ok(arrow::array::new_empty_array(kind)),
    }
})
.taking_nulls()
.making_nulls();
