//! Loads columns of Parquet files by sending their pages to the device as they are stored.
//!
//! It takes only what it is sure of. A column with another type, an encoding that the device lacks,
//! or any damage is left to the host's reader, which then gives its rows or the CPU's own error.

mod chunk;
mod codes;
mod row_groups;
#[cfg(test)]
mod tests;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use bytes::Bytes;
use pelton_gpu::pages::{StoredColumn, WORK_BYTES_PER_VALUE, decode, program};
use pelton_gpu::runtime::STAGING_BYTES;
use pelton_gpu::{Batch, Buffer, Column, Encoding, Error, MAX_BATCH_ROWS, Query, Result, concat};
use rayon::prelude::*;

use self::chunk::ReadChunk;
pub(super) use self::row_groups::{ParquetFiles, has_same_values, starts_of};
use self::row_groups::{Readable, RowGroup};

/// The most device memory for the row groups that are decoded at once. A GPU needs thousands of pages
/// to be busy.
const WAVE_BYTES: u64 = 8 << 30;

/// One of the columns, with its rows so far. It has none once it has been given up.
struct Loading {
    column: Readable,
    waves: Option<Vec<Batch>>,
}

/// The number of rows, and each of these columns that the device could decode.
pub(super) fn load(
    files: &ParquetFiles,
    columns: &[usize],
    query: &Query,
) -> Result<(usize, Vec<Option<Column>>)> {
    let (groups, readable) = files.row_groups(columns);
    let rows = groups.iter().map(RowGroup::rows).fold(0, usize::saturating_add);
    let start =
        |column| Loading { column, waves: (1..=MAX_BATCH_ROWS).contains(&rows).then(Vec::new) };
    let mut all = Vec::from_iter(readable.into_iter().map(|column| column.map(start)));
    let mut rest = &groups[..];
    while !rest.is_empty() {
        let mut open = Vec::from_iter(all.iter_mut().flatten().filter(|own| own.waves.is_some()));
        if open.is_empty() {
            break;
        }
        let columns = Vec::from_iter(open.iter().map(|own| &own.column));
        let wave = rest.split_off(..wave_length(rest, &columns, query)).unwrap_or_default();
        let decoded = match load_wave(files, wave, &columns, query) {
            Err(Error::OutOfMemory(_) | Error::Unsupported(_)) => vec![None; open.len()],
            outcome => outcome?,
        };
        let rows = wave.iter().map(RowGroup::rows).sum();
        for (own, column) in open.iter_mut().zip(decoded) {
            match (column.filter(|column| fits(column, &own.column)), &mut own.waves) {
                (Some(column), Some(waves)) => waves.push(Batch { rows, columns: vec![column] }),
                (_, waves) => *waves = None,
            }
        }
    }
    let join = |waves| concat(query, waves).map(|mut whole| whole.columns.swap_remove(0));
    let columns = all.into_iter().map(|own| own.and_then(|own| own.waves).map(join).transpose());
    Ok((rows, columns.collect::<Result<_>>()?))
}

/// The host's reader cuts off a value that is too large for its type.
fn fits(column: &Column, stored: &Readable) -> bool {
    !matches!(column.encoding, Encoding::Int(range) if !stored.limits.covers(range))
}

/// The bytes that a row group's pages can take, whether the host or the device unpacks them.
fn page_bytes(group: &RowGroup, columns: &[&Readable]) -> u64 {
    let chunks = columns.iter().map(|column| group.chunk(column));
    let sizes = chunks.map(|chunk| chunk.compressed_size().max(chunk.uncompressed_size()) as u64);
    sizes.fold(0, u64::saturating_add)
}

/// How many of the first groups to decode at once. It is at least one.
fn wave_length(groups: &[RowGroup], columns: &[&Readable], query: &Query) -> usize {
    let device = &query.device;
    let mut room = WAVE_BYTES.min(device.available() / 3).min(device.limits().max_buffer);
    let fits = |group: &&RowGroup| {
        let work = (group.rows() * columns.len() * WORK_BYTES_PER_VALUE) as u64;
        let bytes = page_bytes(group, columns).saturating_mul(2).saturating_add(work);
        room.checked_sub(bytes).map(|left| room = left).is_some()
    };
    groups.iter().take_while(fits).count().max(1)
}

fn load_wave(
    files: &ParquetFiles,
    groups: &[RowGroup],
    columns: &[&Readable],
    query: &Query,
) -> Result<Vec<Option<Column>>> {
    let (device, start) = (&query.device, Instant::now());
    let bytes = groups.iter().map(|group| page_bytes(group, columns)).fold(0, u64::saturating_add);
    if bytes > device.limits().max_buffer {
        return Err(Error::OutOfMemory(bytes));
    }
    let (packed, used) = (device.alloc(bytes as usize)?, AtomicUsize::new(0));
    let send = |group: &RowGroup| {
        query.check_cancelled()?;
        let fetched = files.fetch(group, columns).into_iter().zip(columns);
        let read = |(bytes, column): (Option<Bytes>, &&Readable)| {
            ReadChunk::of(bytes?, group.chunk(column), group.rows(), column.physical)
        };
        let mut chunks = Vec::from_iter(fetched.map(read));
        upload(&mut chunks, &packed, &used, query).map(|()| chunks)
    };
    let (compiled, sent) = std::thread::scope(|scope| {
        let compiling = scope.spawn(|| program(device));
        let sent = groups.par_iter().with_max_len(1).map(send).collect::<Result<Vec<_>>>();
        (compiling.join(), sent)
    });
    let (mut sent, reading) = (sent?, start.elapsed());
    compiled.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;

    let (mut stored, mut is_whole) = (Vec::new(), Vec::new());
    for (at, column) in columns.iter().enumerate() {
        let chunks: Option<Vec<_>> = sent.iter_mut().map(|group| group[at].take()).collect();
        is_whole.push(chunks.is_some());
        stored.extend(chunks.map(|mut chunks| StoredColumn {
            physical: column.physical,
            dictionary: codes::share_dictionary(&mut chunks),
            chunks: chunks.into_iter().map(|read| read.chunk).collect(),
        }));
    }
    let mut decoded = decode(query, &packed, &stored)?.into_iter();
    let (count, decoding) = (groups.len(), start.elapsed() - reading);
    tracing::debug!("{count} row groups were sent in {reading:.1?}, and decoded in {decoding:.1?}");
    Ok(is_whole
        .into_iter()
        .map(|is_whole| is_whole.then(|| decoded.next()).flatten().flatten())
        .collect())
}

/// Sends a row group's pages in as few transfers as can be, and tells each where it is.
fn upload(
    chunks: &mut [Option<ReadChunk>],
    packed: &Buffer,
    used: &AtomicUsize,
    query: &Query,
) -> Result<()> {
    let bodies = chunks.iter_mut().flatten().flat_map(|read| std::mem::take(&mut read.bodies));
    let bodies = Vec::from_iter(bodies);
    let bytes: usize = bodies.iter().map(Bytes::len).sum();
    let start = used.fetch_add(bytes, Relaxed);
    if start + bytes > packed.len() {
        return Err(Error::Unsupported("pages are larger than their footer says".into()));
    }
    let mut next = start;
    for (page, body) in chunks.iter_mut().flatten().flat_map(ReadChunk::pages_mut).zip(&bodies) {
        page.packed = next..next + body.len();
        next = page.packed.end;
    }
    let (mut bodies, mut current) = (bodies.iter(), &[][..]);
    for offset in (0..bytes).step_by(STAGING_BYTES) {
        query.device.write_with(
            packed,
            start + offset,
            STAGING_BYTES.min(bytes - offset),
            |mut slot| {
                while !slot.is_empty() {
                    if current.is_empty() {
                        current = bodies.next().expect("the bodies have so many bytes");
                    }
                    let (count, to, from);
                    count = current.len().min(slot.len());
                    ((to, slot), (from, current)) =
                        (slot.split_at_mut(count), current.split_at(count));
                    to.copy_from_slice(from);
                }
            },
        )?;
    }
    query.counters.bytes_uploaded.fetch_add(bytes as u64, Relaxed);
    Ok(())
}
