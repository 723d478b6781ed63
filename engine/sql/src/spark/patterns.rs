//! Writes and reads dates with Java's patterns, such as `yyyy-MM-dd`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use datafusion::common::{
    Result, ScalarValue, exec_datafusion_err, exec_err, not_impl_err, plan_err,
};
use datafusion::logical_expr::{Expr, cast, lit};
use datafusion_spark::function::string::concat;
use regex::Regex;

use crate::intrinsic::Intrinsic;
use crate::time::formats::java::{self, Piece};

/// Takes a pattern and a text, and gives the text if it has the digits that the pattern asks for. The
/// parser of `strftime` would take `24` for the year of `yyyy`.
pub(super) static FITTING: Intrinsic = Intrinsic::new("spark_fitting", check).with_constants(1);

fn pieces(pattern: &str) -> Result<Vec<Piece>> {
    java::pieces(pattern).or_else(|letters| not_impl_err!("'{letters}' in the pattern of a date"))
}

fn written(pattern: &Expr) -> Result<&str> {
    match pattern.as_literal().and_then(ScalarValue::try_as_str) {
        Some(Some(pattern)) => Ok(pattern),
        _ => plan_err!("the pattern of a date must be written as a string, such as 'yyyy-MM-dd'"),
    }
}

/// The pattern of `strftime` that writes the same.
pub(super) fn for_writing(pattern: &Expr) -> Result<Expr> {
    let new = java::strftime(&pieces(written(pattern)?)?);
    // Without a `%`, it would be taken for Java's once more.
    match new.contains('%') || !new.contains(char::is_alphabetic) {
        true => Ok(lit(new)),
        false => plan_err!("the pattern {pattern} has no field of a date"),
    }
}

/// A text and a pattern of `strftime`, in which the fields that were missing have Spark's defaults.
pub(super) fn for_reading(text: Expr, pattern: &Expr) -> Result<Vec<Expr>> {
    let pieces = pieces(written(pattern)?)?;
    let has = |letters: &str| {
        pieces
            .iter()
            .any(|own| matches!(own, Piece::Field(letter, ..) if letters.contains(*letter)))
    };
    // This reads a point and any number of digits.
    let mut whole = ["%3f", "%6f", "%9f"]
        .iter()
        .fold(java::strftime(&pieces), |whole, digits| whole.replace(&format!(".{digits}"), "%.f"));
    let (mut defaults, has_two_digits) =
        (String::new(), pieces.iter().any(|own| matches!(own, Piece::Field('y', 2, _))));
    for (is_missing, field, default) in [
        (has_two_digits, "%C", "20"),
        (!has("y"), "%Y", "1970"),
        (!has("MLD"), "%m", "1"),
        (!has("dD"), "%d", "1"),
        (!has("Hha"), "%H", "0"),
        (!has("Hh") && has("a"), "%I", "12"),
        (has("h") && !has("a"), "%p", "AM"),
        (!has("m"), "%M", "0"),
        (!has("s"), "%S", "0"),
    ] {
        if is_missing {
            defaults.extend(["|", default]);
            whole.extend(["|", field]);
        }
    }
    let text =
        FITTING.call(vec![lit(written(pattern)?), cast(text, DataType::Utf8)], DataType::Utf8);
    Ok(vec![concat().call(vec![text, lit(defaults)]), lit(whole)])
}

fn shape(piece: &Piece) -> String {
    match *piece {
        Piece::Text(ref text) => regex::escape(text),
        Piece::Field('M' | 'L', 3.., _) | Piece::Field('E' | 'a', ..) => "[a-z]+".into(),
        Piece::Field('Z' | 'x', ..) => "[-+][0-9:]+".into(),
        Piece::Field('S', most, _) => format!("[0-9]{{1,{most}}}"),
        Piece::Field(_, 1, _) => "[0-9]+".into(),
        Piece::Field(_, digits, _) => format!("[0-9]{{{digits}}}"),
    }
}

fn check(columns: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
    let pattern = columns[0].as_string::<i32>().value(0);
    let shapes = String::from_iter(pieces(pattern)?.iter().map(shape));
    let regex =
        Regex::new(&format!("(?i)^{shapes}$")).map_err(|cause| exec_datafusion_err!("{cause}"))?;
    match columns[1].as_string::<i32>().iter().flatten().find(|text| !regex.is_match(text)) {
        Some(text) => exec_err!("'{text}' does not fit the pattern '{pattern}'"),
        None => Ok(Arc::clone(&columns[1])),
    }
}
