//! Unpacks the blocks of an Avro file, and checks each against the writer's schema.
//!
//! Arrow's decoder checks no marker, and never returns from a block that has more records than it says.

use std::collections::HashMap;
use std::io;
use std::io::{BufRead, Read};
use std::sync::Arc;

use arrow_avro::compression::CompressionCodec;
use arrow_avro::reader::HeaderInfo;
use flate2::read::DeflateDecoder;
use pelton_base::cursor::{Cursor, is_possible_snappy};
use serde_json::Value;

use super::Decoded;
use crate::compression::Compression;

const SCHEMA_KEY: &[u8] = b"avro.schema";
/// Items such as nulls take no bytes, so only this bounds their number.
const MOST_EMPTY_ITEMS: u64 = 1 << 20;

fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

/// The bytes of a file that has the same records, and is not compressed.
pub(super) struct Unpacked<R> {
    blocks: R,
    codec: Option<CompressionCodec>,
    marker: [u8; 16],
    record: Arc<Layout>,
    ready: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> Unpacked<R> {
    /// `blocks` are some whole ones of the file with this header.
    pub fn new(header: &HeaderInfo, blocks: R) -> Decoded<Self> {
        let schema = header.writer_schema()?.json_string;
        let parsed = serde_json::from_str(&schema).ok();
        let record = parsed.and_then(|parsed| Layout::of(&parsed, "", &mut HashMap::new()));
        let record = record.ok_or_else(|| damaged("its schema cannot be read"))?;
        let mut head = b"Obj\x01".to_vec();
        put_length(&mut head, 1);
        for text in [SCHEMA_KEY, schema.as_bytes()] {
            put_length(&mut head, text.len() as u64);
            head.extend(text);
        }
        put_length(&mut head, 0);
        head.extend(header.sync());
        let (codec, marker) = (header.compression()?, header.sync());
        Ok(Self { blocks, codec, marker, record, ready: io::Cursor::new(head) })
    }

    fn length(&mut self) -> io::Result<u64> {
        let mut bytes = Vec::new();
        while bytes.last().is_none_or(|last| *last >= 0x80) && bytes.len() < 10 {
            let mut byte = [0];
            self.blocks.read_exact(&mut byte)?;
            bytes.extend(byte);
        }
        let length = Cursor(&bytes).zigzag().and_then(|length| length.try_into().ok());
        length.ok_or_else(|| damaged("a block has an impossible length"))
    }

    fn next_block(&mut self) -> io::Result<Vec<u8>> {
        let (count, length) = (self.length()?, self.length()?);
        let mut packed = Vec::new();
        self.blocks.by_ref().take(length + self.marker.len() as u64).read_to_end(&mut packed)?;
        if packed.get(length as usize..) != Some(&self.marker) {
            return Err(damaged("a block does not end with the file's marker"));
        }
        packed.truncate(length as usize);
        let records = unpack(self.codec, packed)?;
        let mut cursor = Cursor(&records);
        if self.record.skip_many(&mut cursor, count).is_none() || !cursor.0.is_empty() {
            return Err(damaged("a block does not hold the records that it says"));
        }
        let mut block = Vec::with_capacity(records.len() + 40);
        put_length(&mut block, count);
        put_length(&mut block, records.len() as u64);
        block.extend(records);
        block.extend(self.marker);
        Ok(block)
    }
}

impl<R: BufRead> BufRead for Unpacked<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.ready.fill_buf()?.is_empty() && !self.blocks.fill_buf()?.is_empty() {
            self.ready = io::Cursor::new(self.next_block()?);
        }
        self.ready.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.ready.consume(bytes);
    }
}

impl<R: BufRead> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.ready.read(buffer)
    }
}

/// Avro doubles a length, to leave a bit for a sign.
fn put_length(bytes: &mut Vec<u8>, length: u64) {
    prost::encoding::encode_varint(length << 1, bytes);
}

fn unpack(codec: Option<CompressionCodec>, packed: Vec<u8>) -> io::Result<Vec<u8>> {
    let stream = |codec: Compression, packed| codec.unpack(io::Cursor::new(packed));
    let mut reader = match codec {
        None => return Ok(packed),
        Some(CompressionCodec::Snappy) => return unpack_snappy(&packed),
        Some(CompressionCodec::Deflate) => Box::new(DeflateDecoder::new(io::Cursor::new(packed))),
        Some(CompressionCodec::Bzip2) => stream(Compression::Bzip2, packed)?,
        Some(CompressionCodec::Xz) => stream(Compression::Xz, packed)?,
        Some(CompressionCodec::ZStandard) => stream(Compression::Zstd, packed)?,
    };
    let mut records = Vec::new();
    reader.read_to_end(&mut records).map_err(|cause| damaged(&cause.to_string()))?;
    Ok(records)
}

fn unpack_snappy(packed: &[u8]) -> io::Result<Vec<u8>> {
    let parts = packed.split_last_chunk().filter(|(block, _)| is_possible_snappy(block));
    let (block, stated) = parts.ok_or_else(|| damaged("a block has an impossible length"))?;
    let records = snap::raw::Decoder::new().decompress_vec(block);
    let records = records.map_err(|cause| damaged(&cause.to_string()))?;
    let mut checksum = flate2::Crc::new();
    checksum.update(&records);
    match checksum.sum() == u32::from_be_bytes(*stated) {
        true => Ok(records),
        false => Err(damaged("a block fails its checksum")),
    }
}

/// How a value is encoded.
enum Layout {
    Fixed(u64),
    Varint,
    Bytes,
    Record(Vec<Arc<Self>>),
    Union(Vec<Arc<Self>>),
    Array(Arc<Self>),
}

impl Layout {
    /// `named` has the types so far, by their full names.
    fn of(
        schema: &Value,
        space: &str,
        named: &mut HashMap<String, Arc<Self>>,
    ) -> Option<Arc<Self>> {
        let full = |space: &str, name: &str| match space.is_empty() || name.contains('.') {
            true => name.to_owned(),
            false => format!("{space}.{name}"),
        };
        let own_space = schema["namespace"].as_str().unwrap_or(space);
        let name = schema["name"].as_str().map(|name| full(own_space, name));
        let layout = match (schema, schema["type"].as_str()) {
            (Value::String(name), _) => match name.as_str() {
                "null" => Self::Fixed(0),
                "boolean" => Self::Fixed(1),
                "float" => Self::Fixed(4),
                "double" => Self::Fixed(8),
                "int" | "long" => Self::Varint,
                "bytes" | "string" => Self::Bytes,
                _ => return named.get(&full(space, name)).or(named.get(name)).cloned(),
            },
            (Value::Array(branches), _) => Self::Union(
                branches.iter().map(|own| Self::of(own, space, named)).collect::<Option<_>>()?,
            ),
            (_, Some("record" | "error")) => {
                let space = name.as_ref()?.rsplit_once('.').map_or("", |(space, _)| space);
                let fields = schema["fields"].as_array()?.iter();
                Self::Record(
                    fields
                        .map(|own| Self::of(&own["type"], space, named))
                        .collect::<Option<_>>()?,
                )
            }
            (_, Some("enum")) => Self::Varint,
            (_, Some("fixed")) => Self::Fixed(schema["size"].as_u64()?),
            (_, Some("array")) => Self::Array(Self::of(&schema["items"], space, named)?),
            (_, Some("map")) => {
                let pair = vec![Self::Bytes.into(), Self::of(&schema["values"], space, named)?];
                Self::Array(Self::Record(pair).into())
            }
            _ => return Self::of(schema.get("type")?, space, named),
        };
        let layout = Arc::new(layout);
        named.extend(name.map(|name| (name, Arc::clone(&layout))));
        Some(layout)
    }

    fn skip_many(&self, cursor: &mut Cursor, count: u64) -> Option<()> {
        (count <= MOST_EMPTY_ITEMS.max(cursor.0.len() as u64)).then_some(())?;
        (0..count).try_for_each(|_| self.skip(cursor))
    }

    fn skip(&self, cursor: &mut Cursor) -> Option<()> {
        match self {
            Self::Fixed(size) => cursor.bytes(*size).map(drop),
            Self::Varint => cursor.varint().map(drop),
            Self::Bytes => {
                let length = cursor.zigzag()?.try_into().ok()?;
                cursor.bytes(length).map(drop)
            }
            Self::Record(fields) => fields.iter().try_for_each(|field| field.skip(cursor)),
            Self::Union(branches) => {
                branches.get(usize::try_from(cursor.zigzag()?).ok()?)?.skip(cursor)
            }
            Self::Array(item) => loop {
                match cursor.zigzag()? {
                    0 => return Some(()),
                    count @ 1.. => item.skip_many(cursor, count.unsigned_abs())?,
                    // The bytes of its items follow a negative count.
                    count => cursor
                        .varint()
                        .and_then(|_| item.skip_many(cursor, count.unsigned_abs()))?,
                }
            },
        }
    }
}
