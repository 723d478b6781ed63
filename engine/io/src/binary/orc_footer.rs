//! What a footer says and the ORC reader drops: the file's calendar, and Spark's notes on the types
//! that it stores as integers.

use std::io;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, IntervalUnit, Schema, TimeUnit};
use bytes::Bytes;
use orc_rust::compression::Compression;
use orc_rust::reader::metadata::read_metadata;
use prost::Message;

use super::orc_stripes::{check_chunks, damaged, unpack};
use crate::blob::Blob;

const NOTE: &str = "spark.sql.catalyst.type";
/// The header of a chunk has room for no larger length.
const LARGEST_CHUNK: u64 = 1 << 23;
const MAX_DEPTH: usize = 256;

#[derive(Message)]
struct PostScript {
    #[prost(uint64, tag = "1")]
    footer_length: u64,
    #[prost(int32, tag = "2")]
    compression: i32,
    #[prost(uint64, optional, tag = "3")]
    chunk_bytes: Option<u64>,
    #[prost(uint64, optional, tag = "5")]
    metadata_length: Option<u64>,
}

impl PostScript {
    /// Also gives its length, which is the file's last byte.
    fn read(blob: &Blob) -> io::Result<(Self, u8)> {
        let tail = blob.bytes(blob.meta.size.saturating_sub(256)..blob.meta.size)?;
        let (&length, tail) = tail.split_last().ok_or(io::ErrorKind::UnexpectedEof)?;
        let start = tail.len().checked_sub(length.into()).ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok((Self::decode(&tail[start..])?, length))
    }

    /// The ORC reader gives this only for a whole file, so it is shown one that has no columns.
    fn compression(&self) -> io::Result<Option<Compression>> {
        /// A chunk that is not packed, and holds a footer with one struct.
        const FOOTER: &[u8] = &[9, 0, 0, 0x22, 2, 8, 12];
        if self.compression == 0 {
            return Ok(None);
        } else if self.chunk_bytes > Some(LARGEST_CHUNK) {
            return Err(damaged("its chunks have an impossible size"));
        }
        let own = Self { footer_length: FOOTER.len() as u64, metadata_length: Some(0), ..*self };
        let file = [FOOTER, &own.encode_to_vec(), &[own.encoded_len() as u8]].concat();
        let found = read_metadata(&mut Bytes::from(file));
        Ok(found.map_err(|_| damaged("its compression is unknown"))?.compression())
    }
}

/// What the ORC reader must see in place of a file's last byte. It demands the length of a section
/// that Hive 0.11 did not yet write, so that field is added to the postscript.
pub(super) fn completed_end(blob: &Blob) -> io::Result<Vec<u8>> {
    let (postscript, length) = PostScript::read(blob)?;
    let metadata_length = postscript.metadata_length.is_none().then_some(0);
    let mut end = PostScript { metadata_length, ..PostScript::default() }.encode_to_vec();
    end.push(length.saturating_add(end.len() as u8));
    Ok(end)
}

#[derive(Message)]
pub(super) struct Footer {
    #[prost(message, repeated, tag = "4")]
    types: Vec<Type>,
    #[prost(uint32, tag = "9")]
    writer: u32,
    #[prost(uint32, tag = "11")]
    calendar: u32,
}

#[derive(Message)]
struct Type {
    #[prost(uint32, repeated, tag = "2")]
    subtypes: Vec<u32>,
    #[prost(message, repeated, tag = "7")]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
struct Attribute {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

impl Footer {
    /// Also checks what the ORC reader would trust.
    pub fn read(blob: &Blob) -> io::Result<Self> {
        let (postscript, length) = PostScript::read(blob)?;
        let (compression, mut end) =
            (postscript.compression()?, blob.meta.size - 1 - u64::from(length));
        let mut section = |length: u64| {
            end = end.checked_sub(length).ok_or_else(|| damaged("its footer is cut short"))?;
            blob.bytes(end..end + length)
        };
        let footer = Self::decode(&unpack(section(postscript.footer_length)?, compression)?[..])?;
        check_chunks(&section(postscript.metadata_length())?, compression)?;
        footer.check_types().map(|()| footer)
    }

    /// The types must form a tree, in which each comes after the one that holds it.
    fn check_types(&self) -> io::Result<()> {
        let mut depths = vec![0; self.types.len()];
        for (at, own) in self.types.iter().enumerate() {
            for part in own.subtypes.iter().map(|&part| part as usize) {
                if part <= at || depths.get(part) != Some(&0) || depths[at] == MAX_DEPTH {
                    return Err(damaged("its types do not form a tree of at most 256 levels"));
                }
                depths[part] = depths[at] + 1;
            }
        }
        Ok(())
    }

    /// The schema that the writer meant.
    pub fn schema(&self, stored: &Schema) -> Schema {
        Schema::new(fields(stored.fields(), &self.types[0], &self.types))
    }

    pub fn is_from_cpp(&self) -> bool {
        const CPP: u32 = 1;
        self.writer == CPP
    }

    pub fn is_julian(&self) -> bool {
        const UNSTATED: u32 = 0;
        const JULIAN: u32 = 1;
        const JAVA: u32 = 0;
        matches!((self.calendar, self.writer), (JULIAN, _) | (UNSTATED, JAVA))
    }
}

fn fields(stored: &[FieldRef], parent: &Type, all: &[Type]) -> Vec<FieldRef> {
    let field = |(field, &at): (&FieldRef, &u32)| {
        let data_type = meant(field.data_type(), &all[at as usize], all);
        Arc::new(field.as_ref().clone().with_data_type(data_type))
    };
    stored.iter().zip(&parent.subtypes).map(field).collect()
}

fn meant(stored: &DataType, own: &Type, all: &[Type]) -> DataType {
    let note = own.attributes.iter().find(|note| note.key == NOTE).map_or("", |note| &note.value);
    match stored {
        DataType::Int64 if note == "timestamp_ntz" => {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        }
        DataType::Int64 if note.starts_with("interval") => {
            DataType::Duration(TimeUnit::Microsecond)
        }
        DataType::Int32 if note.starts_with("interval") => {
            DataType::Interval(IntervalUnit::YearMonth)
        }
        DataType::Struct(parts) => DataType::Struct(fields(parts, own, all).into()),
        DataType::List(item) => {
            DataType::List(fields(std::slice::from_ref(item), own, all).remove(0))
        }
        DataType::Map(pair, is_sorted) => {
            let meant = pair.as_ref().clone().with_data_type(meant(pair.data_type(), own, all));
            DataType::Map(meant.into(), *is_sorted)
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_counts_at_any_depth_and_only_where_it_stands() {
        let of = |subtypes: &[u32], note: &str| Type {
            subtypes: subtypes.into(),
            attributes: vec![Attribute { key: NOTE.into(), value: note.into() }],
        };
        let all = [of(&[1, 2], ""), of(&[], "bigint"), of(&[3], ""), of(&[], "timestamp_ntz")];
        let shape =
            |item: &str| format!(r#"Struct("a": Int64, "b": List({item}))"#).parse().unwrap();
        assert_eq!(meant(&shape("Int64"), &all[0], &all), shape("Timestamp(µs)"));
    }
}
