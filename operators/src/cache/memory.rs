//! Keeps the columns of tables in memory on the device.
//!
//! Arrays never change, so a column is known by the addresses of its arrays. The store holds weak
//! references to them, which keep any other array from getting such an address.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::{DataSource, DataSourceExec};
use pelton_base::plans::PhysicalPlan;
use pelton_gpu::{Batch, Column, MAX_BATCH_ROWS, Query, Result, Source};
use sha2::{Digest, Sha256};

use super::Store;
use super::columns::{Key, Segment};
use super::loading::{filled, missing};
use crate::transfer::{HostColumn, stream_slices};

/// Fewer are uploaded in a moment.
const LEAST_ROWS: usize = 1 << 16;

/// The columns that a scan reads of such a table.
#[derive(Debug)]
pub(crate) struct MemoryTable {
    pub rows: usize,
    schema: SchemaRef,
    columns: Vec<Vec<ArrayRef>>,
}

impl MemoryTable {
    /// The table that `plan` reads whole, if it is worth caching.
    pub fn of(plan: &PhysicalPlan) -> Option<Self> {
        let source = plan.downcast_ref::<DataSourceExec>()?.data_source();
        let scan = source.downcast_ref::<MemorySourceConfig>()?;
        let batches = || scan.partitions().iter().flatten();
        let (rows, schema) = (batches().map(|batch| batch.num_rows()).sum(), plan.schema());
        let arrays = |at: usize| {
            let stored = scan.projection().as_ref().map_or(at, |columns| columns[at]);
            batches().map(|batch| Arc::clone(batch.column(stored))).collect()
        };
        let columns = (0..schema.fields().len()).map(arrays);
        (rows >= LEAST_ROWS && scan.fetch().is_none()).then(|| Self {
            rows,
            columns: columns.collect(),
            schema,
        })
    }

    fn key(&self, column: usize) -> Key {
        let mut id = Sha256::new_with_prefix("in memory");
        for array in &self.columns[column] {
            id.update(Arc::as_ptr(array).cast::<()>().addr().to_le_bytes());
        }
        (Segment { table: id.finalize().into(), parts: 0..1, of: 1 }, 0)
    }
}

#[derive(Debug)]
pub(crate) struct MemoryScan {
    pub table: Arc<MemoryTable>,
    pub store: Arc<Store>,
    pub max_rows: usize,
}

impl MemoryScan {
    fn resident(&self) -> Vec<Option<Column>> {
        let found = |at| self.store.resident.get(&self.table.key(at)).map(|(_, column)| column);
        (0..self.table.columns.len()).map(found).collect()
    }

    fn encode(&self, columns: &[usize]) -> Result<Vec<Arc<HostColumn>>> {
        columns.iter().map(|&at| HostColumn::of(&self.table.columns[at]).map(Arc::new)).collect()
    }
}

impl Source for MemoryScan {
    fn shape(&self, _: &Query) -> Option<Batch> {
        let columns = self.resident().into_iter().collect::<Option<_>>()?;
        Some(Batch { rows: self.table.rows, columns }.shape())
    }

    fn scan(
        &self,
        query: &Query,
        batch_bytes: u64,
        consume: &mut dyn FnMut(Batch) -> Result<bool>,
    ) -> Result<()> {
        let (Self { table, store, max_rows }, resident) = (self, self.resident());
        let all = Vec::from_iter(0..resident.len());
        let (absent, rows) = (missing(&all, &resident), table.rows);
        query.counters.cache_hits.fetch_add((all.len() - absent.len()) as u64, Relaxed);
        query.counters.cache_misses.fetch_add(absent.len() as u64, Relaxed);
        all.iter().for_each(|&at| store.resident.note_uses(table.key(at).0.table, &[0]));
        let encoded = self.encode(&absent)?;
        let bytes: u64 = encoded.iter().map(|column| column.bytes()).sum();
        if bytes > batch_bytes || rows > MAX_BATCH_ROWS.min(*max_rows) {
            let others = resident.iter().map(|found| found.as_ref().map(|_| None));
            let found = filled(others.collect(), encoded.into_iter().map(Some));
            let others = self.encode(&missing(&all, &found))?;
            let limits = (batch_bytes, *max_rows);
            return stream_slices(query, &filled(found, others), rows, limits, consume).map(drop);
        }
        let mut uploaded = Vec::new();
        for (&at, column) in absent.iter().zip(encoded) {
            let (key, column) = (table.key(at), column.upload(query, 0..rows)?);
            store.keep_arrays(
                key,
                (rows, column.clone()),
                &table.columns[at],
                table.schema.field(at),
            );
            uploaded.push(column);
        }
        consume(Batch { rows, columns: filled(resident, uploaded) }).map(drop)
    }
}
