//! The messages of Arrow IPC. Arrow's own readers allocate whatever length a damaged file states.

use std::io::{BufReader, Read};
use std::ops::Range;

use arrow::buffer::{Buffer, MutableBuffer};
use arrow::error::ArrowError;
use arrow::ipc;
use arrow::ipc::{Block, CompressionType, Message, root_as_message};

use super::{Decoded, is_granted};
use crate::blob::{Blob, BlobReader};

const CONTINUATION: i32 = -1;
/// The most bytes that one packed byte can stand for.
const LZ4_RATIO: u64 = 256;
const ZSTD_RATIO: u64 = 1 << 15;

pub(super) fn damaged(what: &str) -> ArrowError {
    ArrowError::ParseError(what.into())
}

/// A message and its body, and where in those bytes the body starts.
pub(super) struct Framed {
    pub block: Block,
    pub bytes: Buffer,
    metadata: Range<usize>,
}

impl Framed {
    pub fn message(&self) -> Decoded<Message<'_>> {
        parse(&self.bytes[self.metadata.clone()])
    }

    /// A packed buffer starts with its unpacked length.
    fn check_buffers(&self, batch: ipc::RecordBatch) -> Decoded<()> {
        let Some(compression) = batch.compression() else { return Ok(()) };
        let ratio =
            if compression.codec() == CompressionType::ZSTD { ZSTD_RATIO } else { LZ4_RATIO };
        let body = &self.bytes[self.metadata.end..];
        for buffer in batch.buffers().into_iter().flatten().filter(|buffer| buffer.length() != 0) {
            let packed = usize::try_from(buffer.offset())
                .ok()
                .and_then(|at| body.get(at..)?.get(..usize::try_from(buffer.length()).ok()?));
            let is_possible = packed.and_then(|packed| {
                let length = i64::from_le_bytes(*packed.first_chunk()?).max(0) as u64;
                Some(length / ratio <= packed.len() as u64 && is_granted(length))
            });
            if is_possible != Some(true) {
                return Err(damaged("a packed buffer has an impossible length"));
            }
        }
        Ok(())
    }
}

fn parse(metadata: &[u8]) -> Decoded<Message<'_>> {
    root_as_message(metadata).map_err(|_| damaged("a message cannot be read"))
}

/// The messages in a range of a file, up to the mark of their end.
pub(super) struct Messages {
    reader: BufReader<BlobReader>,
    left: u64,
}

impl Messages {
    pub fn within(blob: &Blob, bytes: Range<u64>) -> Decoded<Self> {
        let left = bytes.end.min(blob.meta.size).saturating_sub(bytes.start);
        Ok(Self { reader: BufReader::new(blob.open(bytes)?), left })
    }

    /// Without fetching ahead.
    pub fn first_of(blob: &Blob) -> Decoded<Option<Framed>> {
        Self { reader: BufReader::new(blob.open(0..0)?), left: blob.meta.size }.read()
    }

    pub fn read(&mut self) -> Decoded<Option<Framed>> {
        if self.left == 0 {
            return Ok(None);
        }
        let mut bytes = MutableBuffer::new(0);
        let mut length = self.word(&mut bytes)?;
        if length == CONTINUATION {
            length = self.word(&mut bytes)?;
        }
        if length == 0 {
            return Ok(None);
        }
        let metadata = self.take(&mut bytes, length.into())?;
        let body_length = parse(&bytes[metadata.clone()])?.bodyLength();
        self.take(&mut bytes, body_length)?;
        let block = Block::new(0, metadata.end as i32, body_length);
        let framed = Framed { block, bytes: bytes.into(), metadata };
        let message = framed.message()?;
        let dictionary = message.header_as_dictionary_batch().and_then(|own| own.data());
        message
            .header_as_record_batch()
            .or(dictionary)
            .map_or(Ok(()), |own| framed.check_buffers(own))?;
        Ok(Some(framed))
    }

    fn word(&mut self, bytes: &mut MutableBuffer) -> Decoded<i32> {
        let at = self.take(bytes, 4)?.start;
        Ok(i32::from_le_bytes(std::array::from_fn(|byte| bytes[at + byte])))
    }

    /// Appends so many bytes, if the file has them, and gives their place.
    fn take(&mut self, bytes: &mut MutableBuffer, length: i64) -> Decoded<Range<usize>> {
        let left = u64::try_from(length).ok().and_then(|length| self.left.checked_sub(length));
        self.left = left.ok_or_else(|| damaged("a message is cut short"))?;
        let place = bytes.len()..bytes.len() + length as usize;
        bytes.resize(place.end, 0);
        self.reader.read_exact(&mut bytes[place.clone()])?;
        Ok(place)
    }
}
