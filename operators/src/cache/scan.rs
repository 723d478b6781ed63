//! Hands a table's columns to a query, from the cache or from the files.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use datafusion::datasource::physical_plan::FileGroup;
use datafusion::execution::TaskContext;
use pelton_gpu::runtime::Reclaimer;
use pelton_gpu::{Batch, Column, Error, MAX_BATCH_ROWS, Query, Result, Source};
use tokio::runtime::Handle;

use super::read::read;
use super::shelf::Segment;
use super::{FileTable, Store};
use crate::options::GpuOptions;
use crate::transfer::{HostColumn, stream_slices};

/// Some columns of a table.
#[derive(Debug)]
pub(crate) struct CachedScan {
    table: Arc<FileTable>,
    columns: Vec<usize>,
    parts: Vec<FileGroup>,
    store: Arc<Store>,
    context: Arc<TaskContext>,
    runtime: Handle,
    max_rows: usize,
    host_budget: u64,
}

/// The columns of a segment.
enum Loaded {
    Resident(Batch),
    /// With their number of rows. They are too large to be on the device at once.
    OnHost(usize, Vec<Arc<HostColumn>>),
}

impl CachedScan {
    pub fn new(
        table: Arc<FileTable>,
        columns: Vec<usize>,
        store: Arc<Store>,
        context: Arc<TaskContext>,
        runtime: Handle,
    ) -> Result<Self> {
        let options = GpuOptions::of(context.session_config().options());
        let max_rows = options.segment_rows.clamp(1, MAX_BATCH_ROWS);
        let parts = table.parts(max_rows).map_err(|cause| Error::Input(cause.into()))?;
        let host_budget = options.host_cache.0;
        Ok(Self { table, columns, parts, store, context, runtime, max_rows, host_budget })
    }

    /// Whether the columns of a segment that are not cached can be loaded at once.
    fn is_small_enough(&self, segment: &Segment, batch_bytes: u64) -> bool {
        let share = |whole: u64| whole as f64 * segment.parts.len() as f64 / segment.of as f64;
        let missing = self.columns.iter().filter(|&&column| {
            let key = (segment.clone(), column);
            self.store.resident.get(&key).is_none() && self.store.on_host.get(&key).is_none()
        });
        let bytes = missing.map(|&column| self.table.estimated_bytes(column)).sum();
        share(self.table.estimated_rows()) <= self.max_rows as f64
            && share(bytes) <= batch_bytes.max(self.host_budget) as f64
    }

    fn resident(&self, segment: &Segment) -> Vec<Option<(usize, Column)>> {
        let get = |&column: &usize| self.store.resident.get(&(segment.clone(), column));
        self.columns.iter().map(get).collect()
    }

    fn load(&self, segment: &Segment, query: &Query, batch_bytes: u64) -> Result<Loaded> {
        let mut resident = self.resident(segment);
        let mut loading = None;
        while resident.iter().any(Option::is_none) && loading.is_none() {
            query.check_cancelled()?;
            loading = self.store.loading.try_lock_for(Duration::from_millis(50));
            resident = self.resident(segment);
        }
        let missing: Vec<usize> = (self.columns.iter().zip(&resident))
            .filter_map(|(column, found)| found.is_none().then_some(*column))
            .collect();
        let (counters, hits) = (&query.counters, self.columns.len() - missing.len());
        counters.cache_hits.fetch_add(hits as u64, Ordering::Relaxed);
        counters.cache_misses.fetch_add(missing.len() as u64, Ordering::Relaxed);

        let mut rows = resident.iter().flatten().map(|(rows, _)| *rows).next();
        let loaded = self.on_host(segment, &missing, &mut rows, query)?;
        let rows_now = rows.unwrap_or_default();
        let bytes: u64 = loaded.iter().map(|column| column.bytes()).sum();
        if bytes > batch_bytes || rows_now > self.max_rows {
            drop(resident);
            self.keep_on_host(segment, &missing, &loaded);
            let columns = self.on_host(segment, &self.columns, &mut rows, query)?;
            self.keep_on_host(segment, &self.columns, &columns);
            return Ok(Loaded::OnHost(rows_now, columns));
        }
        if self.store.device.budget() < self.host_budget {
            // They are likely to be evicted from so small a device.
            self.keep_on_host(segment, &missing, &loaded);
        }
        let empty = resident.iter_mut().filter(|found| found.is_none());
        for ((found, column), on_host) in empty.zip(missing).zip(loaded) {
            let uploaded = (rows_now, on_host.upload(query, 0..rows_now)?);
            self.store.resident.insert((segment.clone(), column), uploaded.clone());
            *found = Some(uploaded);
            // Giving gigabytes back to the system takes a while.
            rayon::spawn(move || drop(on_host));
        }
        let columns = resident.into_iter().flatten().map(|(_, column)| column).collect();
        Ok(Loaded::Resident(Batch { rows: rows_now, columns }))
    }

    /// These columns in host memory. `rows` is checked, or else set.
    fn on_host(
        &self,
        segment: &Segment,
        columns: &[usize],
        rows: &mut Option<usize>,
        query: &Query,
    ) -> Result<Vec<Arc<HostColumn>>> {
        let kept = |&column: &usize| self.store.on_host.get(&(segment.clone(), column));
        let mut found: Vec<_> = columns.iter().map(kept).collect();
        let missing: Vec<usize> = (columns.iter().zip(&found))
            .filter_map(|(column, found)| found.is_none().then_some(*column))
            .collect();
        *rows = rows.or(found.iter().flatten().map(|column| column.rows()).next());
        if !missing.is_empty() || rows.is_none() {
            let scan = self.table.scan(&self.parts[segment.parts.clone()], &missing);
            let scan = scan.map_err(|cause| Error::Input(cause.into()))?;
            let (count, read) = read(scan, &self.context, &self.runtime, query)?;
            if *rows.get_or_insert(count) != count {
                return Err(Error::Input("a file changed while it was being read".into()));
            }
            let empty = found.iter_mut().filter(|found| found.is_none());
            empty.zip(read).for_each(|(found, column)| *found = Some(column));
        }
        Ok(found.into_iter().flatten().collect())
    }

    fn keep_on_host(&self, segment: &Segment, columns: &[usize], loaded: &[Arc<HostColumn>]) {
        let shelf = &self.store.on_host;
        for (&column, loaded) in columns.iter().zip(loaded) {
            shelf.insert((segment.clone(), column), Arc::clone(loaded));
        }
        shelf.reclaim(shelf.reclaimable().saturating_sub(self.host_budget));
    }
}

impl Source for CachedScan {
    fn scan(
        &self,
        query: &Query,
        batch_bytes: u64,
        consume: &mut dyn FnMut(Batch) -> Result<bool>,
    ) -> Result<()> {
        let of = self.parts.len();
        let mut pending: Vec<Range<usize>> = std::iter::once(0..of).collect();
        while let Some(parts) = pending.pop() {
            let segment = Segment { table: self.table.id, parts: parts.clone(), of };
            if parts.len() > 1 && !self.is_small_enough(&segment, batch_bytes) {
                let middle = parts.start + parts.len() / 2;
                pending.extend([middle..parts.end, parts.start..middle]);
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
