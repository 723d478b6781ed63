//! `get_json_object`, for paths of names and positions.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType::Utf8;
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::text::float;

pub(super) fn function() -> Arc<ScalarUDF> {
    let evaluate = |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        let rows = columns[0].as_string::<i32>().iter().zip(columns[1].as_string::<i32>());
        let found = rows.map(|row| match row {
            (_, Some(path)) if path.contains('*') => {
                not_impl_err!("a * in the path of get_json_object")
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

fn members(value: &RawValue) -> Option<Vec<(String, &RawValue)>> {
    Some(Deserializer::from_str(value.get()).deserialize_map(Members(Vec::new())).ok()?.0)
}

/// Of members with one name, it takes the first that is not null.
fn member<'a>(object: &'a RawValue, name: &str) -> Option<&'a RawValue> {
    let mut all = members(object)?.into_iter();
    all.find(|(own, value)| own == name && value.get() != "null").map(|(_, value)| value)
}

/// Whatever follows the first value is ignored.
fn first_value(json: &str) -> Option<&RawValue> {
    Deserializer::from_str(json).into_iter().next()?.ok()
}

fn find(mut value: &RawValue, path: &str) -> Option<String> {
    let mut path = path.strip_prefix('$')?;
    while !path.is_empty() {
        (value, path) = if let Some(rest) = path.strip_prefix('.') {
            let (name, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            (member(value, name)?, rest)
        } else if let Some(rest) = path.strip_prefix("['") {
            let (name, rest) = rest.split_once("']")?;
            (member(value, name)?, rest)
        } else {
            let (position, rest) = path.strip_prefix('[')?.split_once(']')?;
            let items: Vec<&RawValue> = serde_json::from_str(value.get()).ok()?;
            (*items.get(position.parse::<usize>().ok()?)?, rest)
        };
    }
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
