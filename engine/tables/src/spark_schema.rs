//! A table's columns in Spark's JSON. Delta's log, Hive's metastore and Pelton's catalog all keep them so.

use arrow::datatypes::{DataType, Field, Fields};
use pelton_base::columns::{CHAR_WIDTH, COMMENT};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Map, Value};

use crate::types::{children, json_name, map_of, named, with_comment, with_width};

/// Spark stores `CHAR(n)` as a string, and says so here.
const RAW_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SparkField {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: SparkType,
    pub nullable: bool,
    #[serde(default)]
    pub metadata: Map<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum SparkType {
    Simple(String),
    Nested(Box<Nested>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub(crate) enum Nested {
    Struct { fields: Vec<SparkField> },
    Array { element_type: SparkType, contains_null: bool },
    Map { key_type: SparkType, value_type: SparkType, value_contains_null: bool },
}

pub(crate) fn parse(json: &str) -> Result<Vec<SparkField>, String> {
    match serde_json::from_str(json) {
        Ok(Nested::Struct { fields }) => Ok(fields),
        Ok(_) => Err("its schema is no struct".into()),
        Err(cause) => Err(format!("its schema is damaged, or has a user-defined type: {cause}")),
    }
}

pub(crate) fn to_json(fields: Vec<SparkField>) -> String {
    serde_json::to_string(&Nested::Struct { fields }).expect("a schema is plain data")
}

pub(crate) fn to_arrow(fields: &[SparkField]) -> Result<Fields, String> {
    fields.iter().map(SparkField::to_arrow).collect()
}

pub(crate) fn from_arrow(fields: &Fields) -> Vec<SparkField> {
    let field = |field: &arrow::datatypes::FieldRef| {
        let comment =
            field.metadata().get(COMMENT).map(|text| (COMMENT.into(), text.as_str().into()));
        let width = field
            .metadata()
            .get(CHAR_WIDTH)
            .map(|width| (RAW_TYPE.into(), format!("char({width})").into()));
        SparkField {
            name: field.name().clone(),
            kind: SparkType::of(field.data_type()),
            nullable: field.is_nullable(),
            metadata: comment.into_iter().chain(width).collect(),
        }
    };
    fields.iter().map(field).collect()
}

impl SparkField {
    pub fn text(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)?.as_str()
    }

    fn to_arrow(&self) -> Result<Field, String> {
        let field = Field::new(&self.name, self.kind.to_arrow(&self.name)?, self.nullable);
        Ok(with_width(
            with_comment(field, self.text(COMMENT)),
            self.text(RAW_TYPE).unwrap_or_default(),
        ))
    }

    /// Calls `visit` for it, and for each field of a struct within it.
    pub fn each(&mut self, visit: &mut impl FnMut(&mut Self)) {
        fn within(kind: &mut SparkType, visit: &mut impl FnMut(&mut SparkField)) {
            let SparkType::Nested(nested) = kind else { return };
            match nested.as_mut() {
                Nested::Struct { fields } => fields.iter_mut().for_each(|field| field.each(visit)),
                Nested::Array { element_type, .. } => within(element_type, visit),
                Nested::Map { key_type, value_type, .. } => {
                    [key_type, value_type].into_iter().for_each(|own| within(own, visit));
                }
            }
        }
        visit(self);
        within(&mut self.kind, visit);
    }
}

impl SparkType {
    /// Whether some simple type in it passes a test.
    pub fn holds(&self, test: &impl Fn(&Self) -> bool) -> bool {
        let Self::Nested(nested) = self else { return test(self) };
        match nested.as_ref() {
            Nested::Struct { fields } => fields.iter().any(|field| field.kind.holds(test)),
            Nested::Array { element_type, .. } => element_type.holds(test),
            Nested::Map { key_type, value_type, .. } => {
                key_type.holds(test) || value_type.holds(test)
            }
        }
    }

    fn of(data_type: &DataType) -> Self {
        let inner = children(data_type);
        Self::Nested(Box::new(match data_type {
            DataType::Struct(fields) => Nested::Struct { fields: from_arrow(fields) },
            DataType::List(item) => Nested::Array {
                element_type: Self::of(item.data_type()),
                contains_null: item.is_nullable(),
            },
            DataType::Map(..) => Nested::Map {
                key_type: Self::of(inner[0].data_type()),
                value_type: Self::of(inner[1].data_type()),
                value_contains_null: inner[1].is_nullable(),
            },
            simple => return Self::Simple(json_name(simple)),
        }))
    }

    fn to_arrow(&self, column: &str) -> Result<DataType, String> {
        let nested = match self {
            Self::Nested(nested) => nested,
            Self::Simple(name) => {
                return named(name).ok_or_else(|| {
                    format!("the type {name} of the column '{column}' is not supported")
                });
            }
        };
        let part = |kind: &Self, is_nullable| {
            Ok::<_, String>(Field::new_list_field(kind.to_arrow(column)?, is_nullable))
        };
        Ok(match nested.as_ref() {
            Nested::Struct { fields } => DataType::Struct(to_arrow(fields)?),
            Nested::Array { element_type, contains_null } => {
                DataType::List(part(element_type, *contains_null)?.into())
            }
            Nested::Map { key_type, value_type, value_contains_null } => {
                map_of(part(key_type, false)?, part(value_type, *value_contains_null)?)
            }
        })
    }
}

pub(crate) fn serialize<S: Serializer>(fields: &Fields, to: S) -> Result<S::Ok, S::Error> {
    from_arrow(fields).serialize(to)
}

pub(crate) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Fields, D::Error> {
    to_arrow(&Vec::deserialize(from)?).map_err(de::Error::custom)
}
