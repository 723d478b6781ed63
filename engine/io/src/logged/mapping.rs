//! Finds a table's columns in its files, where they may have other names, or be missing.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, make_array, new_null_array,
};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use datafusion_proto::protobuf;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY as FIELD_ID;
use pelton_base::columns::CHAR_WIDTH;
use prost::Message;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::conform::strict_cast;
use crate::names::are_alike;

type Converted = Result<ArrayRef, ArrowError>;

/// How a column, or a field within one, is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    /// Its name in new files.
    pub name: String,
    pub id: Option<i32>,
    /// Its names in files whose ids do not count.
    pub known_as: Vec<String>,
    /// Its value in files that lack it, unless that is null.
    pub default: Option<Constant>,
    /// Of a struct's fields, a list's items, or a map's keys and values.
    pub children: Vec<Mapping>,
}

/// A value that can be sent to a worker.
#[derive(Clone, Debug, PartialEq)]
pub struct Constant(pub ScalarValue);

impl Serialize for Constant {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let message = protobuf::ScalarValue::try_from(&self.0).map_err(ser::Error::custom)?;
        message.encode_to_vec().serialize(to)
    }
}

impl<'a> Deserialize<'a> for Constant {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        let message = protobuf::ScalarValue::decode(&Vec::<u8>::deserialize(from)?[..]);
        let value = ScalarValue::try_from(&message.map_err(de::Error::custom)?);
        value.map(Self).map_err(de::Error::custom)
    }
}

fn id_of(field: &Field) -> Option<i32> {
    field.metadata().get(FIELD_ID)?.parse().ok()
}

/// Whether the ids of a file with these columns count.
pub(super) fn has_ids(stored: &Fields) -> bool {
    stored.iter().any(|field| id_of(field).is_some())
}

impl Mapping {
    pub(super) fn find(&self, stored: &Fields, by_id: bool) -> Option<usize> {
        if by_id {
            return stored
                .iter()
                .position(|field| id_of(field).is_some_and(|id| self.id == Some(id)));
        }
        let named = |same: fn(&str, &str) -> bool| {
            stored.iter().position(|field| self.known_as.iter().any(|own| same(own, field.name())))
        };
        named(|a, b| a == b).or_else(|| named(are_alike))
    }

    pub(super) fn missing(&self, to: &DataType, rows: usize) -> Converted {
        match &self.default {
            Some(Constant(value)) => strict_cast(&value.to_array_of_size(rows)?, to),
            None => Ok(new_null_array(to, rows)),
        }
    }

    /// Gives stored values the names and the type that they have in the table.
    pub(super) fn read(&self, stored: &ArrayRef, to: &DataType, by_id: bool) -> Converted {
        use DataType::{FixedSizeList, LargeList, List, Map, Null, Struct};
        Ok(match (stored.data_type(), to, &self.children[..]) {
            (Null, ..) => new_null_array(to, stored.len()),
            (Struct(own), Struct(wanted), children) => {
                let field = |(field, child): (&FieldRef, &Self)| match child.find(own, by_id) {
                    Some(at) => child.read(stored.as_struct().column(at), field.data_type(), by_id),
                    None => child.missing(field.data_type(), stored.len()),
                };
                let fields = wanted.iter().zip(children).map(field).collect::<Result<_, _>>()?;
                let (nulls, rows) = (stored.nulls().cloned(), stored.len());
                Arc::new(StructArray::try_new_with_length(wanted.clone(), fields, nulls, rows)?)
            }
            (LargeList(item) | FixedSizeList(item, _), List(_), _) => {
                self.read(&strict_cast(stored, &List(Arc::clone(item)))?, to, by_id)?
            }
            (List(_), List(item), [child]) => {
                let (_, offsets, items, nulls) = stored.as_list::<i32>().clone().into_parts();
                let items = child.read(&items, item.data_type(), by_id)?;
                Arc::new(ListArray::try_new(Arc::clone(item), offsets, items, nulls)?)
            }
            (Map(..), Map(pair, _), children) if let Struct(wanted) = pair.data_type() => {
                let (_, offsets, pairs, nulls, _) = stored.as_map().clone().into_parts();
                let parts = children.iter().zip(pairs.columns()).zip(wanted);
                let parts =
                    parts.map(|((child, own), field)| child.read(own, field.data_type(), by_id));
                let pairs =
                    StructArray::try_new(wanted.clone(), parts.collect::<Result<_, _>>()?, None)?;
                Arc::new(MapArray::try_new(Arc::clone(pair), offsets, pairs, nulls, false)?)
            }
            _ => strict_cast(stored, to)?,
        })
    }
}

/// A declared column as queries see it. Whatever is within it can be null.
pub fn readable(declared: &Field) -> Field {
    fn inner(data_type: &DataType) -> DataType {
        let loose = |field: &FieldRef| Field::new(field.name(), inner(field.data_type()), true);
        match data_type {
            DataType::Struct(fields) => DataType::Struct(fields.iter().map(loose).collect()),
            DataType::List(item) => DataType::List(loose(item).into()),
            DataType::Map(pair, _) if let DataType::Struct(parts) = pair.data_type() => {
                let parts = vec![loose(&parts[0]).with_nullable(false), loose(&parts[1])];
                DataType::Map(Field::new_struct(pair.name(), parts, false).into(), false)
            }
            other => other.clone(),
        }
    }
    let data_type = match declared.data_type() {
        DataType::Utf8 => DataType::Utf8View,
        other => inner(other),
    };
    let width = declared.metadata().iter().filter(|(key, _)| *key == CHAR_WIDTH);
    Field::new(declared.name(), data_type, declared.is_nullable())
        .with_metadata(width.map(|(key, value)| (key.clone(), value.clone())).collect())
}

/// A declared column as new files have it.
pub(crate) fn stored_field(declared: &Field, mapping: &Mapping) -> Field {
    let each = |fields: &Fields| {
        let pairs = fields.iter().zip(&mapping.children);
        Fields::from_iter(pairs.map(|(field, child)| stored_field(field, child)))
    };
    let data_type = match declared.data_type() {
        DataType::Struct(fields) => DataType::Struct(each(fields)),
        DataType::List(item) => DataType::List(stored_field(item, &mapping.children[0]).into()),
        DataType::Map(pair, _) if let DataType::Struct(parts) = pair.data_type() => {
            DataType::Map(Field::new_struct("key_value", each(parts), false).into(), false)
        }
        other => other.clone(),
    };
    let id = mapping.id.map(|id| (FIELD_ID.into(), id.to_string()));
    Field::new(&mapping.name, data_type, declared.is_nullable())
        .with_metadata(HashMap::from_iter(id))
}

/// The same values in a type that differs only in its fields' names, ids and `NOT NULL`.
pub(crate) fn relabel(column: &ArrayRef, to: &DataType) -> Converted {
    let fields = match to {
        DataType::Struct(fields) => &fields[..],
        DataType::List(item) | DataType::Map(item, _) => std::slice::from_ref(item),
        _ => return Ok(Arc::clone(column)),
    };
    let data = column.to_data();
    let children = data.child_data().iter().zip(fields).map(|(child, field)| {
        Ok(relabel(&make_array(child.clone()), field.data_type())?.to_data())
    });
    let children = children.collect::<Result<_, ArrowError>>()?;
    Ok(make_array(data.into_builder().data_type(to.clone()).child_data(children).build()?))
}
