//! Java's patterns for dates and times, such as `yyyy-MM-dd`, as those of `strftime`.

use datafusion::sql::sqlparser::ast::{Expr, Value, ValueWithSpan};
use itertools::Itertools;

use crate::{Error, Result};

pub(super) fn translate(pattern: &Expr) -> Result<Expr> {
    let Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(java), .. }) = pattern else {
        return Err(Error::sql(
            "the pattern of a date must be written as a string, such as 'yyyy-MM-dd'",
        ));
    };
    let (mut new, mut is_quoted) = (String::new(), false);
    for (count, sign) in java.chars().dedup_with_count() {
        if sign == '\'' {
            is_quoted ^= count % 2 == 1;
            new += &"'".repeat(count / 2);
        } else if is_quoted || !(sign.is_ascii_alphabetic() || "[]#{}".contains(sign)) {
            new += &sign.to_string().replace('%', "%%").repeat(count);
        } else {
            let letters = sign.to_string().repeat(count);
            new += field(sign, count).ok_or_else(|| {
                Error::unsupported(format!("'{letters}' in the pattern of a date"))
            })?;
        }
    }
    Ok(Expr::value(Value::SingleQuotedString(new)))
}

/// What to add to a text, and a pattern for the whole. The parser would drop a time that lacks a part.
pub(super) fn completed(pattern: &str) -> (String, String) {
    let (mut defaults, mut whole, plain) =
        (String::new(), pattern.to_owned(), pattern.replace("%%", "").replace("%-", "%"));
    let has = |letters: &str| letters.chars().any(|letter| plain.contains(&format!("%{letter}")));
    for (is_given, field, default) in [
        (has("Yy"), "%Y", "1970"),
        (has("mbBj"), "%m", "1"),
        (has("dj"), "%d", "1"),
        (has("HI"), "%H", "0"),
        (has("p") || !has("I"), "%p", "AM"),
        (has("M"), "%M", "0"),
        (has("S"), "%S", "0"),
    ] {
        if !is_given {
            defaults.extend(["|", default]);
            whole.extend(["|", field]);
        }
    }
    (defaults, whole)
}

fn field(letter: char, count: usize) -> Option<&'static str> {
    let by_count: &[&str] = match letter {
        'y' => &["%-Y", "%y", "", "%Y"],
        'M' | 'L' => &["%-m", "%m", "%b", "%B"],
        'd' => &["%-d", "%d"],
        'D' => &["%-j", "", "%j"],
        'E' => &["%a", "%a", "%a", "%A"],
        'Q' | 'q' => &["%q"],
        'H' => &["%-H", "%H"],
        'h' => &["%-I", "%I"],
        'm' => &["%-M", "%M"],
        's' => &["%-S", "%S"],
        'S' => &["", "", "%3f", "", "", "%6f", "", "", "%9f"],
        'a' => &["%p"],
        'Z' => &["%z", "%z", "%z"],
        'x' => &["", "%z", "%:z"],
        _ => &[],
    };
    by_count.get(count - 1).copied().filter(|field| !field.is_empty())
}
