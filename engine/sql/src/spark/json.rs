//! `from_json`, `to_json` and their kin.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int32Array, ListArray, ListBuilder, MapArray, StringArray,
    StringBuilder, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion::common::{Result, exec_err};
use itertools::Itertools;
use serde_json::value::RawValue;

use super::json_path::{first_value, member, members, text_of};
use super::options::Options;
use super::plain::by_rows;
use super::text::{as_lists, item_type, texts};
use crate::intrinsic::Intrinsic;

/// Schemas are inferred to this depth.
const DEEPEST: usize = 100;

/// Takes options and text.
pub(super) static FROM_JSON: Intrinsic = Intrinsic::new("spark_from_json", |all, kind| {
    let (options, rows) = (Options::of(&all[0])?, all[1].as_string::<i32>());
    let mut reader = Reader { options: &options, is_bad: vec![false; rows.len()] };
    let is_struct = |kind: &DataType| matches!(kind, DataType::Struct(_));
    let mut cells = Vec::new();
    for (row, text) in rows.iter().enumerate() {
        let text = text.filter(|own| !own.trim().is_empty());
        let value = text.and_then(first_value).map(RawValue::get);
        let value = match value
            .filter(|own| own.starts_with(if kind.is_list() { &['[', '{'][..] } else { &['{'] }))
        {
            Some(one) if one.starts_with('{') && item_type(kind).is_some_and(is_struct) => {
                Some(format!("[{one}]"))
            }
            None if text.is_some() => {
                reader.is_bad[row] = true;
                is_struct(kind).then(|| "{}".into())
            }
            other => other.map(String::from),
        };
        cells.push(value.and_then(|own| RawValue::from_string(own).ok()));
    }
    let (values, _) =
        reader.column(&Vec::from_iter(cells.iter().map(Option::as_deref).enumerate()), kind)?;
    match reader.is_bad.iter().position(|own| *own).filter(|_| options.is("mode", "failfast")) {
        Some(row) => exec_err!("from_json cannot read '{}'", rows.value(row)),
        None => Ok(values),
    }
})
.with_constants(1)
.making_nulls();

pub(super) static TO_JSON: Intrinsic =
    Intrinsic::new("spark_to_json", |all, _| match all[1].data_type() {
        kind if kind.is_nested() || kind.is_null() => {
            Ok(Arc::new(write(&all[1], &Options::of(&all[0])?)?))
        }
        other => exec_err!("to_json takes a struct, a list or a map, and this is {other}"),
    })
    .with_constants(1);

/// One column of `json_tuple`.
pub(super) static MEMBER: Intrinsic = Intrinsic::new("spark_json_member", |all, _| {
    by_rows::<StringArray, _>(all, |row| {
        text_of(member(first_value(row.text(0)?)?, row.text(1)?)?).map(Ok)
    })
})
.making_nulls();

pub(super) static ARRAY_LENGTH: Intrinsic = Intrinsic::new("spark_json_array_length", |all, _| {
    by_rows::<Int32Array, _>(all, |row| Some(Ok(items(first_value(row.text(0)?)?)?.len() as i32)))
})
.making_nulls();

pub(super) static OBJECT_KEYS: Intrinsic = Intrinsic::new("spark_json_object_keys", |all, _| {
    let mut lists = ListBuilder::new(StringBuilder::new());
    for text in all[0].as_string::<i32>() {
        lists.append_option(
            text.and_then(first_value)
                .and_then(members)
                .map(|own| own.into_iter().map(|(name, _)| Some(name))),
        );
    }
    Ok(Arc::new(lists.finish()))
})
.making_nulls();

pub(super) static SCHEMA_OF: Intrinsic = Intrinsic::new("spark_schema_of_json", |all, _| {
    let only_text = Options::of(&all[0])?.is("primitivesasstring", "true");
    by_rows::<StringArray, _>(&all[1..], |row| match first_value(row.text(0)?) {
        Some(value) => Some(Ok(type_of(vec![value], only_text, 0))),
        None => Some(exec_err!("'{}' is not JSON", row.text(0)?)),
    })
})
.with_constants(1);

pub(super) fn items(value: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(value.get()).ok()
}

/// The one type of all these values.
fn type_of(mut values: Vec<&RawValue>, only_text: bool, depth: usize) -> String {
    values.retain(|own| own.get() != "null");
    let all =
        |test: fn(&str) -> bool| !values.is_empty() && values.iter().all(|own| test(own.get()));
    if depth < DEEPEST && all(|own| own.starts_with('[')) {
        format!(
            "ARRAY<{}>",
            type_of(
                values.iter().copied().filter_map(items).flatten().collect(),
                only_text,
                depth + 1
            )
        )
    } else if depth < DEEPEST && all(|own| own.starts_with('{')) {
        let fields = BTreeMap::from_iter(
            values.iter().copied().filter_map(members).flatten().into_group_map(),
        );
        let field = |(name, values): (String, _)| {
            let is_plain = name.chars().all(|own| own.is_ascii_alphanumeric() || own == '_')
                && !name.starts_with(char::is_numeric);
            let name = if is_plain { name } else { format!("`{}`", name.replace('`', "``")) };
            format!("{name}: {}", type_of(values, only_text, depth + 1))
        };
        format!("STRUCT<{}>", fields.into_iter().map(field).join(", "))
    } else if only_text {
        "STRING".into()
    } else {
        type Test = fn(&str) -> bool;
        let kinds: [(Test, _); 3] = [
            (|own| own.parse::<bool>().is_ok(), "BOOLEAN"),
            (|own| own.parse::<i64>().is_ok(), "BIGINT"),
            (|own| own.parse::<f64>().is_ok(), "DOUBLE"),
        ];
        kinds.into_iter().find(|(test, _)| all(*test)).map_or("STRING", |(_, name)| name).into()
    }
}

struct Reader<'a> {
    options: &'a Options,
    /// For each row, whether a value has not fitted its type.
    is_bad: Vec<bool>,
}

/// A value, and the row that it is in.
type Cell<'a> = (usize, Option<&'a RawValue>);

impl Reader<'_> {
    /// Also tells which values did not fit. Such a field is null, and so is a list or a map that has one.
    fn column(&mut self, cells: &[Cell], kind: &DataType) -> Result<(ArrayRef, Vec<bool>)> {
        let cells = Vec::from_iter(
            cells.iter().map(|&(row, value)| (row, value.filter(|own| own.get() != "null"))),
        );
        let values: ArrayRef = match kind {
            DataType::Struct(fields) => {
                let objects = Vec::from_iter(cells.iter().map(|(_, value)| members((*value)?)));
                let mut columns = Vec::new();
                for field in fields {
                    let find = |at: usize| {
                        objects[at]
                            .as_ref()?
                            .iter()
                            .rfind(|(name, _)| name == field.name())
                            .map(|(_, own)| *own)
                    };
                    columns.push(
                        self.column(
                            &Vec::from_iter((0..cells.len()).map(|at| (cells[at].0, find(at)))),
                            field.data_type(),
                        )?
                        .0,
                    );
                }
                let nulls = NullBuffer::from_iter(objects.iter().map(Option::is_some));
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    columns,
                    Some(nulls),
                    cells.len(),
                )?)
            }
            DataType::List(item) => {
                let lists = Vec::from_iter(cells.iter().map(|(_, value)| items((*value)?)));
                let (offsets, values, nulls) = self.parts(&cells, &lists, item.data_type())?;
                Arc::new(ListArray::try_new(Arc::clone(item), offsets, values, Some(nulls))?)
            }
            DataType::Map(entry, _) if let DataType::Struct(fields) = entry.data_type() => {
                let objects = Vec::from_iter(cells.iter().map(|(_, value)| members((*value)?)));
                let keys = StringArray::from_iter_values(Vec::from_iter(
                    objects.iter().flatten().flatten().map(|(name, _)| name),
                ));
                let lists = Vec::from_iter(
                    objects
                        .iter()
                        .map(|own| Some(own.as_ref()?.iter().map(|(_, value)| *value).collect())),
                );
                let (offsets, values, nulls) = self.parts(&cells, &lists, fields[1].data_type())?;
                let entries = StructArray::try_new(
                    fields.clone(),
                    vec![self.options.read(keys, fields[0].data_type())?, values],
                    None,
                )?;
                Arc::new(MapArray::try_new(
                    Arc::clone(entry),
                    offsets,
                    entries,
                    Some(nulls),
                    false,
                )?)
            }
            DataType::Binary => {
                let bytes = |value: &RawValue| {
                    BASE64_STANDARD.decode(serde_json::from_str::<String>(value.get()).ok()?).ok()
                };
                Arc::new(arrow::array::BinaryArray::from_iter(
                    cells.iter().map(|(_, value)| bytes((*value)?)),
                ))
            }
            _ => self.options.read(
                cells.iter().map(|(_, value)| scalar_text((*value)?, kind)).collect(),
                kind,
            )?,
        };
        let misfits = Vec::from_iter(
            cells.iter().enumerate().map(|(at, (_, value))| value.is_some() && values.is_null(at)),
        );
        cells.iter().zip(&misfits).for_each(|((row, _), own)| self.is_bad[*row] |= own);
        Ok((values, misfits))
    }

    fn parts(
        &mut self,
        cells: &[Cell],
        lists: &[Option<Vec<&RawValue>>],
        kind: &DataType,
    ) -> Result<(OffsetBuffer<i32>, ArrayRef, NullBuffer)> {
        let inner = cells
            .iter()
            .zip(lists)
            .flat_map(|(cell, list)| list.iter().flatten().map(|own| (cell.0, Some(*own))));
        let (values, misfits) = self.column(&Vec::from_iter(inner), kind)?;
        let offsets = OffsetBuffer::<i32>::from_lengths(
            lists.iter().map(|own| own.as_ref().map_or(0, Vec::len)),
        );
        let fits = |(list, ends): (&Option<_>, &[i32])| {
            list.is_some() && !misfits[ends[0] as usize..ends[1] as usize].contains(&true)
        };
        let nulls = lists.iter().zip(offsets.windows(2)).map(fits).collect();
        Ok((offsets, values, nulls))
    }
}

/// The text to cast, if JSON's kind of value suits the type.
fn scalar_text(value: &RawValue, kind: &DataType) -> Option<String> {
    let (raw, text) = (value.get(), || text_of(value));
    match (raw.starts_with('"'), kind) {
        _ if kind.is_string() || kind.is_decimal() => text(),
        (true, _) if kind.is_temporal() => text(),
        (true, _) if kind.is_floating() => text().filter(|own| {
            ["NaN", "Infinity", "+Infinity", "-Infinity", "+INF", "-INF"].contains(&own.as_str())
        }),
        (false, DataType::Timestamp(_, Some(_))) => {
            Some(chrono::DateTime::from_timestamp(raw.parse().ok()?, 0)?.to_rfc3339())
        }
        (false, DataType::Boolean) => raw.parse::<bool>().ok().map(|_| raw.into()),
        (false, _) if kind.is_numeric() => Some(raw.into()),
        _ => None,
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn write(column: &ArrayRef, options: &Options) -> Result<StringArray> {
    let nulls = column.logical_nulls();
    let each = |text: &dyn Fn(usize) -> String| {
        Ok((0..column.len())
            .map(|row| nulls.as_ref().is_none_or(|own| own.is_valid(row)).then(|| text(row)))
            .collect())
    };
    let part = |texts: &StringArray, at: usize| {
        if texts.is_null(at) { "null".to_owned() } else { texts.value(at).to_owned() }
    };
    let span = |offsets: &[i32], row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    match column.data_type() {
        DataType::Dictionary(_, values) => write(&arrow::compute::cast(column, values)?, options),
        DataType::Struct(fields) => {
            let values: Vec<_> =
                column.as_struct().columns().iter().map(|own| write(own, options)).try_collect()?;
            let (names, keeps_nulls) = (
                Vec::from_iter(fields.iter().map(|own| quoted(own.name()))),
                options.is("ignorenullfields", "false"),
            );
            each(&|row| {
                let known =
                    names.iter().zip(&values).filter(|(_, own)| keeps_nulls || own.is_valid(row));
                format!(
                    "{{{}}}",
                    known.map(|(name, own)| format!("{name}:{}", part(own, row))).join(",")
                )
            })
        }
        DataType::Map(..) if !column.as_map().key_type().is_nested() => {
            let maps = column.as_map();
            let (keys, values) = (texts(maps.keys())?, write(maps.values(), options)?);
            let entry = |at| format!("{}:{}", quoted(keys.value(at)), part(&values, at));
            each(&|row| format!("{{{}}}", span(maps.value_offsets(), row).map(entry).join(",")))
        }
        DataType::Map(..) => exec_err!("to_json takes no map whose keys are lists or structs"),
        kind if item_type(kind).is_some() => {
            let lists = as_lists(column)?;
            let items = write(lists.values(), options)?;
            each(&|row| {
                format!(
                    "[{}]",
                    span(lists.value_offsets(), row).map(|at| part(&items, at)).join(",")
                )
            })
        }
        kind if kind.is_binary() => {
            let bytes = arrow::compute::cast(column, &DataType::Binary)?;
            each(&|row| quoted(&BASE64_STANDARD.encode(bytes.as_binary::<i32>().value(row))))
        }
        kind => {
            let texts = options.write(column)?;
            let is_bare = |text: &str| {
                *kind == DataType::Boolean
                    || (kind.is_numeric() && text.ends_with(|own: char| own.is_ascii_digit()))
            };
            each(&|row| {
                if is_bare(texts.value(row)) {
                    texts.value(row).into()
                } else {
                    quoted(texts.value(row))
                }
            })
        }
    }
}
