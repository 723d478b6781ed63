//! `get_json_object` and `->>`, for paths of names, positions and `[*]`.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType::Utf8;
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::json::items;
use super::plain::by_rows;
use super::text::float;
use crate::intrinsic::Intrinsic;

pub(super) fn function() -> Arc<ScalarUDF> {
    let evaluate = |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        let rows = columns[0].as_string::<i32>().iter().zip(columns[1].as_string::<i32>());
        let found = rows.map(|row| match row {
            (_, Some(path)) if path.contains("[*][*]") || path.matches("[*]").count() > 16 => {
                not_impl_err!("the path '{path}' of get_json_object")
            }
            (Some(json), Some(path)) => match first_value(json) {
                None if ["{'", "['"].iter().any(|start| json.trim_start().starts_with(start)) => {
                    not_impl_err!("JSON with single quotes")
                }
                value => Ok(value.and_then(|value| find(value, path))),
            },
            _ => Ok(None),
        });
        Ok(ColumnarValue::from(Arc::new(found.collect::<Result<StringArray>>()?) as ArrayRef))
    };
    create_udf("get_json_object", vec![Utf8, Utf8], Utf8, Volatility::Immutable, Arc::new(evaluate))
        .into()
}

/// The members of an object in their order, with any name that repeats.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(member) = object.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

pub(super) fn members(value: &RawValue) -> Option<Vec<(String, &RawValue)>> {
    Some(Deserializer::from_str(value.get()).deserialize_map(Members(Vec::new())).ok()?.0)
}

/// Of members with one name, it takes the first that is not null.
pub(super) fn member<'a>(object: &'a RawValue, name: &str) -> Option<&'a RawValue> {
    let mut all = members(object)?.into_iter();
    all.find(|(own, value)| own == name && value.get() != "null").map(|(_, value)| value)
}

/// Whatever follows the first value is ignored.
pub(super) fn first_value(json: &str) -> Option<&RawValue> {
    Deserializer::from_str(json).into_iter().next()?.ok()
}

fn find(value: &RawValue, path: &str) -> Option<String> {
    let path = path.strip_prefix('$')?;
    let Some((start, rest)) = path.split_once("[*]") else { return text_of(follow(value, path)?) };
    // One match stands alone, and several make a list.
    match &matches_among(follow(value, start)?, rest)?[..] {
        [] => None,
        [only] => Some(only.clone()),
        all => Some(format!("[{}]", all.join(","))),
    }
}

/// What the rest of a path finds in each item of a list.
fn matches_among(list: &RawValue, path: &str) -> Option<Vec<String>> {
    let found =
        super::json::items(list)?.into_iter().filter_map(|item| match path.split_once("[*]") {
            None => respell(follow(item, path)?.get()),
            Some((start, rest)) => Some(format!(
                "[{}]",
                matches_among(follow(item, start)?, rest).filter(|own| !own.is_empty())?.join(",")
            )),
        });
    Some(found.collect())
}

fn follow<'a>(mut value: &'a RawValue, mut path: &str) -> Option<&'a RawValue> {
    while !path.is_empty() {
        (value, path) = if let Some(rest) = path.strip_prefix('.') {
            let (name, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            (member(value, name)?, rest)
        } else if let Some(rest) = path.strip_prefix("['") {
            let (name, rest) = rest.split_once("']")?;
            (member(value, name)?, rest)
        } else {
            let (position, rest) = path.strip_prefix('[')?.split_once(']')?;
            (*super::json::items(value)?.get(position.parse::<usize>().ok()?)?, rest)
        };
    }
    Some(value)
}

/// A string without its quotes, and any other value as JSON.
pub(super) fn text_of(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).ok().or_else(|| respell(value.get()))
}

/// Valid JSON as Spark writes it again: without white space, and with Java's numbers.
fn respell(mut rest: &str) -> Option<String> {
    let mut new = String::new();
    while let Some(sign) = rest.chars().next() {
        let mut length = 1;
        match sign {
            '"' => {
                let mut strings = Deserializer::from_str(rest).into_iter::<String>();
                new += &serde_json::to_string(&strings.next()?.ok()?).ok()?;
                length = strings.byte_offset();
            }
            '-' | '0'..='9' => {
                length = rest.find(|own| !"0123456789+-.eE".contains(own)).unwrap_or(rest.len());
                match &rest[..length] {
                    "-0" => new.push('0'),
                    number if number.contains(['.', 'e', 'E']) => {
                        new += &float(number.parse::<f64>().ok()?);
                    }
                    whole => new += whole,
                }
            }
            _ => new.extend(Some(sign).filter(|own| !own.is_ascii_whitespace())),
        }
        rest = &rest[length..];
    }
    Some(new)
}

/// The operators `->` and `->>`. Takes JSON, a name, position or path, whether that is a position, and
/// whether a string loses its quotes.
pub(super) static STEP: Intrinsic = Intrinsic::new("spark_json_step", |all, _| {
    by_rows::<StringArray, _>(all, |row| {
        let (value, key, as_text) = (first_value(row.text(0)?)?, row.text(1)?, row.flag(3)?);
        let found = match row.flag(2)? {
            true => *items(value)?.get(key.parse::<usize>().ok()?)?,
            false if key.starts_with('$') && as_text => return find(value, key).map(Ok),
            false if key.starts_with('$') => return Some(not_impl_err!("a path after ->")),
            false => member(value, key)?,
        };
        let text = serde_json::from_str::<Option<String>>(found.get()).ok().filter(|_| as_text);
        text.unwrap_or_else(|| Some(found.get().into())).map(Ok)
    })
})
.making_nulls();
