//! The row groups that the device decodes at once: first they are sent, and then decoded.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use pelton_gpu::pages::{StoredColumn, WORK_BYTES_PER_VALUE, decode};
use pelton_gpu::runtime::{STAGING_BYTES, Upload};
use pelton_gpu::{Buffer, Column, Device, Error, Query, Result};
use rayon::prelude::*;

use super::chunk::ReadChunk;
use super::codes::share_dictionary;
use super::row_groups::{ParquetFiles, Readable, RowGroup};
use super::stored::{Outgoing, Stored};

/// The most device memory for a wave. A GPU needs thousands of pages to be busy.
const WAVE_BYTES: u64 = 8 << 30;

/// The bytes that a row group's pages can take, whether the host or the device unpacks them.
fn page_bytes(group: &RowGroup, columns: &[&Readable]) -> u64 {
    let chunks = columns.iter().map(|column| group.chunk(column));
    let sizes = chunks.map(|chunk| chunk.compressed_size().max(chunk.uncompressed_size()) as u64);
    sizes.fold(0, u64::saturating_add)
}

/// The device memory that a wave may take now.
pub(super) fn wave_bytes(device: &Device) -> u64 {
    WAVE_BYTES.min(device.budget() / 4).min(device.available() / 3).min(device.limits().max_buffer)
}

/// How many of the first groups fit. It is at least one, if there are any.
pub(super) fn wave_length(groups: &[RowGroup], columns: &[&Readable], mut room: u64) -> usize {
    let fits = |group: &&RowGroup| {
        let work = (group.rows() * columns.len() * WORK_BYTES_PER_VALUE) as u64;
        let bytes = page_bytes(group, columns).saturating_mul(2).saturating_add(work);
        room.checked_sub(bytes).map(|left| room = left).is_some()
    };
    groups.iter().take_while(fits).count().max(1).min(groups.len())
}

/// One that has its room on the device.
pub(super) struct Unsent<'a> {
    groups: &'a [RowGroup],
    columns: &'a [&'a Readable],
    upload: Upload<'a>,
    bytes: usize,
    used: AtomicUsize,
}

/// One whose pages are on the device.
pub(super) struct Sent {
    pub groups: usize,
    pub rows: usize,
    packed: Buffer,
    /// The columns that are still whole, and their places among the wanted ones.
    stored: Vec<StoredColumn>,
    wanted: Vec<usize>,
}

impl<'a> Unsent<'a> {
    pub fn new(groups: &'a [RowGroup], columns: &'a [&Readable], query: &'a Query) -> Result<Self> {
        let sizes = groups.iter().map(|group| page_bytes(group, columns));
        let bytes = sizes.fold(0, u64::saturating_add) as usize;
        Ok(Self {
            groups,
            columns,
            upload: Upload::new(&query.device, bytes)?,
            bytes,
            used: 0.into(),
        })
    }

    pub fn send(self, files: &ParquetFiles, query: &Query) -> Result<Sent> {
        let (start, groups) = (Instant::now(), self.groups);
        let sent =
            groups.par_iter().with_max_len(1).map(|group| self.send_group(files, group, query));
        let mut sent = sent.collect::<Result<Vec<_>>>()?;
        let (mut stored, mut wanted) = (Vec::new(), Vec::new());
        for (at, column) in self.columns.iter().enumerate() {
            let chunks: Option<Vec<_>> = sent.iter_mut().map(|group| group[at].take()).collect();
            let Some(mut chunks) = chunks else { continue };
            wanted.push(column.wanted);
            stored.push(StoredColumn {
                physical: column.physical,
                dictionary: share_dictionary(&mut chunks),
                chunks: chunks.into_iter().map(|read| read.chunk).collect(),
            });
        }
        let (packed, bytes) = (self.upload.finish()?, self.used.into_inner());
        query.counters.bytes_uploaded.fetch_add(bytes as u64, Relaxed);
        tracing::debug!(
            "{} row groups of {bytes} bytes were sent in {:.1?}",
            groups.len(),
            start.elapsed()
        );
        let rows = groups.iter().map(RowGroup::rows).sum();
        Ok(Sent { groups: groups.len(), rows, packed, stored, wanted })
    }

    /// Whatever keeps a chunk from the device will also stop the host's reader, or is no obstacle to it.
    fn send_group(
        &self,
        files: &ParquetFiles,
        group: &RowGroup,
        query: &Query,
    ) -> Result<Vec<Option<ReadChunk>>> {
        query.check_cancelled()?;
        let none = || Ok(self.columns.iter().map(|_| None).collect());
        let Some(stored) = files.fetch(group, self.columns) else { return none() };
        let read = |(stored, column): (&Stored, &&Readable)| {
            ReadChunk::of(stored.clone(), group.chunk(column), group.rows(), column.physical)
        };
        let mut chunks = Vec::from_iter(stored.iter().zip(self.columns).map(read));
        self.write(&mut chunks)?;
        for chunk in &mut chunks {
            chunk
                .take_if(|read| std::mem::take(&mut read.outgoing).iter().any(|own| !own.is_sound));
        }
        // The reader of a store checks a file's version itself.
        match stored.first() {
            Some(Stored::InFile(file, _)) if !group.is_in(file) => none(),
            _ => Ok(chunks),
        }
    }

    /// Sends the chunks in as few transfers as can be, and tells each page where it is.
    fn write(&self, chunks: &mut [Option<ReadChunk>]) -> Result<()> {
        let length = |read: &ReadChunk| read.outgoing.iter().map(Outgoing::left).sum::<usize>();
        let bytes: usize = chunks.iter().flatten().map(length).sum();
        let start = self.used.fetch_add(bytes, Relaxed);
        if start + bytes > self.bytes {
            return Err(Error::Unsupported("pages are larger than their footer says".into()));
        }
        let mut next = start;
        for read in chunks.iter_mut().flatten() {
            read.pages_mut()
                .for_each(|page| page.packed = next + page.packed.start..next + page.packed.end);
            next += length(read);
        }
        let mut outgoing =
            chunks.iter_mut().flatten().flat_map(|read| &mut read.outgoing).peekable();
        (0..bytes).step_by(STAGING_BYTES).try_for_each(|offset| {
            self.upload.write_with(start + offset, STAGING_BYTES.min(bytes - offset), |mut slot| {
                while let Some(own) = outgoing.peek_mut().filter(|_| !slot.is_empty()) {
                    let piece;
                    (piece, slot) = slot.split_at_mut(own.left().min(slot.len()));
                    own.copy_next(piece);
                    outgoing.next_if(|own| own.left() == 0);
                }
            })
        })
    }
}

impl Sent {
    /// The columns that could be decoded, with their places among the wanted ones.
    pub fn decode(self, query: &Query) -> Result<Vec<(usize, Column)>> {
        let (start, decoded) = (Instant::now(), decode(query, &self.packed, &self.stored)?);
        tracing::debug!("{} row groups were decoded in {:.1?}", self.groups, start.elapsed());
        Ok(self.wanted.into_iter().zip(decoded).filter_map(|(at, own)| Some((at, own?))).collect())
    }
}
