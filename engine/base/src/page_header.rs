//! The header of a Parquet page, which the `parquet` crate keeps to itself.

use crate::cursor::Cursor;

const MAX_DEPTH: usize = 8;

/// Types of Thrift's compact protocol.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const I32: u8 = 5;
const STRUCT: u8 = 12;

#[derive(Default)]
pub struct PageHeader {
    /// By the numbers of the fields that lead to each. The second is zero for the header's own.
    values: [[Option<i32>; 8]; 9],
    /// Whether a field is unknown, repeated or of the wrong type.
    pub is_irregular: bool,
}

impl PageHeader {
    pub fn read(cursor: &mut Cursor) -> Option<Self> {
        let mut header = Self::default();
        header.read_struct(cursor, &mut Vec::new()).map(|()| header)
    }

    /// An integer or a flag, by its numbers in `parquet.thrift`. A struct that is present gives 1.
    pub fn field(&self, outer: usize, inner: usize) -> Option<i32> {
        self.values[outer][inner]
    }

    pub fn unpacked_bytes(&self) -> i64 {
        self.field(2, 0).unwrap_or_default().into()
    }

    pub fn packed_bytes(&self) -> i64 {
        self.field(3, 0).unwrap_or_default().into()
    }

    pub fn dictionary_entries(&self) -> i64 {
        self.field(7, 1).unwrap_or_default().into()
    }

    /// No header has a collection.
    fn read_struct(&mut self, cursor: &mut Cursor, path: &mut Vec<i64>) -> Option<()> {
        let mut field = 0_i64;
        loop {
            let tag = cursor.byte()?;
            field = match (tag, tag >> 4) {
                (0, _) => return Some(()),
                (_, 0) => cursor.zigzag()?,
                (_, step) => field.checked_add(step.into())?,
            };
            path.push(field);
            let value = match tag & 0xf {
                TRUE | FALSE => (tag & 0xf == TRUE).into(),
                3 => cursor.byte()?.into(),
                4..=6 => cursor.zigzag()?,
                7 => cursor.bytes(8).map(|_| 0)?,
                8 => cursor.varint().and_then(|length| cursor.bytes(length)).map(|_| 0)?,
                STRUCT if path.len() < MAX_DEPTH => self.read_struct(cursor, path).map(|()| 1)?,
                _ => return None,
            };
            self.note(path, tag & 0xf, value);
            path.pop();
        }
    }

    fn note(&mut self, path: &[i64], stored_type: u8, value: i64) {
        let is_expected = match path {
            [1..=4] | [5, 1..=4] | [7, 1 | 2] | [8, 1..=6] => stored_type == I32,
            [7, 3] | [8, 7] => matches!(stored_type, TRUE | FALSE),
            [5 | 7 | 8] | [5, 5] | [8, 8] => stored_type == STRUCT,
            // Statistics, which no reader looks at.
            [5, 5, 1..=15] | [8, 8, 1..=15] if stored_type != STRUCT => return,
            _ => false,
        };
        let [outer, inner] = [path[0], path.get(1).copied().unwrap_or(0)].map(|at| at as usize);
        let place = self.values.get_mut(outer).and_then(|fields| fields.get_mut(inner));
        let is_repeated =
            place.filter(|_| path.len() <= 2).and_then(|own| own.replace(value as i32));
        self.is_irregular |= !is_expected || is_repeated.is_some() || i32::try_from(value).is_err();
    }
}
