//! What the values at one place in some JSON documents have been, and the type that holds them all.

use std::collections::{BTreeSet, HashMap, HashSet};

use arrow::datatypes::{DataType, Field, Fields};
use serde::{Deserialize, Serialize};

use super::cursor::{Cursor, MAX_DEPTH, TOO_DEEP, Token, unquote};
use super::lead::Lead;
use crate::names::are_alike;

const MAX_KEYS: usize = 100_000;

const BOOLEAN: u8 = 1;
const INTEGER: u8 = 1 << 1;
/// An integer that a double would round, and a number that neither it nor `BIGINT` can hold.
const LONG: u8 = 1 << 2;
const HUGE: u8 = 1 << 3;
const FRACTION: u8 = 1 << 4;
const TEXT: u8 = 1 << 5;
/// `"NaN"` or `"Infinity"`, as Spark writes these numbers.
const NOT_FINITE: u8 = 1 << 6;

/// Why a value was not added.
pub(super) enum Refusal {
    /// It is not JSON, and this was expected.
    Syntax(&'static str),
    /// No type can hold it and the values before it.
    Conflict(String),
}

impl From<&'static str> for Refusal {
    fn from(expected: &'static str) -> Self {
        Self::Syntax(expected)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Shape {
    #[default]
    Null,
    Scalar(u8),
    List(Box<Shape>),
    Object(Members),
}

/// In the order of their first appearance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::text) struct Members {
    list: Vec<(String, Shape)>,
    #[serde(skip)]
    leads: Leads,
    positions: HashMap<String, usize>,
    /// Whether a key may come twice before a line ends, as where an object has had its keys in another order.
    pub may_repeat_keys: bool,
    /// Whether a key could be taken for the escaped form of another.
    has_backslashes: bool,
    /// The keys in lower case. There are fewer of these if some differ only in letter case.
    folded: HashSet<String>,
    /// Those of them that one object has in two spellings.
    apart: BTreeSet<String>,
}

/// How each member was last written. It only saves time, so it tells no two sets of members apart.
#[derive(Clone, Debug, Default)]
struct Leads(Vec<Lead>);

impl PartialEq for Leads {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Members {
    fn position(&mut self, key: &str) -> Result<usize, String> {
        if let Some(&position) = self.positions.get(key) {
            return Ok(position);
        } else if self.list.len() == MAX_KEYS {
            return Err(format!("objects have more than the limit of {MAX_KEYS} different keys"));
        }
        self.positions.insert(key.into(), self.list.len());
        self.folded.insert(key.to_lowercase());
        self.list.push((key.into(), Shape::Null));
        Ok(self.list.len() - 1)
    }

    /// Adds the object that the cursor has just entered, at this depth.
    pub(super) fn add(&mut self, cursor: &mut Cursor, depth: usize) -> Result<(), Refusal> {
        // Objects mostly repeat their order of keys.
        let (mut likely, mut index, start) = (0, 0, cursor.at);
        loop {
            let usual = self.add_usual(cursor, index, likely);
            (index, likely) = (index + usual, likely + usual);
            let Some(position) = self.next_key(cursor, index, likely)? else { break };
            self.may_repeat_keys |= position < likely;
            let (key, shape) = &mut self.list[position];
            shape.add(cursor, key, depth)?;
            (index, likely) = (index + 1, position + 1);
        }
        if self.folded.len() < self.list.len() {
            self.note_spellings(Cursor { text: cursor.text, at: start }, depth)?;
        }
        Ok(())
    }

    /// Adds members for as long as they are the known ones from `likely` on, and tells how many.
    #[inline(always)]
    fn add_usual(&mut self, cursor: &mut Cursor, index: usize, likely: usize) -> usize {
        let (text, mut at, mut count) = (cursor.text, cursor.at, 0);
        for (lead, (_, shape)) in self.leads.0.iter().zip(&mut self.list).skip(likely) {
            let Some((token, span)) = lead.value::<true>(text, at, index + count) else { break };
            match (shape, token) {
                (_, Token::Null) => {}
                (Shape::Scalar(kinds), Token::Text { .. }) => {
                    *kinds |= text_kind(&text[span.clone()])
                }
                (Shape::Scalar(kinds), Token::Integer) => *kinds |= INTEGER,
                (Shape::Scalar(kinds), Token::Fraction) => *kinds |= FRACTION,
                (Shape::Scalar(kinds), _) => *kinds |= BOOLEAN,
                _ => break,
            }
            (at, count) = (span.end, count + 1);
        }
        cursor.at = at;
        count
    }

    /// Moves to a member's value and gives its position, or else moves past the object.
    #[inline]
    fn next_key(
        &mut self,
        cursor: &mut Cursor,
        index: usize,
        likely: usize,
    ) -> Result<Option<usize>, Refusal> {
        let start = cursor.at;
        let Some(written) = cursor.key(index)? else { return Ok(None) };
        let bare = &written[1..written.len() - 1];
        let position = match self.list.get(likely) {
            Some((known, _)) if known.as_bytes() == bare && !self.has_backslashes => likely,
            _ => {
                let key = unquote(written, bare.contains(&b'\\')).unwrap_or_default();
                self.has_backslashes |= key.contains('\\');
                self.position(&key).map_err(Refusal::Conflict)?
            }
        };
        self.leads.0.resize(self.list.len(), Lead::default());
        self.leads.0[position] = Lead::of(cursor, start, index);
        Ok(Some(position))
    }

    /// Reads an object again, for keys that differ only in letter case.
    #[cold]
    fn note_spellings(&mut self, mut cursor: Cursor, depth: usize) -> Result<(), Refusal> {
        let mut spellings = HashMap::new();
        for index in 0.. {
            let Some(written) = cursor.key(index)? else { break };
            let key = unquote(written, written.contains(&b'\\')).unwrap_or_default();
            if spellings.insert(key.to_lowercase(), key.clone()).is_some_and(|other| other != key) {
                self.apart.insert(key.to_lowercase());
            }
            cursor.value(depth)?;
        }
        Ok(())
    }

    pub fn holds(&self, name: &str) -> bool {
        self.list.iter().any(|(key, _)| are_alike(key, name))
    }

    /// Makes one of the keys that differ only in letter case, unless an object has both, at any
    /// depth. The keys that `is_left_out` names go.
    pub fn join_spellings(self, is_left_out: &dyn Fn(&str) -> bool) -> Result<Self, String> {
        let (mut joined, mut first_spellings) = (Self::default(), HashMap::new());
        for (key, shape) in self.list.iter().filter(|(key, _)| !is_left_out(key)) {
            let folded = key.to_lowercase();
            let is_apart = self.apart.contains(&folded);
            let name = if is_apart { key } else { *first_spellings.entry(folded).or_insert(key) };
            let position = joined.position(name)?;
            joined.list[position].1.merge(shape, name)?;
        }
        for (_, shape) in &mut joined.list {
            shape.join_spellings()?;
        }
        Ok(joined)
    }

    /// The keys under which numbers or booleans will be read as text.
    pub fn mixed_keys(&self) -> impl Iterator<Item = &str> {
        self.list.iter().filter(|(_, shape)| shape.is_mixed()).map(|(key, _)| key.as_str())
    }

    pub fn fields(&self) -> Fields {
        self.list.iter().map(|(key, shape)| Field::new(key, shape.data_type(), true)).collect()
    }

    pub fn merge(&mut self, other: &Self) -> Result<(), String> {
        for (key, shape) in &other.list {
            let position = self.position(key)?;
            self.list[position].1.merge(shape, key)?;
        }
        self.may_repeat_keys |= other.may_repeat_keys;
        self.apart.extend(other.apart.iter().cloned());
        Ok(())
    }
}

impl Shape {
    /// Adds the next value, which is under a key and within `depth` lists and objects.
    #[inline(always)]
    fn add(&mut self, cursor: &mut Cursor, key: &str, depth: usize) -> Result<(), Refusal> {
        let kind = match cursor.token()? {
            (Token::Null, _) => return Ok(()),
            (Token::Boolean, _) => BOOLEAN,
            (Token::Integer, digits) if digits.len() < 16 => INTEGER,
            (Token::Integer, digits) => long_integer_kind(digits),
            (Token::Fraction, number) => fraction_kind(number),
            (Token::Text { .. }, written) => text_kind(written),
            (opened, _) => return self.add_contents(opened, cursor, key, depth + 1),
        };
        match self {
            Self::Scalar(kinds) => *kinds |= kind,
            _ => self.merge(&Self::Scalar(kind), key).map_err(Refusal::Conflict)?,
        }
        Ok(())
    }

    fn add_contents(
        &mut self,
        opened: Token,
        cursor: &mut Cursor,
        key: &str,
        depth: usize,
    ) -> Result<(), Refusal> {
        if depth > MAX_DEPTH {
            return Err(TOO_DEEP.into());
        }
        match (&mut *self, opened) {
            (Self::Object(members), Token::Object) => members.add(cursor, depth),
            (Self::List(item), Token::List) => {
                let mut index = 0;
                while cursor.has_item(index)? {
                    item.add(cursor, key, depth)?;
                    index += 1;
                }
                Ok(())
            }
            _ => {
                let empty = match opened {
                    Token::List => Self::List(Box::default()),
                    _ => Self::Object(Members::default()),
                };
                self.merge(&empty, key).map_err(Refusal::Conflict)?;
                self.add_contents(opened, cursor, key, depth)
            }
        }
    }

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

    fn join_spellings(&mut self) -> Result<(), String> {
        match self {
            Self::List(item) => item.join_spellings()?,
            Self::Object(members) => {
                *members = std::mem::take(members).join_spellings(&|_| false)?
            }
            Self::Null | Self::Scalar(_) => {}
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
            Self::Scalar(NOT_FINITE) => DataType::Utf8View,
            Self::Scalar(kinds) if only(*kinds, INTEGER | FRACTION | NOT_FINITE) => {
                DataType::Float64
            }
            Self::Null | Self::Scalar(_) => DataType::Utf8View,
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Object(members) => DataType::Struct(members.fields()),
        }
    }

    fn is_mixed(&self) -> bool {
        match self {
            Self::Null => false,
            Self::Scalar(kinds) => {
                kinds & !(TEXT | NOT_FINITE) != 0 && self.data_type().is_string()
            }
            Self::List(item) => item.is_mixed(),
            Self::Object(members) => members.mixed_keys().next().is_some(),
        }
    }
}

#[inline(always)]
fn text_kind(written: &[u8]) -> u8 {
    let may_be_number = matches!(written[1], b'N' | b'I' | b'-');
    if may_be_number && matches!(written, b"\"NaN\"" | b"\"Infinity\"" | b"\"-Infinity\"") {
        NOT_FINITE
    } else {
        TEXT
    }
}

fn long_integer_kind(digits: &[u8]) -> u8 {
    match String::from_utf8_lossy(digits).parse::<i64>() {
        Ok(number) if number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => INTEGER,
        Ok(_) => LONG,
        Err(_) => HUGE,
    }
}

/// As in CSV, a double may round digits after the point, but none before it.
#[inline]
fn fraction_kind(number: &[u8]) -> u8 {
    let may_overflow = number.iter().rev().skip(3).any(|byte| matches!(byte, b'e' | b'E' | b'+'));
    if number.len() < 18 && !may_overflow {
        return FRACTION;
    }
    let whole = number.split(|byte| b".eE".contains(byte)).next().unwrap_or_default();
    let is_finite = || String::from_utf8_lossy(number).parse().is_ok_and(f64::is_finite);
    let is_exact = whole.len() < 16 || long_integer_kind(whole) == INTEGER;
    if is_exact && (!may_overflow || is_finite()) { FRACTION } else { HUGE }
}
