//! Arrow IPC, as a file with a footer or as a stream.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc;
use arrow::ipc::convert::fb_to_schema;
use arrow::ipc::reader::{FileDecoder, read_footer_length};
use arrow::ipc::{Block, MessageHeader, MetadataVersion, root_as_footer};
use pelton_operators::Wanted;

use super::ipc_messages::{Framed, Messages, damaged};
use super::{Decoded, Selection, StoredBatches};
use crate::blob::Blob;

/// The footer's length and a signature.
const TRAILER_BYTES: u64 = 10;

/// A file's schema, and where its messages are. A stream has no index.
struct Layout {
    schema: SchemaRef,
    index: Option<Index>,
}

struct Index {
    dictionaries: Vec<Block>,
    batches: Vec<Block>,
}

impl Layout {
    fn of(blob: &Blob) -> Decoded<Self> {
        let convert = |schema: Option<ipc::Schema>| match schema {
            Some(own) if own.endianness().equals_to_target_endianness() => {
                Ok(Arc::new(fb_to_schema(own)))
            }
            _ => Err(damaged("it has no schema in this machine's byte order")),
        };
        if *blob.bytes(0..4)? == [0xff; 4] {
            let first = Messages::first_of(blob)?.ok_or_else(|| damaged("it is empty"))?;
            return Ok(Self { schema: convert(first.message()?.header_as_schema())?, index: None });
        }
        let cut_short = || damaged("its footer is cut short");
        let end = blob.meta.size.checked_sub(TRAILER_BYTES).ok_or_else(cut_short)?;
        let trailer = blob.bytes(end..blob.meta.size)?[..].try_into().map_err(|_| cut_short())?;
        let start = end.checked_sub(read_footer_length(trailer)? as u64).ok_or_else(cut_short)?;
        let footer = blob.bytes(start..end)?;
        let footer = root_as_footer(&footer).map_err(|_| damaged("its footer cannot be read"))?;
        let batches =
            footer.recordBatches().ok_or_else(|| damaged("its footer lists no batches"))?;
        let dictionaries = footer.dictionaries().into_iter().flatten().copied().collect();
        let index = Index { dictionaries, batches: batches.iter().copied().collect() };
        Ok(Self { schema: convert(footer.schema())?, index: Some(index) })
    }
}

pub(super) fn schema(blob: &Blob) -> Decoded<SchemaRef> {
    Ok(Layout::of(blob)?.schema)
}

fn message_at(blob: &Blob, block: Block) -> Decoded<Framed> {
    let start = block.offset() as u64;
    let length = (block.metaDataLength() as u64).saturating_add(block.bodyLength() as u64);
    let found = Messages::within(blob, start..start.saturating_add(length))?.read()?;
    found.ok_or_else(|| damaged("its footer names a message that is not there"))
}

/// Gives nothing for a dictionary, which the decoder keeps.
fn decode(decoder: &mut FileDecoder, framed: &Framed) -> Decoded<Option<RecordBatch>> {
    match framed.message()?.header_type() {
        MessageHeader::RecordBatch => decoder.read_record_batch(&framed.block, &framed.bytes),
        MessageHeader::DictionaryBatch => {
            decoder.read_dictionary(&framed.block, &framed.bytes).map(|()| None)
        }
        _ => Err(damaged("a message is neither a batch nor a dictionary")),
    }
}

pub(super) fn read(
    blob: &Blob,
    bytes: Range<u64>,
    wanted: &Wanted,
) -> Decoded<(Selection, StoredBatches)> {
    let Layout { schema, index } = Layout::of(blob)?;
    let selection = Selection::new(&schema, wanted);
    let messages: Box<dyn Iterator<Item = Decoded<Framed>> + Send> = match index {
        // All of a stream goes with its first byte.
        None if bytes.start > 0 => Box::new(std::iter::empty()),
        None => {
            let mut all = Messages::within(blob, 0..u64::MAX)?;
            let _schema = all.read()?;
            Box::new(std::iter::from_fn(move || all.read().transpose()))
        }
        Some(Index { dictionaries, batches }) => {
            let (count, size, blob) = (batches.len() as u128, blob.meta.size, blob.clone());
            let [first, end] = [bytes.start, bytes.end]
                .map(|byte| (count * u128::from(byte.min(size))).div_ceil(size.into()) as usize);
            let blocks = [&dictionaries, &batches[first..end]].concat();
            Box::new(blocks.into_iter().map(move |block| message_at(&blob, block)))
        }
    };
    // To the decoder, the first version stands for any.
    let decoder = FileDecoder::new(schema, MetadataVersion::V1);
    let mut decoder = decoder.with_projection(selection.positions.clone());
    let batches =
        messages.filter_map(move |own| own.and_then(|own| decode(&mut decoder, &own)).transpose());
    // A writer may have put a whole table in one batch.
    let most = wanted.batch_rows;
    let slices = batches.flat_map(move |batch| match batch {
        Ok(batch) => {
            let slice = |row| Ok(batch.slice(row, most.min(batch.num_rows() - row)));
            (0..batch.num_rows()).step_by(most).map(slice).collect()
        }
        Err(error) => vec![Err(error)],
    });
    Ok((selection, Box::new(slices)))
}
