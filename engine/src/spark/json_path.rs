//! `get_json_object`, for paths of names and positions.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType::Utf8;
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use serde_json::value::RawValue;

pub(super) fn function() -> Arc<ScalarUDF> {
    let evaluate = |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        let rows = columns[0].as_string::<i32>().iter().zip(columns[1].as_string::<i32>());
        let found = rows.map(|row| match row {
            (_, Some(path)) if path.contains('*') => {
                not_impl_err!("a * in the path of get_json_object")
            }
            (Some(json), Some(path)) => Ok(find(json, path)),
            _ => Ok(None),
        });
        Ok(ColumnarValue::from(Arc::new(found.collect::<Result<StringArray>>()?) as ArrayRef))
    };
    create_udf("get_json_object", vec![Utf8, Utf8], Utf8, Volatility::Immutable, Arc::new(evaluate))
        .into()
}

fn find(json: &str, path: &str) -> Option<String> {
    let (mut value, mut path) =
        (serde_json::from_str::<&RawValue>(json).ok()?, path.strip_prefix('$')?);
    while !path.is_empty() {
        let member = |name: &str| {
            serde_json::from_str::<HashMap<String, &RawValue>>(value.get()).ok()?.remove(name)
        };
        (value, path) = if let Some(rest) = path.strip_prefix('.') {
            let (name, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            (member(name)?, rest)
        } else if let Some(rest) = path.strip_prefix("['") {
            let (name, rest) = rest.split_once("']")?;
            (member(name)?, rest)
        } else {
            let (position, rest) = path.strip_prefix('[')?.split_once(']')?;
            let items: Vec<&RawValue> = serde_json::from_str(value.get()).ok()?;
            (*items.get(position.parse::<usize>().ok()?)?, rest)
        };
    }
    serde_json::from_str(value.get()).unwrap_or_else(|_| Some(compact(value.get())))
}

/// Without the white space between its parts, which keep their order and spelling.
fn compact(json: &str) -> String {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let keeps = |sign: &char| {
        is_quoted ^= *sign == '"' && !is_escaped;
        is_escaped = *sign == '\\' && !is_escaped;
        is_quoted || !sign.is_ascii_whitespace()
    };
    json.chars().filter(keeps).collect()
}
