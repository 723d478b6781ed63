//! The types that a lasting table can have, which are Spark's, and their names.

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use itertools::Itertools;
use pelton_base::columns::{CHAR_WIDTH, COMMENT};
use pelton_base::{Error, Result};

pub(crate) fn instant() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

const LOCAL_TIME: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// Each with its name in SQL and in Spark's JSON.
fn simple_types() -> [(DataType, &'static str, &'static str); 12] {
    [
        (DataType::Boolean, "boolean", "boolean"),
        (DataType::Int8, "tinyint", "byte"),
        (DataType::Int16, "smallint", "short"),
        (DataType::Int32, "int", "integer"),
        (DataType::Int64, "bigint", "long"),
        (DataType::Float32, "float", "float"),
        (DataType::Float64, "double", "double"),
        (DataType::Utf8, "string", "string"),
        (DataType::Binary, "binary", "binary"),
        (DataType::Date32, "date", "date"),
        (instant(), "timestamp", "timestamp"),
        (LOCAL_TIME, "timestamp_ntz", "timestamp_ntz"),
    ]
}

/// A type that is not nested, by either of its names.
pub(crate) fn named(name: &str) -> Option<DataType> {
    let name = name.trim().to_lowercase();
    let (word, sizes) = name.trim_end_matches(')').split_once('(').unwrap_or((&name, "10,0"));
    match word {
        "char" | "varchar" => Some(DataType::Utf8),
        "void" => Some(DataType::Null),
        "decimal" => {
            let (digits, places) = sizes.split_once(',').unwrap_or((sizes, "0"));
            let (digits, places) = (digits.trim().parse().ok()?, places.trim().parse().ok()?);
            ((1..=38).contains(&digits) && (0..=digits as i8).contains(&places))
                .then_some(DataType::Decimal128(digits, places))
        }
        _ => simple_types()
            .into_iter()
            .find(|(_, sql, json)| [*sql, *json].contains(&word))
            .map(|own| own.0),
    }
}

fn simple_name(data_type: &DataType, is_json: bool) -> String {
    match (data_type, simple_types().into_iter().find(|own| own.0 == *data_type)) {
        (_, Some((_, sql, json))) => if is_json { json } else { sql }.into(),
        (DataType::Decimal128(digits, places), _) => format!("decimal({digits},{places})"),
        (DataType::Null, _) => "void".into(),
        (other, _) => other.to_string(),
    }
}

pub(crate) fn json_name(data_type: &DataType) -> String {
    simple_name(data_type, true)
}

/// `simple` names a type that is not nested, and `quoted` a struct's field.
fn spelled(
    field: &Field,
    simple: &dyn Fn(&DataType) -> String,
    quoted: &dyn Fn(&str) -> String,
) -> String {
    let inner = |field: &FieldRef| spelled(field, simple, quoted);
    match field.data_type() {
        _ if let Some(width) = field.metadata().get(CHAR_WIDTH) => format!("char({width})"),
        DataType::List(item) => format!("array<{}>", inner(item)),
        DataType::Map(pair, _) => {
            format!("map<{}>", children(pair.data_type()).iter().map(inner).join(","))
        }
        DataType::Struct(fields) => {
            format!(
                "struct<{}>",
                fields.iter().map(|own| format!("{}:{}", quoted(own.name()), inner(own))).join(",")
            )
        }
        other => simple(other),
    }
}

/// As a metastore has it. Hive has one kind of timestamp.
pub(crate) fn hive_name(field: &Field) -> String {
    spelled(field, &|own| simple_name(own, false).replace("_ntz", ""), &str::to_owned)
}

/// A name that means the same in both dialects.
pub fn sql_name(field: &Field, quoted: &dyn Fn(&str) -> String) -> String {
    let simple = |own: &DataType| {
        if *own == instant() { "timestamp_ltz".into() } else { simple_name(own, false) }
    };
    spelled(field, &simple, quoted)
}

/// Reads a metastore's name for a type, such as `map<string,array<int>>`.
pub(crate) fn from_hive(name: &str, text: &str) -> Option<Field> {
    const DEEPEST: usize = 100;
    let Some((kind, within)) = text.trim().strip_suffix('>').and_then(|text| text.split_once('<'))
    else {
        return Some(with_width(Field::new(name, named(text)?, true), text));
    };
    let (mut depth, mut deepest) = (0_usize, 0);
    let parts = Vec::from_iter(within.split(|sign| {
        depth =
            (depth + usize::from("<(".contains(sign))).saturating_sub(">)".contains(sign).into());
        deepest = deepest.max(depth);
        sign == ',' && depth == 0
    }));
    let data_type = match (kind.trim().to_lowercase().as_str(), &parts[..]) {
        _ if deepest > DEEPEST => return None,
        ("array", [item]) => {
            DataType::List(from_hive(Field::LIST_FIELD_DEFAULT_NAME, item)?.into())
        }
        ("map", [key, value]) => map_of(from_hive("", key)?, from_hive("", value)?),
        ("struct", fields) => {
            let fields = fields.iter().map(|own| {
                own.split_once(':')
                    .and_then(|(name, text)| from_hive(name.trim().trim_matches('`'), text))
            });
            DataType::Struct(fields.collect::<Option<_>>()?)
        }
        _ => return None,
    };
    Some(Field::new(name, data_type, true))
}

/// Notes the width of a field whose type is called `char(n)`.
pub(crate) fn with_width(mut field: Field, type_name: &str) -> Field {
    let width = type_name.trim().strip_prefix("char(").and_then(|rest| rest.strip_suffix(')'));
    field.metadata_mut().extend(width.map(|width| (CHAR_WIDTH.into(), width.into())));
    field
}

pub(crate) fn with_comment(mut field: Field, comment: Option<&str>) -> Field {
    field.metadata_mut().extend(comment.map(|text| (COMMENT.into(), text.into())));
    field
}

pub(crate) fn map_of(key: Field, value: Field) -> DataType {
    let parts = vec![key.with_name("key").with_nullable(false), value.with_name("value")];
    DataType::Map(Field::new_struct("entries", parts, false).into(), false)
}

/// A struct's fields, a list's item, or a map's key and value.
pub(crate) fn children(data_type: &DataType) -> Fields {
    match data_type {
        DataType::Struct(fields) => fields.clone(),
        DataType::List(item) => Fields::from([item.clone()]),
        DataType::Map(pair, _) => children(pair.data_type()),
        _ => Fields::empty(),
    }
}

/// The column in the nearest type that Spark has.
pub fn storable(column: &Field) -> Result<Field> {
    use DataType::*;
    let loose = |field: &FieldRef| storable(field).map(|own| own.with_nullable(true));
    let data_type = match column.data_type() {
        Dictionary(_, values) => {
            return storable(&column.clone().with_data_type(values.as_ref().clone()));
        }
        text if text.is_string() => Utf8,
        bytes if bytes.is_binary() => Binary,
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Date64 => Date32,
        Timestamp(_, Some(_)) => instant(),
        Timestamp(_, None) => LOCAL_TIME,
        Decimal32(digits, places)
        | Decimal64(digits, places)
        | Decimal128(digits, places)
        | Decimal256(digits @ ..=38, places)
            if *places >= 0 =>
        {
            Decimal128(*digits, *places)
        }
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            List(loose(item)?.with_name(Field::LIST_FIELD_DEFAULT_NAME).into())
        }
        map @ Map(..) => map_of(loose(&children(map)[0])?, loose(&children(map)[1])?),
        Struct(fields) if !fields.is_empty() => {
            Struct(fields.iter().map(loose).collect::<Result<_>>()?)
        }
        simple if simple_types().iter().any(|own| own.0 == *simple) => simple.clone(),
        other => {
            return Err(Error::sql(format!(
                "a table that lasts cannot have the column '{}' of type {other}. Cast it to another",
                column.name()
            )));
        }
    };
    let mut field = column.clone().with_data_type(data_type);
    field.metadata_mut().retain(|key, _| key == CHAR_WIDTH || key == COMMENT);
    Ok(field)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hives_names_are_read_and_written_alike() {
        let name = "struct<a:map<string,array<decimal(9,2)>>,b:char(3),c:struct<d:timestamp>>";
        assert_eq!(hive_name(&from_hive("x", name).unwrap()), name);
        let too_deep = format!("{}int{}", "array<".repeat(9999), ">".repeat(9999));
        for other in ["uniontype<int,string>", "decimal(39,0)", "map<int>", "interval", &too_deep] {
            assert_eq!(from_hive("x", other), None);
        }
    }
}
