//! Folders such as `year=2024`, as Hive and Spark name them.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, UInt32Array};
use arrow::compute::{interleave_record_batch, take_record_batch};
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::row::{RowConverter, SortField};
use arrow::util::display::FormatOptions;
use datafusion::common::{Result, exec_err};
use hashbrown::HashMap;
use pelton_base::Error;
use percent_encoding::percent_decode_str;

use super::exact::first_rounded;
use super::formats::{Cells, Kind, extensions, without_encodings};
use super::rows::BATCH_ROWS;
use crate::commit::Layout;
use crate::conform::strict_cast;
use crate::file::is_hidden;
use crate::format::is_data_name;
use crate::partitions::NULL;

/// What file systems allow.
const LONGEST_NAME: usize = 255;

/// A row's batch, and its place there.
pub(super) type RowId = (usize, usize);

fn is_escaped(sign: char) -> bool {
    sign.is_ascii_control() || "\"#%'*/:=?\\[]^{}".contains(sign)
}

/// A value as Hive spells it in a folder's name.
pub(crate) fn escape(text: &str) -> String {
    let spelled =
        |sign: char| if is_escaped(sign) { format!("%{:02X}", sign as u8) } else { sign.into() };
    text.chars().map(spelled).collect()
}

pub(super) fn check_key(key: &Field) -> pelton_base::Result<()> {
    let (name, data_type) = (key.name(), without_encodings(key.data_type()));
    let is_writable = data_type.is_numeric()
        || data_type.is_string()
        || matches!(
            data_type,
            DataType::Null | DataType::Boolean | DataType::Date32 | DataType::Timestamp(..)
        );
    let cause = if name.is_empty() || name.starts_with('.') || name.contains(is_escaped) {
        "a folder cannot have that name. Rename it with AS".into()
    } else if !is_writable {
        format!("its type is {data_type}. Cast it to text")
    } else {
        return Ok(());
    };
    Err(Error::sql(format!("cannot partition by '{name}': {cause}")))
}

/// The rows of each folder, in their order. A folder's path ends in a slash.
pub(super) fn split(
    batches: &[RecordBatch],
    keys: &[usize],
) -> Result<BTreeMap<String, Vec<RowId>>> {
    let Some(first) = batches.first() else { return Ok(BTreeMap::new()) };
    let types = keys.iter().map(|&key| SortField::new(first.column(key).data_type().clone()));
    let converter = RowConverter::new(types.collect())?;
    let mut known: HashMap<Box<[u8]>, usize> = HashMap::new();
    let mut groups: Vec<(String, Vec<RowId>)> = Vec::new();
    for (index, batch) in batches.iter().enumerate() {
        let values = batch.project(keys)?;
        for (row, value) in converter.convert_columns(values.columns())?.iter().enumerate() {
            let group = match known.get(value.data()) {
                Some(&group) => group,
                None => {
                    known.insert(value.data().into(), groups.len());
                    groups.push((folder_of(&values, row)?, Vec::new()));
                    groups.len() - 1
                }
            };
            groups[group].1.push((index, row));
        }
    }
    let mut folders: BTreeMap<String, Vec<RowId>> = BTreeMap::new();
    for (folder, rows) in groups {
        // NaN has many forms, and one name.
        let all = folders.entry(folder).or_default();
        if all.is_empty() {
            *all = rows;
        } else {
            all.extend(rows);
            all.sort_unstable();
        }
    }
    Ok(folders)
}

/// Copies the rows of one folder.
pub(super) fn gather(batches: &[&RecordBatch], rows: &[RowId]) -> Result<VecDeque<RecordBatch>> {
    /// Taking from one batch is faster for a row, but costs more for each batch.
    const MANY_OF_A_BATCH: usize = 512;
    let take = |rows: &[RowId]| {
        let places = UInt32Array::from_iter_values(rows.iter().map(|(_, row)| *row as u32));
        take_record_batch(batches[rows[0].0], &places)
    };
    let gathered: Result<_, _> = match rows.len() / batches.len() >= MANY_OF_A_BATCH {
        true => rows.chunk_by(|a, b| a.0 == b.0).map(take).collect(),
        false => {
            rows.chunks(BATCH_ROWS).map(|rows| interleave_record_batch(batches, rows)).collect()
        }
    };
    Ok(gathered?)
}

fn folder_of(values: &RecordBatch, row: usize) -> Result<String> {
    let mut path = String::new();
    for (field, column) in values.schema_ref().fields().iter().zip(values.columns()) {
        let mut name = format!("{}={}", field.name(), spell(column, row)?);
        // Some endings mark what other programs leave behind.
        if let Some(last) = is_hidden(&name).then(|| name.pop()).flatten() {
            write!(name, "%{:02X}", last as u8)?;
        }
        if name.len() > LONGEST_NAME {
            let start: String = name.chars().take(40).collect();
            return exec_err!(
                "the folder '{start}...' would have a name of over {LONGEST_NAME} bytes"
            );
        }
        path.extend([&name, "/"]);
    }
    Ok(path)
}

pub(super) fn spell(column: &ArrayRef, row: usize) -> Result<String> {
    let options = FormatOptions::new()
        .with_display_error(false)
        .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"));
    let (cells, mut buffer) = (Cells::new(column, &options)?, String::new());
    let Some(text) = cells.text(row, &mut buffer)? else { return Ok(NULL.into()) };
    // One reader or another would take these for a null.
    let looks_null = text == NULL || text.eq_ignore_ascii_case("null");
    Ok(match looks_null {
        true => format!("%{:02X}{}", text.as_bytes()[0], &text[1..]),
        false => escape(text),
    })
}

/// The folder of the rows whose keys are all null.
pub(super) fn null_folder(keys: &[FieldRef]) -> String {
    keys.iter().map(|key| format!("{}={NULL}/", key.name())).collect()
}

/// The format and the keys of the files that a write makes.
#[derive(Debug)]
pub(super) struct Arrangement {
    pub kind: Kind,
    pub keys: Vec<FieldRef>,
    /// The values that an overwrite names for some of the keys, as folders spell them.
    pub selection: Vec<(usize, String)>,
}

pub(super) fn pairs(path: &str) -> impl Iterator<Item = (&str, &str)> {
    let (folders, _) = path.rsplit_once('/').unwrap_or_default();
    folders
        .split('/')
        .filter_map(|folder| folder.split_once('='))
        .filter(|(key, _)| !key.is_empty())
}

/// The value of a folder's text, unless the type would round it into the value of another folder.
fn exactly(text: String, data_type: &DataType) -> Option<ArrayRef> {
    let text: ArrayRef = Arc::new(StringArray::from(vec![text]));
    let value = strict_cast(&text, data_type).ok()?;
    let is_exact = match data_type {
        DataType::Float32 => strict_cast(&value, &DataType::Utf8).ok()?.as_ref() == text.as_ref(),
        _ => first_rounded(&text, &value).ok()?.is_none(),
    };
    is_exact.then_some(value)
}

impl Layout for Arrangement {
    fn admit(&self, path: &str) -> Result<(), String> {
        let (extension, _) = extensions(path.rsplit('/').next().unwrap_or(path));
        let is_foreign = |extension: &str| match Kind::named(extension) {
            Some(kind) => !self.kind.goes_with(kind),
            None => is_data_name(path),
        };
        if extension.is_some_and(is_foreign) {
            return Err(format!(
                "it holds '{path}', and new files would be .{}",
                self.kind.extension()
            ));
        }
        let old: Vec<_> = pairs(path).map(|(key, _)| key).collect();
        let new: Vec<_> = self.keys.iter().map(|key| key.name().as_str()).collect();
        let list = |keys: &[&str]| if keys.is_empty() { "nothing".into() } else { keys.join(", ") };
        match old == new {
            true => Ok(()),
            false => Err(format!(
                "it is partitioned by {}, as '{path}' shows, and new files would be by {}",
                list(&old),
                list(&new)
            )),
        }
    }

    /// Other programs escape other signs, and write `month=01`.
    fn partition_of(&self, path: &str) -> String {
        let respell = |((_, text), key): ((&str, &str), &FieldRef)| {
            let decoded = percent_decode_str(text).decode_utf8_lossy().into_owned();
            let spelled = exactly(decoded, key.data_type()).and_then(|value| spell(&value, 0).ok());
            spelled.filter(|_| text != NULL).unwrap_or_else(|| text.into()) + "/"
        };
        pairs(path).zip(&self.keys).map(respell).collect()
    }

    fn selects(&self, path: &str) -> Option<bool> {
        let partition = self.partition_of(path);
        let has = |(key, value): &(usize, String)| {
            partition.split_terminator('/').nth(*key) == Some(value)
        };
        (!self.selection.is_empty()).then(|| self.selection.iter().all(has))
    }
}
