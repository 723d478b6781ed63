//! Spark's functions of text, where DataFusion's give other values.

use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::{Expr, cast, lit};
use itertools::izip;
use regex::Regex;

use super::coercion::type_of;
use super::rounding::round;
use super::text::text;
use crate::intrinsic::Intrinsic;

/// Only a space starts a word.
pub(super) static INITCAP: Intrinsic = Intrinsic::new("spark_initcap", |columns, _| {
    let capitalize = |word: &str| {
        let mut signs = word.chars();
        // The capital of ß is two letters, of which the second stays small.
        let mut capital = signs.next().into_iter().flat_map(char::to_uppercase);
        let first = capital.next();
        String::from_iter(
            first.into_iter().chain(capital.flat_map(char::to_lowercase)).chain(signs),
        )
    };
    let texts = columns[0].as_string::<i32>().iter();
    let words = |text: &str| text.to_lowercase().split_inclusive(' ').map(capitalize).collect();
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
