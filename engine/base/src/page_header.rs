//! The sizes in the header of a Parquet page, which the `parquet` crate keeps to itself.

use crate::cursor::Cursor;

const MAX_DEPTH: usize = 8;

#[derive(Default)]
pub struct PageHeader {
    pub unpacked_bytes: i64,
    pub packed_bytes: i64,
    pub dictionary_entries: i64,
}

impl PageHeader {
    pub fn read(cursor: &mut Cursor) -> Option<Self> {
        let mut header = Self::default();
        read_struct(cursor, &mut Vec::new(), &mut |path, number| match path {
            [2] => header.unpacked_bytes = number,
            [3] => header.packed_bytes = number,
            [7, 1] => header.dictionary_entries = number,
            _ => {}
        })?;
        Some(header)
    }
}

/// Gives each integer of a struct in Thrift's compact protocol, with the numbers of the fields that
/// lead to it. No header has a collection.
fn read_struct(
    cursor: &mut Cursor,
    path: &mut Vec<i64>,
    found: &mut impl FnMut(&[i64], i64),
) -> Option<()> {
    let mut field = 0_i64;
    loop {
        let tag = cursor.byte()?;
        field = match (tag, tag >> 4) {
            (0, _) => return Some(()),
            (_, 0) => cursor.zigzag()?,
            (_, step) => field.checked_add(step.into())?,
        };
        path.push(field);
        match tag & 0xf {
            1 | 2 => {}
            3 => _ = cursor.byte()?,
            4..=6 => found(path, (cursor.zigzag()? as i32).into()),
            7 => _ = cursor.bytes(8)?,
            8 => _ = cursor.varint().and_then(|length| cursor.bytes(length))?,
            12 if path.len() < MAX_DEPTH => read_struct(cursor, path, found)?,
            _ => return None,
        }
        path.pop();
    }
}
