//! What the values at one place in some JSON documents have been, and the type that holds them all.

use std::collections::HashMap;
use std::fmt;

use arrow::datatypes::{DataType, Field, Fields};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

const MAX_KEYS: usize = 100_000;

const BOOLEAN: u8 = 1;
const INTEGER: u8 = 1 << 1;
/// An integer that a double would round, and one that `BIGINT` cannot hold.
const LONG: u8 = 1 << 2;
const HUGE: u8 = 1 << 3;
const FRACTION: u8 = 1 << 4;
const TEXT: u8 = 1 << 5;

#[derive(Clone, Debug, Default)]
pub(super) enum Shape {
    #[default]
    Null,
    Scalar(u8),
    List(Box<Shape>),
    Object(Members),
}

/// In the order of their first appearance.
#[derive(Clone, Debug, Default)]
pub(super) struct Members {
    list: Vec<(String, Shape)>,
    positions: HashMap<String, usize>,
}

impl Members {
    /// Objects mostly repeat their order of keys, so `likely` is tried first.
    fn position(&mut self, key: &str, likely: usize) -> Result<usize, String> {
        if self.list.get(likely).is_some_and(|(known, _)| known == key) {
            return Ok(likely);
        } else if let Some(&position) = self.positions.get(key) {
            return Ok(position);
        } else if self.list.len() == MAX_KEYS {
            return Err(format!("objects have more than the limit of {MAX_KEYS} different keys"));
        }
        self.positions.insert(key.into(), self.list.len());
        self.list.push((key.into(), Shape::Null));
        Ok(self.list.len() - 1)
    }

    /// The member that a declared column means.
    pub fn find(&self, name: &str) -> Option<&(String, Shape)> {
        let exact = self.positions.get(name).map(|&position| &self.list[position]);
        exact.or_else(|| self.list.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)))
    }

    pub fn fields(&self) -> Fields {
        self.list.iter().map(|(key, shape)| Field::new(key, shape.data_type(), true)).collect()
    }

    pub fn merge(&mut self, other: &Self) -> Result<(), String> {
        for (likely, (key, shape)) in other.list.iter().enumerate() {
            let position = self.position(key, likely)?;
            self.list[position].1.merge(shape, key)?;
        }
        Ok(())
    }
}

impl Shape {
    /// Adds values that are found under a key.
    fn merge(&mut self, other: &Self, key: &str) -> Result<(), String> {
        match (self, other) {
            (_, Self::Null) => {}
            (unknown @ Self::Null, _) => unknown.clone_from(other),
            (Self::Scalar(kinds), Self::Scalar(more)) => *kinds |= more,
            (Self::List(item), Self::List(other)) => item.merge(other, key)?,
            (Self::Object(members), Self::Object(other)) => members.merge(other)?,
            (known, _) => {
                return Err(format!("'{key}' holds both {} and {}", known.noun(), other.noun()));
            }
        }
        Ok(())
    }

    fn noun(&self) -> &'static str {
        match self {
            Self::Null | Self::Scalar(_) => "a plain value",
            Self::List(_) => "a list",
            Self::Object(_) => "an object",
        }
    }

    fn data_type(&self) -> DataType {
        let only = |kinds: u8, allowed: u8| kinds & !allowed == 0;
        match self {
            Self::Scalar(BOOLEAN) => DataType::Boolean,
            Self::Scalar(kinds) if only(*kinds, INTEGER | LONG) => DataType::Int64,
            Self::Scalar(kinds) if only(*kinds, INTEGER | FRACTION) => DataType::Float64,
            Self::Null | Self::Scalar(_) => DataType::Utf8View,
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Object(members) => DataType::Struct(members.fields()),
        }
    }

    /// Whether a number or a boolean stands where this type has text.
    pub fn needs_quoting(&self, data_type: &DataType) -> bool {
        self.any(data_type, &|kinds, data_type| data_type.is_string() && kinds != TEXT)
    }

    /// Whether a fraction stands where this type has integers. Arrow would cut it off.
    pub fn loses_fractions(&self, data_type: &DataType) -> bool {
        self.any(data_type, &|kinds, data_type| data_type.is_integer() && kinds & FRACTION != 0)
    }

    fn any(&self, data_type: &DataType, test: &impl Fn(u8, &DataType) -> bool) -> bool {
        match (self, data_type) {
            (Self::Scalar(kinds), _) => test(*kinds, data_type),
            (Self::List(shape), DataType::List(item)) => shape.any(item.data_type(), test),
            (Self::Object(members), DataType::Struct(fields)) => fields.iter().any(|field| {
                let position = members.positions.get(field.name());
                position.is_some_and(|&at| members.list[at].1.any(field.data_type(), test))
            }),
            _ => false,
        }
    }
}

/// Adds the next document's rows to some members, and gives their number: an object is one row,
/// and a list has one in each object.
pub(super) struct Rows<'a> {
    pub members: &'a mut Members,
    pub in_list: bool,
}

impl<'de> DeserializeSeed<'de> for Rows<'_> {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<usize, D::Error> {
        if self.in_list { json.deserialize_seq(self) } else { json.deserialize_map(self) }
    }
}

impl<'de> Visitor<'de> for Rows<'_> {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object for each row")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<usize, A::Error> {
        let mut rows = 0;
        while list.next_element_seed(Rows { members: self.members, in_list: false })?.is_some() {
            rows += 1;
        }
        Ok(rows)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<usize, A::Error> {
        let mut likely = 0;
        while let Some(position) = object.next_key_seed(Key { members: self.members, likely })? {
            let (key, shape) = &mut self.members.list[position];
            object.next_value_seed(Value { shape, key })?;
            likely = position + 1;
        }
        Ok(1)
    }
}

struct Key<'a> {
    members: &'a mut Members,
    likely: usize,
}

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<usize, D::Error> {
        json.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<usize, E> {
        self.members.position(key, self.likely).map_err(E::custom)
    }
}

struct Value<'a> {
    shape: &'a mut Shape,
    key: &'a str,
}

impl Value<'_> {
    fn add<E: de::Error>(&mut self, shape: Shape) -> Result<(), E> {
        self.shape.merge(&shape, self.key).map_err(E::custom)
    }
}

impl<'de> DeserializeSeed<'de> for Value<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: de::Error>(mut self, _: bool) -> Result<(), E> {
        self.add(Shape::Scalar(BOOLEAN))
    }

    fn visit_i64<E: de::Error>(mut self, number: i64) -> Result<(), E> {
        let is_exact = number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS;
        self.add(Shape::Scalar(if is_exact { INTEGER } else { LONG }))
    }

    fn visit_u64<E: de::Error>(mut self, number: u64) -> Result<(), E> {
        match i64::try_from(number) {
            Ok(number) => self.visit_i64(number),
            Err(_) => self.add(Shape::Scalar(HUGE)),
        }
    }

    fn visit_f64<E: de::Error>(mut self, _: f64) -> Result<(), E> {
        self.add(Shape::Scalar(FRACTION))
    }

    fn visit_str<E: de::Error>(mut self, _: &str) -> Result<(), E> {
        self.add(Shape::Scalar(TEXT))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        self.add(Shape::List(Box::default()))?;
        if let Shape::List(shape) = self.shape {
            while list.next_element_seed(Value { shape, key: self.key })?.is_some() {}
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, object: A) -> Result<(), A::Error> {
        self.add(Shape::Object(Members::default()))?;
        if let Shape::Object(members) = self.shape {
            Rows { members, in_list: false }.visit_map(object)?;
        }
        Ok(())
    }
}
