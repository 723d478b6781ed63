//! Gets columns that are not cached: from other cached rows, by the device's decoder, or by the host's.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use datafusion::common::stats::Precision;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileGroup;
use datafusion::execution::TaskContext;
use pelton_gpu::{Batch, Column, Error, MAX_BATCH_ROWS, Query, Result, concat};
use tokio::runtime::Handle;

use super::columns::Segment;
use super::extents::{Extent, Stretch, slice, with_own_heap};
use super::pages::{self, ParquetFiles};
use super::read::{Wave, read};
use super::{DeviceTable, Store};
use crate::transfer::unreadable;

/// So much is uploaded at a time. Host memory that is used again costs no page faults.
const WAVE_BYTES: usize = 256 << 20;

pub(super) struct Loader<'a> {
    pub table: &'a DeviceTable,
    pub store: &'a Store,
    pub context: &'a Arc<TaskContext>,
    pub runtime: &'a Handle,
    pub sends_pages: bool,
    pub query: &'a Query,
}

/// The columns for which nothing was found.
pub(super) fn missing<T>(columns: &[usize], found: &[Option<T>]) -> Vec<usize> {
    columns.iter().zip(found).filter(|(_, found)| found.is_none()).map(|(at, _)| *at).collect()
}

/// Puts `values` in the empty places of `found`.
pub(super) fn filled<T>(found: Vec<Option<T>>, values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut values = values.into_iter();
    found.into_iter().filter_map(|found| found.or_else(|| values.next())).collect()
}

pub(super) fn check_rows(known: Option<usize>, rows: usize) -> Result<usize> {
    match known {
        Some(known) if known != rows => {
            Err(Error::Input("a file changed while it was read".into()))
        }
        _ => Ok(rows),
    }
}

/// Has `load` get the columns that were not found. Those that were have so many rows.
fn complete(
    rows: usize,
    found: Vec<Option<Column>>,
    columns: &[usize],
    load: impl FnOnce(&[usize]) -> Result<Batch>,
) -> Result<Batch> {
    let (known, absent) =
        (found.iter().any(Option::is_some).then_some(rows), missing(columns, &found));
    let others = match known {
        Some(rows) if absent.is_empty() => Batch { rows, columns: Vec::new() },
        _ => load(&absent)?,
    };
    Ok(Batch { rows: check_rows(known, others.rows)?, columns: filled(found, others.columns) })
}

impl Loader<'_> {
    /// `parts` are those of the segment.
    pub fn onto_device(
        &self,
        segment: &Segment,
        parts: &[FileGroup],
        columns: &[usize],
    ) -> Result<Batch> {
        let extents = self.extents(segment, parts).unwrap_or_default();
        let rows = extents.iter().map(|extent| extent.rows).fold(0, usize::saturating_add);
        let copied = match rows <= MAX_BATCH_ROWS {
            true => self.copy_known_rows(segment, &extents, columns)?,
            false => vec![None; columns.len()],
        };
        let batch = complete(rows, copied, columns, |others| self.decode(parts, others))?;
        if batch.rows == rows {
            self.store.note_positions(segment, &extents);
        }
        Ok(batch)
    }

    /// Has the host decode the columns, and hands them over in waves.
    pub fn read(
        &self,
        parts: &[FileGroup],
        columns: &[usize],
        wave_bytes: usize,
        consume: &mut dyn FnMut(Wave) -> Result<()>,
    ) -> Result<()> {
        let (start, scan) = (Instant::now(), self.table.scan(parts, columns).map_err(unreadable)?);
        read(scan, (self.context, self.runtime), self.query, wave_bytes, consume)?;
        tracing::debug!("{} columns were read in {:.1?}", columns.len(), start.elapsed());
        self.count_time(start);
        Ok(())
    }

    /// Compiles the device's decoder, if these parts are for it.
    pub fn prepare(&self, parts: &[FileGroup]) -> Result<()> {
        let files = self.files(parts).filter(|_| self.sends_pages);
        files.map_or(Ok(()), |files| pages::prepare_decoder(&files, self.query))
    }

    fn files<'a>(&'a self, parts: &'a [FileGroup]) -> Option<ParquetFiles<'a>> {
        ParquetFiles::of(self.table.source(), self.table.is_local(), parts, self.runtime)
    }

    fn count_time(&self, start: Instant) {
        self.query.counters.load_nanos.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
    }

    /// The segment's row groups, or else its files if it has them whole and they count their rows.
    fn extents(&self, segment: &Segment, parts: &[FileGroup]) -> Option<Vec<Extent>> {
        let counted =
            |file: &PartitionedFile| match (&file.range, file.statistics.as_ref()?.num_rows) {
                (None, Precision::Exact(rows)) => Some((file.clone(), rows)),
                _ => None,
            };
        let extents = match self.files(parts) {
            Some(files) => files.extents()?,
            None if segment.parts.len() < segment.of => return None,
            None => self.table.files().iter().map(counted).collect::<Option<_>>()?,
        };
        Some(extents.into_iter().map(|(file, rows)| self.table.extent(file, rows)).collect())
    }

    /// Each of the columns that a segment with some of the same extents has on the device.
    fn copy_known_rows(
        &self,
        segment: &Segment,
        extents: &[Extent],
        columns: &[usize],
    ) -> Result<Vec<Option<Column>>> {
        let (device, none) = (&self.query.device, vec![None; columns.len()]);
        let Some((other, positions)) = self.store.most_alike(segment, extents) else {
            return Ok(none);
        };
        let known =
            Vec::from_iter(columns.iter().map(|&at| self.store.resident.get(&(other.clone(), at))));
        let shared =
            columns.iter().zip(&known).filter_map(|(at, known)| known.as_ref().map(|_| *at));
        let (shared, mut batches) = (Vec::from_iter(shared), Vec::new());
        if shared.is_empty() {
            return Ok(none);
        }
        for stretch in positions.divide(extents) {
            batches.push(match stretch {
                Stretch::Known(rows) => {
                    let slices =
                        known.iter().flatten().map(|(_, column)| slice(column, &rows, device));
                    Batch { rows: rows.len(), columns: slices.collect::<Result<_>>()? }
                }
                Stretch::New(_, 0) => continue,
                Stretch::New(parts, rows) => match self.decode(&parts, &shared)? {
                    batch if batch.rows == rows => batch,
                    _ => return Ok(none),
                },
            });
        }
        let mut whole = concat(self.query, batches)?.columns.into_iter();
        let own = known.iter().map(|known| known.as_ref().and_then(|_| whole.next()));
        own.map(|column| column.map(|column| with_own_heap(column, device)).transpose()).collect()
    }

    /// The device decodes the columns that it can, and the host the others.
    fn decode(&self, parts: &[FileGroup], columns: &[usize]) -> Result<Batch> {
        let files = self.files(parts);
        let Some(files) = files.filter(|_| self.sends_pages) else {
            return self.decode_on_host(parts, columns);
        };
        let start = Instant::now();
        let (rows, decoded) = pages::load(&files, columns, self.query)?;
        self.count_time(start);
        complete(rows, decoded, columns, |others| self.decode_on_host(parts, others))
    }

    fn decode_on_host(&self, parts: &[FileGroup], columns: &[usize]) -> Result<Batch> {
        let (mut batches, mut total) = (Vec::new(), 0);
        self.read(parts, columns, WAVE_BYTES, &mut |wave| {
            let rows = wave.rows;
            total += rows;
            if total > MAX_BATCH_ROWS {
                return Err(Error::OutOfMemory(total as u64));
            }
            let columns =
                wave.into_columns().into_iter().map(|column| column.upload(self.query, 0..rows));
            batches.push(Batch { rows, columns: columns.collect::<Result<_>>()? });
            Ok(())
        })?;
        concat(self.query, batches)
    }
}
