//! Reads a surveyed file's objects as columns of its table.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, NullBufferBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, FieldRef, Fields};
use memchr::{memchr, memchr_iter};

use super::cursor::{Cursor, Stopped, Token, unquote};
use super::lead::Lead;
use super::survey::next_sign;
use crate::names::are_alike;
use crate::text::Gatherer;
use crate::text::column::{Column, misfit};
use crate::text::window::{Fault, Window, utf8};
use crate::version::CHANGED;

/// Builds a column for each wanted key of some objects.
pub(in crate::text) struct Objects {
    fields: Fields,
    columns: Vec<Values>,
    positions: HashMap<String, usize>,
    /// The table's columns. A key that is spelt as one of them stands for no other.
    names: HashSet<String>,
    is_declared: bool,
    /// Whether each line must be shown to be one object, since no survey has read it.
    checks_lines: bool,
    /// Whether the rest of a line can be passed over once its wanted values have been found.
    pub stops_early: bool,
    /// The last object's keys as they were written, and what they meant.
    last_keys: Vec<(Vec<u8>, Meaning, Lead)>,
    /// Where each column's value lies in the object at hand.
    found: Vec<(Token, Range<usize>)>,
}

/// The column of a key, and whether it is spelt just as the key is.
type Meaning = Option<(usize, bool)>;

enum Values {
    Plain(Column),
    Lists { item: FieldRef, items: Box<Values>, lengths: Vec<usize>, nulls: NullBufferBuilder },
    Structs { members: Objects, nulls: NullBufferBuilder },
}

impl Objects {
    /// For the wanted ones of a table's columns.
    pub fn rows(wanted: &Fields, table: &Fields, is_declared: bool, checks_lines: bool) -> Self {
        let names = table.iter().map(|field| field.name().clone()).collect();
        Self { names, is_declared, checks_lines, ..Self::new(wanted) }
    }

    fn new(fields: &Fields) -> Self {
        Self {
            fields: fields.clone(),
            columns: fields.iter().map(Values::new).collect(),
            positions: fields.iter().map(|field| field.name().clone()).zip(0..).collect(),
            names: HashSet::new(),
            is_declared: false,
            checks_lines: false,
            stops_early: false,
            last_keys: Vec::new(),
            found: vec![(Token::Null, 0..0); fields.len()],
        }
    }

    /// Fails unless each value of an object is one of its declared column's type.
    pub(super) fn check(declared: &Fields, object: &[u8], line: u64) -> Result<(), Fault> {
        let mut objects = Self::new(declared);
        objects.push(utf8(object, line)?, line)?;
        objects.finish().map(drop)
    }

    fn push(&mut self, object: &str, line: u64) -> Result<(), Fault> {
        self.find(object.as_bytes()).map_err(|_| Fault::fatal(line, CHANGED))?;
        self.push_found(object, line)
    }

    /// Finds the wanted values of the object at the start of a text, and gives its length.
    #[inline]
    fn find(&mut self, text: &[u8]) -> Stopped<usize> {
        let (mut at, mut missing) =
            (1, if self.stops_early { self.found.len() } else { usize::MAX });
        self.found.fill((Token::Null, 0..0));
        for index in 0.. {
            let usual = self.last_keys.get(index).and_then(|(.., lead)| match self.checks_lines {
                true => lead.value::<true>(text, at, index),
                false => lead.value::<false>(text, at, index),
            });
            let (token, span) = match usual {
                Some(usual) => usual,
                None => {
                    let mut cursor = Cursor { text, at };
                    let Some(key) = cursor.key(index)? else { return Ok(cursor.at) };
                    self.member(cursor, (at, index), key)?
                }
            };
            at = span.end;
            if let Some((column, is_exact)) = self.last_keys[index].1
                && (is_exact || self.found[column].0 == Token::Null)
            {
                self.found[column] = (token, span);
                missing = missing.wrapping_sub(is_exact.into());
                if missing == 0
                    && let Some(rest) = memchr(b'\n', &text[at..])
                {
                    return Ok(at + rest);
                }
            }
        }
        Ok(at)
    }

    /// The value after a key that the cursor has passed, of the member that began at `start`.
    fn member(
        &mut self,
        mut cursor: Cursor,
        (start, index): (usize, usize),
        key: &[u8],
    ) -> Stopped<(Token, Range<usize>)> {
        if self.last_keys.get(index).is_none_or(|(last, ..)| last != key) {
            self.learn(index, key);
        }
        self.last_keys[index].2 = Lead::of(&mut cursor, start, index);
        let (token, value) = cursor.value(1)?;
        Ok((token, cursor.at - value.len()..cursor.at))
    }

    fn learn(&mut self, index: usize, written: &[u8]) {
        let key = unquote(written, written.contains(&b'\\')).unwrap_or_default();
        let mut column = self.positions.get(key.as_ref()).map(|&column| (column, true));
        if column.is_none() && !self.names.contains(key.as_ref()) {
            let similar = self.fields.iter().position(|field| are_alike(field.name(), &key));
            column = similar.map(|column| (column, false));
        }
        match self.last_keys.get_mut(index) {
            Some(last) => {
                written.clone_into(&mut last.0);
                last.1 = column;
            }
            None => self.last_keys.push((written.into(), column, Lead::default())),
        }
    }

    #[inline]
    fn push_found(&mut self, text: &str, line: u64) -> Result<(), Fault> {
        for ((column, (token, span)), field) in
            self.columns.iter_mut().zip(&self.found).zip(&self.fields)
        {
            column.push(*token, &text[span.clone()], field, line)?;
        }
        Ok(())
    }
}

impl Gatherer for Objects {
    fn add(&mut self, window: &mut Window) -> Result<bool, Fault> {
        // The survey has checked what lies between the objects.
        loop {
            match next_sign(window)? {
                Some(b'{') => break,
                Some(b'[' | b',' | b']') if !self.checks_lines => _ = window.take(1, 0),
                Some(_) => return Err(Fault::fatal(window.lines, CHANGED)),
                None => return Ok(false),
            }
        }
        let length = loop {
            match self.find(window.rest()) {
                Ok(length) => break length,
                Err(_) if window.extend()? => {}
                Err(_) => return Err(Fault::fatal(window.lines, CHANGED)),
            }
        };
        // Only a declared type can fail, so only then is the line needed.
        let (line, object) = (window.lines, &window.rest()[..length]);
        let lines = if self.is_declared { memchr_iter(b'\n', object).count() } else { 0 };
        if self.checks_lines && lines > 0 {
            return Err(Fault::fatal(line, "the JSON is cut short"));
        }
        self.push_found(utf8(window.take(length, lines as u64), line)?, line).map(|()| true)
    }

    fn finish(&mut self) -> Result<Vec<ArrayRef>, Fault> {
        self.columns.iter_mut().map(Values::finish).collect()
    }
}

impl Values {
    fn new(field: &FieldRef) -> Self {
        let nulls = NullBufferBuilder::new(0);
        match field.data_type() {
            DataType::List(item) => {
                let items = Box::new(Self::new(item));
                Self::Lists { item: Arc::clone(item), items, lengths: Vec::new(), nulls }
            }
            DataType::Struct(fields) => Self::Structs { members: Objects::new(fields), nulls },
            _ => Self::Plain(Column::new(field)),
        }
    }

    #[inline]
    fn push(&mut self, token: Token, text: &str, field: &FieldRef, line: u64) -> Result<(), Fault> {
        let changed = |_| Fault::fatal(line, CHANGED);
        match (self, token) {
            (Self::Plain(column), Token::Null) => column.push(None, line),
            (Self::Plain(column), Token::Text { has_escapes: false }) => {
                column.push(Some(&text[1..text.len() - 1]), line)
            }
            (Self::Plain(column), Token::Text { .. }) => {
                let value = unquote(text.as_bytes(), true).ok_or(CHANGED).map_err(changed)?;
                column.push(Some(&value), line)
            }
            (Self::Plain(column), _) => column.push(Some(text), line),
            (Self::Lists { item, items, lengths, nulls }, Token::Null | Token::List) => {
                let (mut cursor, mut length) = (Cursor { text: text.as_bytes(), at: 1 }, 0);
                while token == Token::List && cursor.has_item(length).map_err(changed)? {
                    let (token, value) = cursor.value(1).map_err(changed)?;
                    items.push(token, &text[cursor.at - value.len()..cursor.at], item, line)?;
                    length += 1;
                }
                lengths.push(length);
                nulls.append(token == Token::List);
                Ok(())
            }
            (Self::Structs { members, nulls }, Token::Null | Token::Object) => {
                nulls.append(token == Token::Object);
                members.push(if token == Token::Object { text } else { "{}" }, line)
            }
            _ => Err(misfit(line, text, field)),
        }
    }

    fn finish(&mut self) -> Result<ArrayRef, Fault> {
        let built = match self {
            Self::Plain(column) => return column.finish(),
            Self::Lists { item, items, lengths, nulls } => {
                let offsets = OffsetBuffer::from_lengths(lengths.drain(..));
                let lists =
                    ListArray::try_new(Arc::clone(item), offsets, items.finish()?, nulls.finish());
                lists.map(|lists| Arc::new(lists) as ArrayRef)
            }
            Self::Structs { members, nulls } => {
                let (fields, rows) = (members.fields.clone(), nulls.len());
                let structs = StructArray::try_new_with_length(
                    fields,
                    members.finish()?,
                    nulls.finish(),
                    rows,
                );
                structs.map(|structs| Arc::new(structs) as ArrayRef)
            }
        };
        built.map_err(|cause| Fault::unreadable(0, cause))
    }
}
