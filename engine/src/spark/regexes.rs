//! Spark's functions over regular expressions, which `datafusion-spark` lacks.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListBuilder, StringBuilder};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use itertools::izip;
use regex::{Captures, Regex};

/// Gives the items of one row's result, from its text, its replacement if any, and its number.
type Work = fn(&Regex, &str, &str, i64) -> Result<Vec<String>>;

pub(super) fn functions() -> [Arc<ScalarUDF>; 4] {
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
}

/// It takes so many strings, of which the second is the pattern, and a number.
fn function(name: &str, strings: usize, result: DataType, work: Work) -> Arc<ScalarUDF> {
    let types = [vec![DataType::Utf8; strings], vec![DataType::Int64]].concat();
    let gives_lists = result.is_list();
    let evaluate = move |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        let text = |at: usize| columns[at].as_string::<i32>();
        let (mut lists, mut texts) = (ListBuilder::new(StringBuilder::new()), StringBuilder::new());
        let mut latest: Option<Regex> = None;
        for row in
            izip!(text(0), text(1), text(strings - 1), columns[strings].as_primitive::<Int64Type>())
        {
            let items = match row {
                (Some(text), Some(pattern), Some(other), Some(number)) => {
                    let kept = latest.take().filter(|regex| regex.as_str() == pattern);
                    let regex = kept
                        .map_or_else(|| Regex::new(pattern), Ok)
                        .map_err(|cause| exec_datafusion_err!("{cause}"))?;
                    Some(work(latest.insert(regex), text, other, number)?)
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

fn split(regex: &Regex, text: &str, _: &str, limit: i64) -> Result<Vec<String>> {
    let most = if limit > 0 { limit as usize } else { usize::MAX };
    // An empty match at either end gives no empty item.
    let cuts = regex
        .find_iter(text)
        .filter(|cut| !cut.is_empty() || (1..text.len()).contains(&cut.start()));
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
    regex
        .captures_iter(text)
        .take(most)
        .map(|found| group(&found, number).map(Into::into))
        .collect()
}

/// In `new`, `$1` is a group, and a backslash takes the next sign as it is.
fn substitute(regex: &Regex, text: &str, new: &str, _: i64) -> Result<Vec<String>> {
    let (mut result, mut start) = (String::new(), 0);
    for found in regex.captures_iter(text) {
        result += &text[start..found.get_match().start()];
        start = found.get_match().end();
        let mut signs = new.chars().peekable();
        while let Some(sign) = signs.next() {
            if sign != '$' {
                result.extend(if sign == '\\' { signs.next() } else { Some(sign) });
                continue;
            }
            let Some(mut number) = signs.next().and_then(|digit| digit.to_digit(10)) else {
                return exec_err!("in a replacement, a $ must come before a group's number");
            };
            while let Some(longer) =
                signs.peek().and_then(|digit| Some(10 * number + digit.to_digit(10)?))
                && (longer as usize) < found.len()
            {
                number = longer;
                signs.next();
            }
            result += group(&found, number.into())?;
        }
    }
    Ok(vec![result + &text[start..]])
}
