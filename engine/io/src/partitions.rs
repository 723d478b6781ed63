//! Columns that come from folder names such as `year=2024`.

use std::str::FromStr;

use arrow::datatypes::{DataType, Field};
use chrono::NaiveDate;
use datafusion::common::ScalarValue;
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use percent_encoding::percent_decode_str;

use crate::file::File;
use crate::names::are_alike;

/// How Hive and Spark write a null.
pub(super) const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

fn pairs(file: &File) -> impl Iterator<Item = (&str, &str)> {
    file.folders
        .iter()
        .filter_map(|folder| folder.split_once('='))
        .filter(|(key, _)| !key.is_empty())
}

pub(super) fn are_in_the_same(a: &File, b: &File) -> bool {
    pairs(a).eq(pairs(b))
}

/// Letter case tells keys apart only where one file has both.
fn text_of<'a>(file: &'a File, key: &str) -> Option<&'a str> {
    let exact = pairs(file).find(|(name, _)| *name == key);
    Some(exact.or_else(|| pairs(file).find(|(name, _)| are_alike(name, key)))?.1)
}

/// The keys of the files' folders.
pub(super) fn keys<'a>(files: impl Iterator<Item = &'a File>) -> Vec<String> {
    let mut keys: Vec<String> = Vec::new();
    for file in files {
        for (key, _) in pairs(file) {
            let stands_for_it = |known: &String| {
                known == key || (are_alike(known, key) && pairs(file).all(|(own, _)| own != known))
            };
            if !keys.iter().any(stands_for_it) {
                keys.push(key.into());
            }
        }
    }
    keys
}

/// A key's column is a `BIGINT` or a `DATE` if all its values are written as one is. Else it is text,
/// also if it has only nulls.
pub(super) fn infer_field(key: &str, files: &[&File]) -> Field {
    fn is_written_as<T: FromStr + ToString>(text: &str) -> bool {
        text.parse::<T>().is_ok_and(|value| value.to_string() == text)
    }
    let all = |test: fn(&str) -> bool| {
        files.iter().filter_map(|file| text_of(file, key)).all(|text| text == NULL || test(text))
    };
    let data_type = if all(|_| false) {
        DataType::Utf8View
    } else if all(is_written_as::<i64>) {
        DataType::Int64
    } else if all(is_written_as::<NaiveDate>) {
        DataType::Date32
    } else {
        DataType::Utf8View
    };
    Field::new(key, data_type, true)
}

/// A file's value in a partition column.
pub(super) fn value(file: &File, column: &Field) -> Result<ScalarValue> {
    let name = column.name();
    let value = match text_of(file, name) {
        None => Err(Error::input(format!("it is in no folder named '{name}=...', as others are"))),
        Some(NULL) => ScalarValue::try_from(column.data_type()).plain(),
        Some(text) => match percent_decode_str(text).decode_utf8() {
            Ok(text) => ScalarValue::try_from_string(text.into(), column.data_type()).plain(),
            Err(_) => Err(Error::input(format!("the escapes in '{name}={text}' are not UTF-8"))),
        },
    };
    value.map_err(|cause| Error::unreadable(&file.name, cause))
}
