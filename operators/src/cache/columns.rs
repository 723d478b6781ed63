//! Cached columns, of which the least popular are dropped first.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use pelton_gpu::Column;
use pelton_gpu::runtime::Reclaimer;

use super::popularity::Popularity;
use super::table::TableId;
use crate::transfer::HostColumn;

/// Some parts of a table, out of a number of parts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Segment {
    pub table: TableId,
    pub parts: Range<usize>,
    pub of: usize,
}

impl Segment {
    /// Its share of something that is spread evenly over the table.
    pub fn share_of(&self, whole: u64) -> u64 {
        (u128::from(whole) * self.parts.len() as u128 / self.of as u128) as u64
    }

    pub fn halves(&self) -> [Self; 2] {
        let Range { start, end } = self.parts;
        let middle = start.midpoint(end);
        [start..middle, middle..end].map(|parts| Self { parts, ..*self })
    }
}

/// A column of a segment.
pub(super) type Key = (Segment, usize);

pub(super) trait Cached: Clone + Send {
    /// The bytes that dropping it would free now.
    fn reclaimable(&self) -> u64;
}

/// With its number of rows.
impl Cached for (usize, Column) {
    fn reclaimable(&self) -> u64 {
        let column = &self.1;
        let buffers =
            || [Some(&column.values), column.nulls.as_ref(), column.heap()].into_iter().flatten();
        match buffers().any(|buffer| buffer.is_shared()) {
            true => 0,
            false => buffers().map(|buffer| buffer.footprint()).sum(),
        }
    }
}

impl Cached for Arc<HostColumn> {
    fn reclaimable(&self) -> u64 {
        self.bytes()
    }
}

pub(super) struct ColumnCache<T>(Mutex<Entries<T>>);

struct Entries<T> {
    /// Each with the time of its last use.
    columns: HashMap<Key, (T, u64)>,
    clock: u64,
    popularity: Popularity,
}

impl<T> Default for ColumnCache<T> {
    fn default() -> Self {
        Self(Mutex::new(Entries {
            columns: HashMap::new(),
            clock: 0,
            popularity: Popularity::default(),
        }))
    }
}

impl<T: Cached> ColumnCache<T> {
    /// Call it once for each query that wants these columns.
    pub fn note_uses(&self, table: TableId, columns: &[usize]) {
        let popularity = &mut self.0.lock().popularity;
        columns.iter().for_each(|&column| popularity.note_use(table, column));
    }

    pub fn get(&self, key: &Key) -> Option<T> {
        let Entries { columns, clock, .. } = &mut *self.0.lock();
        let (column, used) = columns.get_mut(key)?;
        *clock += 1;
        *used = *clock;
        Some(column.clone())
    }

    pub fn insert(&self, key: Key, column: T) {
        let Entries { columns, clock, .. } = &mut *self.0.lock();
        *clock += 1;
        columns.insert(key, (column, *clock));
    }

    /// Calls `visit` for each, and leaves the times of their last use alone.
    pub fn inspect(&self, mut visit: impl FnMut(&Key, &T)) {
        self.0.lock().columns.iter().for_each(|(key, (column, _))| visit(key, column));
    }

    pub fn remove_table(&self, table: &TableId) {
        self.0.lock().columns.retain(|(segment, _), _| segment.table != *table);
    }
}

impl<T: Cached> Reclaimer for ColumnCache<T> {
    fn reclaimable(&self) -> u64 {
        self.0.lock().columns.values().map(|(column, _)| column.reclaimable()).sum()
    }

    fn reclaim(&self, bytes: u64) -> bool {
        let Entries { columns, popularity, .. } = &mut *self.0.lock();
        let mut freed = 0;
        while freed < bytes {
            let idle = columns.iter().filter(|(_, (column, _))| column.reclaimable() > 0);
            let worth = |((segment, at), (_, used)): &(&Key, &(T, u64))| {
                (popularity.of(segment.table, *at), *used)
            };
            let Some(key) = idle.min_by_key(worth).map(|(key, _)| key.clone()) else { break };
            freed += columns.remove(&key).map_or(0, |(column, _)| column.reclaimable());
        }
        freed > 0
    }
}
