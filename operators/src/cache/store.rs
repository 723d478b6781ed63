//! An open device with its cache. Sessions with the same settings share one.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Weak};

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{Field, Schema, SchemaRef};
use object_store::path::Path;
use parking_lot::Mutex;
use pelton_base::options::Bytes;
use pelton_gpu::runtime::{Faults, Reclaimer, choose};
use pelton_gpu::{Column, Device, Result};

use super::DeviceTable;
use super::columns::{ColumnCache, Key, Segment};
use super::extents::{Extent, Positions};
use super::table::TableId;
use crate::options::{GpuMode, GpuOptions};
use crate::transfer::HostColumn;

static OPEN: Mutex<Vec<Weak<Store>>> = Mutex::new(Vec::new());

/// What two sessions must agree on to share a store.
#[derive(PartialEq)]
struct Settings {
    device: usize,
    memory: Option<Bytes>,
    failure_rates: (f64, f64),
}

pub(crate) struct Store {
    pub device: Arc<Device>,
    settings: Settings,
    /// Each with its number of rows.
    pub(super) resident: Arc<ColumnCache<(usize, Column)>>,
    /// The columns of segments that were too large for the device.
    pub(super) on_host: ColumnCache<Arc<HostColumn>>,
    loading: [Mutex<()>; 32],
    /// The descriptions, columns and files of the tables that have been cached.
    names: Mutex<HashMap<TableId, (String, SchemaRef, Files)>>,
    /// Of the segments that have been cached, where they are known.
    positions: Mutex<HashMap<Segment, Arc<Positions>>>,
    /// The arrays of each cached column of a table in memory.
    arrays: Mutex<HashMap<TableId, Vec<Weak<dyn Array>>>>,
}

#[derive(Default)]
struct Files(HashSet<Path>);

impl Files {
    fn of(table: &DeviceTable) -> Self {
        Self(table.files().iter().map(|file| file.path().clone()).collect())
    }
}

impl Store {
    /// Whether this process has paid for opening a device.
    pub fn any_open() -> bool {
        OPEN.lock().iter().any(|store| store.strong_count() > 0)
    }

    /// Held while a table's columns are loaded, so that two queries do not both load the same.
    pub(super) fn loading(&self, table: &TableId) -> &Mutex<()> {
        &self.loading[usize::from(table[0]) % self.loading.len()]
    }

    /// Called when some of a table's columns have been put on the device.
    pub(super) fn name(&self, table: &DeviceTable) {
        self.name_as(table.id, || (table.describe(), Arc::clone(table.schema()), Files::of(table)));
    }

    fn name_as(&self, id: TableId, name: impl FnOnce() -> (String, SchemaRef, Files)) {
        let (mut names, mut present) = (self.names.lock(), HashSet::new());
        if !names.contains_key(&id) {
            self.resident.inspect(|(segment, _), _| _ = present.insert(segment.table));
            names.retain(|id, _| present.contains(id));
            names.insert(id, name());
        }
    }

    /// Caches a column of a table in memory, and drops those whose arrays are gone.
    pub(super) fn keep_arrays(
        &self,
        key: Key,
        column: (usize, Column),
        from: &[ArrayRef],
        field: &Field,
    ) {
        let (mut arrays, id) = (self.arrays.lock(), key.0.table);
        let is_gone =
            |_: &TableId, own: &mut Vec<Weak<_>>| own.iter().any(|own| own.strong_count() == 0);
        arrays.extract_if(is_gone).for_each(|(id, _arrays)| self.resident.remove_table(&id));
        arrays.insert(id, from.iter().map(Arc::downgrade).collect());
        self.resident.insert(key, column);
        self.name_as(id, || {
            ("in memory".into(), Arc::new(Schema::new(vec![field.clone()])), Files::default())
        });
    }

    /// Call it before the segment's columns are cached.
    pub(super) fn note_positions(&self, segment: &Segment, extents: &[Extent]) {
        let mut present = HashSet::new();
        self.resident.inspect(|(segment, _), _| _ = present.insert(segment.clone()));
        let mut positions = self.positions.lock();
        positions.retain(|segment, _| present.contains(segment));
        positions.insert(segment.clone(), Arc::new(Positions::of(extents)));
    }

    /// The other segment that has the most rows of these extents, if one has any.
    pub(super) fn most_alike(
        &self,
        own: &Segment,
        extents: &[Extent],
    ) -> Option<(Segment, Arc<Positions>)> {
        let positions = self.positions.lock();
        let others = positions.iter().filter(|(segment, _)| *segment != own);
        let shared = others.map(|other| (other.1.shared_rows(extents), other));
        let (_, (segment, positions)) =
            shared.filter(|(rows, _)| *rows > 0).max_by_key(|(rows, _)| *rows)?;
        Some((segment.clone(), Arc::clone(positions)))
    }

    /// If its device is lost, so are its columns, and the next query opens a new store.
    fn discard_if_lost(self: &Arc<Self>) -> bool {
        let is_lost = self.device.is_lost();
        if is_lost {
            OPEN.lock().retain(|open| !open.ptr_eq(&Arc::downgrade(self)));
        }
        is_lost
    }

    fn open(options: &GpuOptions) -> Result<Arc<Self>> {
        let info = choose(options.device.as_deref(), options.mode != GpuMode::Auto)?;
        let failure_rates = (options.inject_allocation_failures, options.inject_device_errors);
        let settings = Settings { device: info.index, memory: options.memory, failure_rates };
        let find = |open: &[Weak<Self>]| {
            open.iter().filter_map(Weak::upgrade).find(|store| store.settings == settings)
        };
        let known = find(&OPEN.lock());
        if let Some(store) = known.filter(|store| !store.discard_if_lost()) {
            return Ok(store);
        }
        let device = Device::open(&info, options.memory.map(|bytes| bytes.0))?;
        let mut open = OPEN.lock();
        if let Some(store) = find(&open) {
            return Ok(store);
        }
        let (allocation_failure_rate, launch_failure_rate) = failure_rates;
        device.inject_faults(Faults {
            allocation_failure_rate,
            launch_failure_rate,
            ..Faults::default()
        });
        let resident = Arc::new(ColumnCache::default());
        device.set_reclaimer(Arc::downgrade(&resident) as Weak<dyn Reclaimer>);
        let (on_host, loading, names, positions, arrays) = Default::default();
        let store = Arc::new(Self {
            device,
            settings,
            resident,
            on_host,
            loading,
            names,
            positions,
            arrays,
        });
        open.retain(|store| store.strong_count() > 0);
        open.push(Arc::downgrade(&store));
        Ok(store)
    }
}

/// Keeps a session's store alive between its queries.
#[derive(Default)]
pub(crate) struct DeviceStores {
    kept: Mutex<Option<Arc<Store>>>,
    /// In place of the one that the settings choose.
    device: Option<usize>,
}

impl DeviceStores {
    pub fn of(device: usize) -> Self {
        Self { device: Some(device), ..Self::default() }
    }

    /// The store for these settings. Blocks while a device starts.
    pub fn get(&self, options: &GpuOptions) -> Result<Arc<Store>> {
        // A driver may have no room for a new context until the lost one is released.
        let kept = self.kept.lock().clone();
        if kept.is_some_and(|kept| kept.discard_if_lost()) {
            *self.kept.lock() = None;
        }
        let device = self.device.map(|index| index.to_string()).or_else(|| options.device.clone());
        let store = Store::open(&GpuOptions { device, ..options.clone() })?;
        *self.kept.lock() = Some(Arc::clone(&store));
        Ok(store)
    }

    /// Each table's files, columns and bytes on the device.
    pub fn contents(&self) -> Vec<(String, Vec<String>, u64)> {
        let Some(store) = self.kept.lock().clone() else { return Vec::new() };
        let (names, mut tables) = (store.names.lock(), BTreeMap::<_, (BTreeSet<_>, u64)>::new());
        store.resident.inspect(|(segment, at), (_, column)| {
            let Some((files, schema, _)) = names.get(&segment.table) else { return };
            let (columns, bytes) = tables.entry(files).or_default();
            columns.insert(schema.field(*at).name().clone());
            let buffers = [Some(&column.values), column.nulls.as_ref(), column.heap()];
            *bytes += buffers.into_iter().flatten().map(|buffer| buffer.footprint()).sum::<u64>();
        });
        let table = |(files, (columns, bytes)): (&String, _)| {
            (files.clone(), Vec::from_iter(columns), bytes)
        };
        tables.into_iter().map(table).collect()
    }

    /// Whether each of these columns is on the device, at least in part.
    pub fn has(&self, table: &DeviceTable, columns: &[usize]) -> bool {
        let mut found = HashSet::new();
        if let Some(store) = &*self.kept.lock() {
            store
                .resident
                .inspect(|(segment, at), _| _ = segment.table == table.id && found.insert(*at));
        }
        columns.iter().all(|at| found.contains(at))
    }

    /// Drops a table's columns, and those of its shares and pruned parts.
    pub fn forget(&self, table: &DeviceTable) {
        if let Some(store) = &*self.kept.lock() {
            let (names, files) = (store.names.lock(), Files::of(table));
            let parts = names
                .iter()
                .filter(|(_, (.., own))| !own.0.is_empty() && own.0.is_subset(&files.0));
            for id in parts.map(|(id, _)| id).chain([&table.id]) {
                store.resident.remove_table(id);
                store.on_host.remove_table(id);
            }
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.device.fmt(f)
    }
}

impl fmt::Debug for DeviceStores {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Stores").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_device_is_opened_anew_for_every_session() {
        if choose(None, true).is_err() {
            return assert!(std::env::var_os("PELTON_REQUIRE_DEVICE").is_none());
        }
        // With a budget of its own, it shares its store with no other test.
        let memory = Some(Bytes(3 << 20));
        let options = GpuOptions { mode: GpuMode::Force, memory, ..GpuOptions::default() };
        let sessions = [DeviceStores::default(), DeviceStores::default()];
        let [old, same] = sessions.each_ref().map(|stores| stores.get(&options).unwrap());
        assert!(Arc::ptr_eq(&old, &same));
        let (program, _) = old.device.program("kernel void idle() {}").unwrap();
        old.device.inject_faults(Faults { late_failure_rate: 1.0, ..Faults::default() });
        old.device.launch(&program, "idle", &[], 1, 1).unwrap();
        assert!(old.device.finish().is_err());

        let lost = Arc::downgrade(&old);
        drop((old, same));
        let [new, same] = sessions.each_ref().map(|stores| stores.get(&options).unwrap());
        assert!(Arc::ptr_eq(&new, &same) && lost.upgrade().is_none());
        new.device.finish().unwrap();
    }
}
