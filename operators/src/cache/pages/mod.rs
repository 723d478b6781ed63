//! Loads columns of Parquet files by sending their pages to the device as they are stored.
//!
//! It takes only what it is sure of. A column with another type, an encoding that the device lacks,
//! or any damage is left to the host's reader, which then gives its rows or the CPU's own error.

mod chunk;
mod codes;
mod headers;
mod row_groups;
mod stored;
#[cfg(test)]
mod tests;
mod wave;

use std::collections::VecDeque;
use std::{panic, thread};

use pelton_gpu::pages::{Codec, is_compiled, prepare};
use pelton_gpu::{Batch, Column, Encoding, Error, MAX_BATCH_ROWS, Query, Result, concat};

pub(super) use self::row_groups::{ParquetFiles, has_same_values, reader_of, starts_of};
use self::row_groups::{Readable, RowGroup};
use self::wave::{Sent, Unsent, wave_bytes, wave_length};

/// One of the columns, with its rows so far.
struct Loading {
    column: Readable,
    waves: Vec<Batch>,
}

/// Compiles the decoder for the codec that these files seem to have.
pub(super) fn prepare_decoder(files: &ParquetFiles, query: &Query) -> Result<()> {
    prepare(query, likely_codec(files))
}

fn likely_codec(files: &ParquetFiles) -> Codec {
    files.first_chunk().and_then(|chunk| chunk::codec_of(&chunk)).unwrap_or(Codec::Uncompressed)
}

/// The number of rows, and each of these columns that the device could decode.
pub(super) fn load(
    files: &ParquetFiles,
    columns: &[usize],
    query: &Query,
) -> Result<(usize, Vec<Option<Column>>)> {
    let (groups, readable) = files.row_groups(columns);
    let rows = groups.iter().map(RowGroup::rows).fold(0, usize::saturating_add);
    let readable = readable.into_iter().flatten().filter(|_| (1..=MAX_BATCH_ROWS).contains(&rows));
    let mut open = Vec::from_iter(readable.map(|column| Loading { column, waves: Vec::new() }));
    // Waves of one size can use the same buffers again.
    let (device, mut room) = (&query.device, wave_bytes(&query.device));
    let (mut rest, mut sent, codec) = (&groups[..], VecDeque::<Sent>::new(), likely_codec(files));
    let mut awaits_compiler = true;
    while !rest.is_empty() && !open.is_empty() {
        let columns = Vec::from_iter(open.iter().map(|own| &own.column));
        let next = &rest[sent.iter().map(|wave| wave.groups).sum()..];
        let next = &next[..wave_length(next, &columns, room)];
        // Until the decoder is compiled, pages are sent for as long as there is memory to spare.
        awaits_compiler &=
            !next.is_empty() && device.available() > 4 * room && !is_compiled(device, codec);
        let first = sent.pop_front_if(|_| !awaits_compiler);
        let (first_groups, first_rows) =
            first.as_ref().map_or((0, 0), |wave| (wave.groups, wave.rows));
        match decode_and_send(files, first, next, &columns, query) {
            Ok((decoded, following)) => {
                decoded.into_iter().for_each(|decoded| append(&mut open, decoded, first_rows));
                rest = &rest[first_groups..];
                sent.extend(following);
            }
            Err(Error::OutOfMemory(_)) if first_groups.max(next.len()) > 1 => {
                (room, awaits_compiler) = (room / 2, false);
                sent.clear();
            }
            Err(Error::OutOfMemory(_) | Error::Unsupported(_)) => open.clear(),
            Err(error) => return Err(error),
        }
    }
    let mut found = vec![None; columns.len()];
    for Loading { column, waves } in open {
        found[column.wanted] = concat(query, waves)?.columns.pop();
    }
    Ok((rows, found))
}

type Decoded = Vec<(usize, Column)>;

/// Has the device decode one wave while the next is on its way.
fn decode_and_send(
    files: &ParquetFiles,
    sent: Option<Sent>,
    next: &[RowGroup],
    columns: &[&Readable],
    query: &Query,
) -> Result<(Option<Decoded>, Option<Sent>)> {
    // An upload waits for the kernels that were queued before it.
    let unsent = (!next.is_empty()).then(|| Unsent::new(next, columns, query)).transpose()?;
    thread::scope(|scope| {
        let decoding = sent.map(|sent| scope.spawn(|| sent.decode(query)));
        let following = unsent.map(|unsent| unsent.send(files, query));
        let decoded =
            decoding.map(|own| own.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        Ok((decoded.transpose()?, following.transpose()?))
    })
}

/// Gives up the columns that lack this wave.
fn append(open: &mut Vec<Loading>, decoded: Decoded, rows: usize) {
    open.retain_mut(|own| {
        let found = decoded
            .iter()
            .find(|(at, column)| *at == own.column.wanted && fits(column, &own.column));
        found
            .map(|(_, column)| own.waves.push(Batch { rows, columns: vec![column.clone()] }))
            .is_some()
    });
}

/// The host's reader cuts off a value that is too large for its type.
fn fits(column: &Column, stored: &Readable) -> bool {
    !matches!(column.encoding, Encoding::Int(range) if !stored.limits.covers(range))
}
