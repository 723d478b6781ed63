//! Iceberg's types and values, and Arrow's.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Int64Array, StringViewArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use datafusion::common::ScalarValue;
use iceberg::spec::{
    Datum, Literal, MappedField, NestedField, PrimitiveLiteral, PrimitiveType, Type,
};
use pelton_base::columns::COMMENT;
use pelton_io::logged::{Constant, Mapping, Transform, readable};
use serde_json::{Value, json};

use crate::types::{children, instant, map_of, with_comment};

fn arrow_type(kind: &PrimitiveType) -> Option<DataType> {
    Some(match kind {
        PrimitiveType::Boolean => DataType::Boolean,
        PrimitiveType::Int => DataType::Int32,
        PrimitiveType::Long => DataType::Int64,
        PrimitiveType::Float => DataType::Float32,
        PrimitiveType::Double => DataType::Float64,
        PrimitiveType::Decimal { precision, scale } => ((1..=38).contains(precision)
            && scale <= precision)
            .then_some(DataType::Decimal128(*precision as u8, *scale as i8))?,
        PrimitiveType::Date => DataType::Date32,
        PrimitiveType::Time => DataType::Time64(TimeUnit::Microsecond),
        PrimitiveType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        PrimitiveType::Timestamptz => instant(),
        PrimitiveType::TimestampNs => DataType::Timestamp(TimeUnit::Nanosecond, None),
        PrimitiveType::TimestamptzNs => {
            DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into()))
        }
        PrimitiveType::String => DataType::Utf8,
        PrimitiveType::Uuid => DataType::FixedSizeBinary(16),
        PrimitiveType::Fixed(length) => DataType::FixedSizeBinary((*length).try_into().ok()?),
        PrimitiveType::Binary => DataType::Binary,
    })
}

/// `known` are the names that the table's name mapping gives to this field and its siblings, if it has one.
pub(super) fn column(
    field: &NestedField,
    known: Option<&[&MappedField]>,
) -> Result<(Field, Mapping), String> {
    let own = known.into_iter().flatten().find(|own| own.field_id() == Some(field.id));
    let within =
        known.map(|_| Vec::from_iter(own.iter().flat_map(|own| own.fields()).map(Arc::as_ref)));
    let inner = match field.field_type.as_ref() {
        Type::Struct(all) => all.fields().to_vec(),
        Type::List(list) => vec![Arc::clone(&list.element_field)],
        Type::Map(map) => vec![Arc::clone(&map.key_field), Arc::clone(&map.value_field)],
        _ => Vec::new(),
    };
    let inner =
        inner.iter().map(|own| column(own, within.as_deref())).collect::<Result<Vec<_>, _>>()?;
    let (mut fields, children): (Vec<_>, Vec<_>) = inner.into_iter().unzip();
    let data_type = match field.field_type.as_ref() {
        Type::Primitive(kind) if let Some(own) = arrow_type(kind) => own,
        Type::Struct(_) => DataType::Struct(fields.into()),
        Type::List(_) => {
            DataType::List(fields.remove(0).with_name(Field::LIST_FIELD_DEFAULT_NAME).into())
        }
        Type::Map(_) => map_of(fields.remove(0), fields.remove(0)),
        other => {
            return Err(format!(
                "the type {other} of the column '{}' is not supported",
                field.name
            ));
        }
    };
    let unsupported =
        || format!("the default of the nested column '{}' is not supported", field.name);
    let default = field
        .initial_default
        .as_ref()
        .map(|own| scalar(own, &data_type).ok_or_else(unsupported))
        .transpose()?;
    let mapping = Mapping {
        name: field.name.clone(),
        id: Some(field.id),
        known_as: known.map_or_else(
            || vec![field.name.clone()],
            |_| own.map(|own| own.names().to_vec()).unwrap_or_default(),
        ),
        default: default.map(Constant),
        children,
    };
    Ok((
        with_comment(Field::new(&field.name, data_type, !field.required), field.doc.as_deref()),
        mapping,
    ))
}

fn scalar(literal: &Literal, data_type: &DataType) -> Option<ScalarValue> {
    let value = match (literal.as_primitive_literal()?, data_type) {
        (PrimitiveLiteral::Int128(digits), DataType::Decimal128(precision, scale)) => {
            ScalarValue::Decimal128(Some(digits), *precision, *scale)
        }
        (PrimitiveLiteral::UInt128(id), _) => {
            ScalarValue::FixedSizeBinary(16, Some(id.to_be_bytes().into()))
        }
        (PrimitiveLiteral::Boolean(own), _) => own.into(),
        (PrimitiveLiteral::Int(own), _) => own.into(),
        (PrimitiveLiteral::Long(own), _) => own.into(),
        (PrimitiveLiteral::Float(own), _) => own.0.into(),
        (PrimitiveLiteral::Double(own), _) => own.0.into(),
        (PrimitiveLiteral::String(own), _) => own.into(),
        (PrimitiveLiteral::Binary(own), _) => ScalarValue::Binary(Some(own)),
        _ => return None,
    };
    value.cast_to(data_type).ok()
}

/// Gives `None` for a null.
pub(super) fn datum(value: &ScalarValue, kind: &PrimitiveType) -> Option<Datum> {
    use ScalarValue::*;
    let bytes = match value {
        Boolean(own) => vec![(*own)?.into()],
        Int32(own) | Date32(own) => (*own)?.to_le_bytes().into(),
        Int64(own)
        | Time64Microsecond(own)
        | TimestampMicrosecond(own, _)
        | TimestampNanosecond(own, _) => (*own)?.to_le_bytes().into(),
        Float32(own) => (*own)?.to_le_bytes().into(),
        Float64(own) => (*own)?.to_le_bytes().into(),
        Decimal128(own, ..) => (*own)?.to_be_bytes().into(),
        text => text.try_as_str()??.into(),
    };
    Datum::try_from_bytes(&bytes, kind.clone()).ok()
}

/// Bounds from their bytes. Those of floats are left out, since they do not count a NaN.
pub(super) fn bounds(all: &[Option<&[u8]>], column: &Field) -> ArrayRef {
    let data_type = readable(column).data_type().clone();
    let whole = |bytes: &[u8]| match (bytes.len(), &data_type) {
        (8, DataType::Int64 | DataType::Time64(_) | DataType::Timestamp(..)) => {
            Some(i64::from_le_bytes(bytes.try_into().ok()?))
        }
        // A column may have been widened since.
        (4, DataType::Int32 | DataType::Int64 | DataType::Date32) => {
            Some(i32::from_le_bytes(bytes.try_into().ok()?).into())
        }
        _ => None,
    };
    let digits = |bytes: &[u8]| {
        let sign = i128::from(*bytes.first().filter(|_| bytes.len() <= 16)? as i8 >> 7);
        Some(bytes.iter().fold(sign, |so_far, &byte| so_far << 8 | i128::from(byte)))
    };
    let values: Option<ArrayRef> = match &data_type {
        DataType::Utf8View => Some(Arc::new(StringViewArray::from_iter(
            all.iter().map(|own| str::from_utf8((*own)?).ok()),
        ))),
        DataType::Decimal128(..) => Some(Arc::new(
            Decimal128Array::from_iter(all.iter().map(|own| digits((*own)?)))
                .with_data_type(data_type.clone()),
        )),
        _ if data_type.is_integer() || data_type.is_temporal() => {
            cast(&Int64Array::from_iter(all.iter().map(|own| whole((*own)?))), &data_type).ok()
        }
        _ => None,
    };
    values.unwrap_or_else(|| new_null_array(&data_type, all.len()))
}

pub(super) fn transform(own: iceberg::spec::Transform) -> Transform {
    use iceberg::spec::Transform as Stated;
    match own {
        Stated::Identity => Transform::Identity,
        Stated::Bucket(count) => Transform::Bucket(count),
        Stated::Truncate(width) => Transform::Truncate(width),
        Stated::Year => Transform::Year,
        Stated::Month => Transform::Month,
        Stated::Day => Transform::Day,
        Stated::Hour => Transform::Hour,
        Stated::Void => Transform::Void,
        Stated::Unknown => Transform::Unknown,
    }
}

/// New columns as the metadata's JSON has them, with ids after `last_id`. The columns' own ids come
/// before those of the fields within them, as catalogs give them.
pub(super) fn fields_json(fields: &Fields, last_id: &mut i32) -> Vec<Value> {
    let first = *last_id + 1;
    *last_id += fields.len() as i32;
    let each = fields.iter().zip(first..).map(|(field, id)| {
        let mut json = json!({"id": id, "name": field.name(), "required": !field.is_nullable(), "type": type_json(field.data_type(), last_id)});
        if let Some(comment) = field.metadata().get(COMMENT) {
            json["doc"] = comment.as_str().into();
        }
        json
    });
    each.collect()
}

fn type_json(data_type: &DataType, last_id: &mut i32) -> Value {
    let inner = fields_json(&children(data_type), last_id);
    match data_type {
        DataType::Struct(_) => json!({"type": "struct", "fields": inner}),
        DataType::List(_) => {
            json!({"type": "list", "element-id": inner[0]["id"], "element": inner[0]["type"], "element-required": inner[0]["required"]})
        }
        DataType::Map(..) => json!({
            "type": "map", "key-id": inner[0]["id"], "key": inner[0]["type"],
            "value-id": inner[1]["id"], "value": inner[1]["type"], "value-required": inner[1]["required"],
        }),
        DataType::Int8 | DataType::Int16 | DataType::Int32 => "int".into(),
        DataType::Timestamp(_, zone) => {
            if zone.is_some() { "timestamptz" } else { "timestamp" }.into()
        }
        DataType::Decimal128(digits, places) => format!("decimal({digits}, {places})").into(),
        other => crate::types::json_name(other).into(),
    }
}
