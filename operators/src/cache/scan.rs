//! Hands a table's columns to a query, from the cache or from the files.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use datafusion::datasource::physical_plan::FileGroup;
use datafusion::execution::TaskContext;
use parking_lot::Mutex;
use pelton_gpu::runtime::Reclaimer;
use pelton_gpu::{Batch, Column, MAX_BATCH_ROWS, Query, Result, Source};
use tokio::runtime::Handle;

use super::columns::{Key, Segment};
use super::loading::{Loader, check_rows, filled, missing};
use super::{DeviceTable, Store};
use crate::options::GpuOptions;
use crate::transfer::{HostColumn, stream_slices, unreadable};

/// The host decodes less sooner than a GPU has its decoder compiled and its pages unpacked.
const LEAST_BYTES_AS_PAGES: u64 = 64 << 20;

/// Some columns of a table, for one query.
#[derive(Debug)]
pub(crate) struct CachedScan {
    table: Arc<DeviceTable>,
    columns: Vec<usize>,
    parts: OnceLock<Vec<FileGroup>>,
    store: Arc<Store>,
    context: Arc<TaskContext>,
    runtime: Handle,
    max_rows: usize,
    host_budget: u64,
    /// Whether to try the device's decoder before the host's.
    sends_pages: bool,
    /// The columns that have been counted as a hit or as a miss.
    counted: Mutex<Vec<Key>>,
    /// The shapes of its columns, as they were first known or guessed.
    shapes: OnceLock<Option<Vec<Column>>>,
}

/// The columns of a segment.
enum Loaded {
    Resident(Batch),
    /// With their number of rows. They are too large to be on the device at once.
    OnHost(usize, Vec<Arc<HostColumn>>),
}

impl CachedScan {
    pub fn new(
        table: Arc<DeviceTable>,
        columns: Vec<usize>,
        store: Arc<Store>,
        (context, runtime): (Arc<TaskContext>, Handle),
    ) -> Self {
        let options = GpuOptions::of(context.session_config().options());
        let max_rows = options.segment_rows.clamp(1, MAX_BATCH_ROWS);
        let (parts, counted, host_budget) =
            (OnceLock::new(), Mutex::default(), options.host_cache.0);
        let pays = store.device.is_discrete() && table.file_bytes() >= LEAST_BYTES_AS_PAGES;
        let sends_pages = options.decode_parquet.unwrap_or(pays) && table.is_parquet();
        store.resident.note_uses(table.id, &columns);
        Self {
            table,
            columns,
            parts,
            store,
            context,
            runtime,
            max_rows,
            host_budget,
            sends_pages,
            counted,
            shapes: OnceLock::new(),
        }
    }

    /// About the bytes of its columns that are not on the device as one segment.
    pub fn missing_bytes(&self) -> u64 {
        let whole = self.whole();
        self.estimated_bytes(&whole, &missing(&self.columns, &self.resident(&whole)))
    }

    /// Loads its columns ahead of the scan, if they make one segment that stays on the device.
    pub fn prefetch(&self, query: &Query) -> Result<()> {
        let (whole, room) = (self.whole(), self.store.device.limits().max_buffer);
        match self.missing_bytes() <= room && self.has_few_enough_rows(&whole) {
            true => self.load(&whole, query, room).map(drop),
            false => Ok(()),
        }
    }

    /// Compiles what loading its columns takes.
    pub fn prepare(&self, query: &Query) -> Result<()> {
        match self.missing_bytes() {
            0 => Ok(()),
            _ => self.loader(query).prepare(self.parts_of(&self.whole())?),
        }
    }

    fn whole(&self) -> Segment {
        let of = self.table.part_count(self.max_rows);
        Segment { table: self.table.id, parts: 0..of, of }
    }

    fn estimated_bytes(&self, segment: &Segment, columns: &[usize]) -> u64 {
        segment.share_of(columns.iter().map(|&column| self.table.estimated_bytes(column)).sum())
    }

    fn has_few_enough_rows(&self, segment: &Segment) -> bool {
        segment.share_of(self.table.estimated_rows()) <= self.max_rows as u64
    }

    /// Whether the columns of a segment that are not cached can be loaded at once.
    fn is_small_enough(&self, segment: &Segment, batch_bytes: u64) -> bool {
        let absent = missing(&self.columns, &self.resident(segment));
        let absent = missing(&absent, &self.kept_on_host(segment, &absent));
        let room = if self.sends_pages { batch_bytes } else { batch_bytes.max(self.host_budget) };
        self.has_few_enough_rows(segment) && self.estimated_bytes(segment, &absent) <= room
    }

    fn resident(&self, segment: &Segment) -> Vec<Option<(usize, Column)>> {
        self.columns.iter().map(|&at| self.store.resident.get(&(segment.clone(), at))).collect()
    }

    fn kept_on_host(&self, segment: &Segment, columns: &[usize]) -> Vec<Option<Arc<HostColumn>>> {
        columns.iter().map(|&at| self.store.on_host.get(&(segment.clone(), at))).collect()
    }

    fn load(&self, segment: &Segment, query: &Query, batch_bytes: u64) -> Result<Loaded> {
        let (mut resident, mut loading) = (self.resident(segment), None);
        while resident.iter().any(Option::is_none) && loading.is_none() {
            query.check_cancelled()?;
            loading = self.store.loading(&self.table.id).try_lock_for(Duration::from_millis(5));
            resident = self.resident(segment);
        }
        self.count(segment, &resident, query);
        let absent = missing(&self.columns, &resident);
        let known_rows = resident.iter().flatten().map(|(rows, _)| *rows).next();
        // Columns are likely to be evicted from a small device, so the host keeps what it has decoded.
        let goes_straight = (self.sends_pages || self.store.device.budget() >= self.host_budget)
            && self.has_few_enough_rows(segment)
            && self.estimated_bytes(segment, &absent) <= batch_bytes;
        let Batch { rows, columns } = match known_rows {
            Some(rows) if absent.is_empty() => Batch { rows, columns: Vec::new() },
            _ if goes_straight => {
                self.loader(query).onto_device(segment, self.parts_of(segment)?, &absent)?
            }
            _ => {
                let (rows, on_host) = self.on_host(segment, &absent, query)?;
                let bytes: u64 = on_host.iter().map(|column| column.bytes()).sum();
                if bytes > batch_bytes || rows > self.max_rows {
                    let others = resident.iter().map(|found| found.as_ref().map(|_| None));
                    let columns = filled(others.collect(), on_host.into_iter().map(Some));
                    return self.complete_on_host(segment, rows, columns, query);
                }
                let columns = on_host.iter().map(|column| column.upload(query, 0..rows));
                Batch { rows, columns: columns.collect::<Result<_>>()? }
            }
        };
        check_rows(known_rows, rows)?;
        for (&at, column) in absent.iter().zip(&columns) {
            self.store.resident.insert((segment.clone(), at), (rows, column.clone()));
        }
        self.store.name(&self.table);
        let resident = resident.into_iter().map(|found| Some(found?.1)).collect();
        Ok(Loaded::Resident(Batch { rows, columns: filled(resident, columns) }))
    }

    fn count<T>(&self, segment: &Segment, found: &[Option<T>], query: &Query) {
        let (counters, mut counted) = (&query.counters, self.counted.lock());
        for (&column, found) in self.columns.iter().zip(found) {
            let key = (segment.clone(), column);
            if !counted.contains(&key) {
                counted.push(key);
                let counter =
                    if found.is_some() { &counters.cache_hits } else { &counters.cache_misses };
                counter.fetch_add(1, Relaxed);
            }
        }
    }

    fn loader<'a>(&'a self, query: &'a Query) -> Loader<'a> {
        let Self { table, store, context, runtime, sends_pages, .. } = self;
        Loader { table, store, context, runtime, sends_pages: *sends_pages, query }
    }

    fn parts_of(&self, segment: &Segment) -> Result<&[FileGroup]> {
        let parts = match self.parts.get() {
            Some(parts) => parts,
            None => {
                let parts = self.table.parts(segment.of).map_err(unreadable)?;
                self.parts.get_or_init(|| parts)
            }
        };
        let [first, end] =
            [segment.parts.start, segment.parts.end].map(|at| at * parts.len() / segment.of);
        Ok(&parts[first..end])
    }

    /// These columns in host memory, and their number of rows.
    fn on_host(
        &self,
        segment: &Segment,
        columns: &[usize],
        query: &Query,
    ) -> Result<(usize, Vec<Arc<HostColumn>>)> {
        let (cache, found) = (&self.store.on_host, self.kept_on_host(segment, columns));
        let absent = missing(columns, &found);
        let mut rows = found.iter().flatten().map(|column| column.rows()).next();
        let mut loaded = Vec::new();
        if !absent.is_empty() || rows.is_none() {
            self.loader(query).read(self.parts_of(segment)?, &absent, usize::MAX, &mut |wave| {
                rows = Some(check_rows(rows, wave.rows)?);
                loaded.extend(wave.into_columns().into_iter().map(Arc::new));
                Ok(())
            })?;
        }
        for (&at, column) in absent.iter().zip(&loaded) {
            cache.insert((segment.clone(), at), Arc::clone(column));
        }
        cache.reclaim(cache.reclaimable().saturating_sub(self.host_budget));
        Ok((rows.unwrap_or_default(), filled(found, loaded)))
    }

    /// Slices are cut on the host, so the columns that are resident are needed there too.
    fn complete_on_host(
        &self,
        segment: &Segment,
        rows: usize,
        found: Vec<Option<Arc<HostColumn>>>,
        query: &Query,
    ) -> Result<Loaded> {
        let (absent, mut others) = (missing(&self.columns, &found), Vec::new());
        if !absent.is_empty() {
            let count;
            (count, others) = self.on_host(segment, &absent, query)?;
            check_rows(Some(rows), count)?;
        }
        Ok(Loaded::OnHost(rows, filled(found, others)))
    }
}

impl Source for CachedScan {
    fn shape(&self, query: &Query) -> Option<Batch> {
        let whole = self.whole();
        let known = self.resident(&whole);
        let rows =
            known.iter().flatten().next().map_or(self.table.likely_batch_rows(), |own| own.0);
        let known = Vec::from_iter(known.into_iter().map(|own| own.map(|own| own.1.shape(rows))));
        let guess = || {
            let (parts, absent) = (self.parts_of(&whole).ok()?, missing(&self.columns, &known));
            Some(filled(known.clone(), self.loader(query).guess_shapes(parts, &absent)?))
        };
        let guessed = self.shapes.get_or_init(guess).as_ref()?;
        let columns =
            known.into_iter().zip(guessed).map(|(own, guess)| own.unwrap_or(guess.clone()));
        Some(Batch { rows, columns: columns.collect() })
    }

    fn scan(
        &self,
        query: &Query,
        batch_bytes: u64,
        consume: &mut dyn FnMut(Batch) -> Result<bool>,
    ) -> Result<()> {
        let mut pending = vec![self.whole()];
        while let Some(segment) = pending.pop() {
            if segment.parts.len() > 1 && !self.is_small_enough(&segment, batch_bytes) {
                pending.extend(segment.halves().into_iter().rev());
                continue;
            }
            let more = match self.load(&segment, query, batch_bytes)? {
                Loaded::Resident(batch) => batch.rows == 0 || consume(batch)?,
                Loaded::OnHost(rows, columns) => {
                    stream_slices(query, &columns, rows, (batch_bytes, self.max_rows), consume)?
                }
            };
            if !more {
                break;
            }
        }
        Ok(())
    }
}
