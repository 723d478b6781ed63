//! Spark's functions over regular expressions, which `datafusion-spark` lacks.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, ListBuilder, StringBuilder};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, exec_datafusion_err, exec_err, not_impl_err};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use itertools::izip;
use regex::{Captures, Regex};

/// Gives the items of one row's result, from its text, its replacement if any, and its number.
type Work = fn(&Regex, &str, &str, i64) -> Result<Vec<String>>;

pub static FUNCTIONS: LazyLock<[Arc<ScalarUDF>; 4]> = LazyLock::new(|| {
    let (text, list) = (DataType::Utf8, DataType::new_list(DataType::Utf8, true));
    [
        function("split", 2, list.clone(), split),
        function("regexp_extract_all", 2, list, |regex, text, _, group| {
            extract(regex, text, group, usize::MAX)
        }),
        function("regexp_extract", 2, text.clone(), |regex, text, _, group| {
            extract(regex, text, group, 1)
        }),
        function("regexp_replace", 3, text, substitute),
    ]
});

/// It takes so many strings, of which the second is the pattern, and a number.
fn function(name: &str, strings: usize, result: DataType, work: Work) -> Arc<ScalarUDF> {
    let types = [vec![DataType::Utf8; strings], vec![DataType::Int64]].concat();
    let gives_lists = result.is_list();
    let evaluate = move |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        let text = |at: usize| columns[at].as_string::<i32>();
        let (mut lists, mut texts) = (ListBuilder::new(StringBuilder::new()), StringBuilder::new());
        let mut latest: Option<(&str, Regex)> = None;
        for row in
            izip!(text(0), text(1), text(strings - 1), columns[strings].as_primitive::<Int64Type>())
        {
            let items = match row {
                (Some(text), Some(pattern), Some(other), Some(number)) => {
                    let regex = match latest.take() {
                        Some((kept, regex)) if kept == pattern => regex,
                        _ => Regex::new(&from_java(pattern, false)?)
                            .map_err(|cause| exec_datafusion_err!("{cause}"))?,
                    };
                    check_line_end(&regex, text)?;
                    Some(work(&latest.insert((pattern, regex)).1, text, other, number)?)
                }
                _ => None,
            };
            match gives_lists {
                true => lists.append_option(items.map(|items| items.into_iter().map(Some))),
                false => texts.append_option(items.map(|items| items.concat())),
            }
        }
        let column: ArrayRef =
            if gives_lists { Arc::new(lists.finish()) } else { Arc::new(texts.finish()) };
        Ok(column.into())
    };
    create_udf(name, types, result, Volatility::Immutable, Arc::new(evaluate)).into()
}

/// Java's `\p{Alpha}` and its kin.
const ASCII_CLASSES: &[&str] = &[
    "alnum", "alpha", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space",
    "upper", "xdigit",
];

/// Java's `\d`, `\s` and `\w` are ASCII, its `.` matches no kind of line break, and its `$` also
/// matches before one that ends the text. Only a test can take that line break into the match.
pub fn from_java(pattern: &str, is_test: bool) -> Result<String> {
    let has_flag = |flag: char| {
        let mut groups = pattern.split("(?").skip(1);
        groups.any(|rest| rest.chars().take_while(char::is_ascii_alphabetic).any(|own| own == flag))
    };
    if has_flag('i')
        && !has_flag('u')
        && pattern.chars().any(|own| !own.is_ascii() && (own.is_lowercase() || own.is_uppercase()))
    {
        return not_impl_err!("(?i) with a letter that is not ASCII. Write (?iu)");
    }
    // In Rust's syntax it swaps greedy and lazy.
    if has_flag('U') {
        return not_impl_err!("the flag (?U) in a regular expression");
    }
    let (mut new, mut signs, mut open_classes) = (String::new(), pattern.chars(), 0_usize);
    while let Some(sign) = signs.next() {
        match sign {
            '\\' => match signs.next() {
                Some('d') => new += "[0-9]",
                Some('D') => new += "[^0-9]",
                Some('s') => new += "[[:space:]]",
                Some('S') => new += "[[:^space:]]",
                Some('v') => new += r"[\n\x0B\f\r\x85\u2028\u2029]",
                Some('w') => new += "[[:word:]]",
                Some('W') => new += "[[:^word:]]",
                Some(kind @ ('p' | 'P'))
                    if let Some((name, rest)) = signs.as_str().split_once('}')
                        && let name = name.trim_start_matches('{').to_lowercase()
                        && ASCII_CLASSES.contains(&name.as_str()) =>
                {
                    new += &format!("[[:{}{name}:]]", if kind == 'P' { "^" } else { "" });
                    signs = rest.chars();
                }
                // In Rust's syntax these two are the ends of a word.
                Some(plain @ ('<' | '>')) => new.push(plain),
                other => new.extend([sign].into_iter().chain(other)),
            },
            '*' | '+' | '?' if open_classes == 0 && signs.as_str().starts_with('+') => {
                return not_impl_err!("a possessive quantifier in a regular expression");
            }
            '{' if open_classes == 0 && is_possessive_count(&new, signs.as_str()) => {
                return not_impl_err!("a possessive quantifier in a regular expression");
            }
            // In Rust's syntax these two, doubled, are operations on classes.
            '-' | '~' if open_classes > 0 && signs.as_str().starts_with(sign) => {
                return not_impl_err!(
                    "{sign}{sign} in a class of characters. Write \\{sign} for the sign itself"
                );
            }
            '.' if open_classes == 0 && !has_flag('s') => new += r"[^\n\r\x85\u2028\u2029]",
            '$' if open_classes == 0 && is_test && !has_flag('m') => new += r"(?:\r\n|\n|\r)?$",
            _ => {
                open_classes += usize::from(sign == '[');
                open_classes = open_classes.saturating_sub((sign == ']').into());
                new.push(sign);
            }
        }
    }
    Ok(new)
}

/// Whether a `{` between these two texts starts a count such as `{1,3}+`.
fn is_possessive_count(before: &str, after: &str) -> bool {
    let rest = after.trim_start_matches(|sign: char| sign.is_ascii_digit() || sign == ',');
    rest.starts_with("}+") && !before.ends_with(r"\x")
}

/// As in Java, an empty match can follow one that is not empty.
fn matches<'a>(regex: &'a Regex, text: &'a str) -> impl Iterator<Item = Captures<'a>> {
    std::iter::successors(regex.captures(text), |last| {
        let end = last.get_match().end();
        let step =
            if last.get_match().is_empty() { text[end..].chars().next()?.len_utf8() } else { 0 };
        regex.captures_at(text, end + step)
    })
}

/// Fails where Java's `$` would match before the line break that ends the text.
fn check_line_end(regex: &Regex, text: &str) -> Result<()> {
    let line = text.strip_suffix("\r\n").or(text.strip_suffix(['\n', '\r']));
    let Some(line) = line.filter(|_| regex.as_str().contains('$')) else { return Ok(()) };
    let starts = |text| regex.find_iter(text).map(|found| found.start());
    if starts(line).zip(starts(text)).filter(|(a, b)| a == b).count() < starts(line).count() {
        return exec_err!("a $ cannot match before the line break that ends a text. Trim it first");
    }
    Ok(())
}

fn split(regex: &Regex, text: &str, _: &str, limit: i64) -> Result<Vec<String>> {
    let most = if limit > 0 { limit as usize } else { usize::MAX };
    // An empty match at the start gives no empty item. Spark also leaves out an empty pattern's last.
    let end = text.len() + usize::from(!regex.as_str().is_empty());
    let cuts = matches(regex, text)
        .map(|found| found.get_match())
        .filter(|cut| !cut.is_empty() || (1..end).contains(&cut.start()));
    let (mut items, mut start) = (Vec::new(), 0);
    for cut in cuts.take(most - 1) {
        items.push(text[start..cut.start()].into());
        start = cut.end();
    }
    items.push(text[start..].into());
    Ok(items)
}

fn group<'a>(found: &Captures<'a>, number: i64) -> Result<&'a str> {
    match usize::try_from(number) {
        Ok(number) if number < found.len() => Ok(found.get(number).map_or("", |own| own.as_str())),
        _ => exec_err!("the regular expression has no group {number}"),
    }
}

fn extract(regex: &Regex, text: &str, number: i64, most: usize) -> Result<Vec<String>> {
    matches(regex, text).take(most).map(|found| group(&found, number).map(Into::into)).collect()
}

/// A piece of what replaces a match.
pub enum Piece {
    Text(String),
    Group(usize),
}

/// In `new`, `$1` is one of so many `groups`, and a backslash takes the next sign as it is.
pub fn pieces_of(new: &str, groups: usize) -> Result<Vec<Piece>> {
    let (mut pieces, mut text, mut signs) = (Vec::new(), String::new(), new.chars().peekable());
    while let Some(sign) = signs.next() {
        if sign != '$' {
            text.extend(if sign == '\\' { signs.next() } else { Some(sign) });
            continue;
        }
        let Some(mut number) = signs.next().and_then(|digit| digit.to_digit(10)) else {
            return exec_err!("in a replacement, a $ must come before a group's number");
        };
        while let Some(longer) =
            signs.peek().and_then(|digit| Some(10 * number + digit.to_digit(10)?))
            && (longer as usize) < groups
        {
            number = longer;
            signs.next();
        }
        pieces.extend([Piece::Text(std::mem::take(&mut text)), Piece::Group(number as usize)]);
    }
    pieces.push(Piece::Text(text));
    Ok(pieces)
}

fn substitute(regex: &Regex, text: &str, new: &str, _: i64) -> Result<Vec<String>> {
    let (mut result, mut start) = (String::new(), 0);
    let mut matches = matches(regex, text).peekable();
    let pieces = matches.peek().map(|found| pieces_of(new, found.len())).transpose()?;
    for found in matches {
        result += &text[start..found.get_match().start()];
        start = found.get_match().end();
        for piece in pieces.iter().flatten() {
            result += match piece {
                Piece::Text(text) => text,
                Piece::Group(number) => group(&found, *number as i64)?,
            };
        }
    }
    Ok(vec![result + &text[start..]])
}
