//! `CACHE TABLE` and `UNCACHE TABLE`.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use pelton_base::plans::PhysicalPlan;
use pelton_gpu::{Counters, Error, Query, Source};

use super::Placement;
use crate::cache::{CachedScan, DeviceTable};
use crate::failure::failure;
use crate::offload::on_own_thread;
use crate::options::{GpuMode, GpuOptions};
use crate::transfer::device_type_supported;

/// The tables of files that a plan reads, each with the columns that it uses and a device can hold.
fn tables(node: &PhysicalPlan, found: &mut Vec<(DeviceTable, Vec<usize>)>) {
    if let Some((table, scan)) = DeviceTable::of(node.as_ref()) {
        let used = scan.file_source.projection().map(|projection| projection.column_indices());
        let fits =
            |&column: &usize| device_type_supported(table.schema().field(column).data_type());
        let columns = used.into_iter().flatten().filter(fits).collect();
        found.push((table, columns));
    }
    node.children().into_iter().for_each(|child| tables(child, found));
}

impl Placement {
    /// Loads the columns of files that `plan` reads onto the device. Gives `false` if the session
    /// uses no device.
    pub async fn cache(&self, plan: &PhysicalPlan, context: Arc<TaskContext>) -> Result<bool> {
        let options = GpuOptions::of(context.session_config().options());
        if options.mode == GpuMode::Off {
            return Ok(false);
        }
        let (stores, mut found) = (Arc::clone(&self.stores), Vec::new());
        tables(plan, &mut found);
        let loaded = on_own_thread(move |cancelled, runtime| {
            let store = stores.get(&options)?;
            let query = Query {
                device: Arc::clone(&store.device),
                cancelled,
                counters: Counters::default(),
            };
            for (table, columns) in found {
                let table = Arc::new(table);
                // One at a time, so that each can be as large as a query would have it.
                for column in columns {
                    let room = store.device.available().min(store.device.limits().max_buffer);
                    let session = (Arc::clone(&context), runtime.clone());
                    let scan = CachedScan::new(table.clone(), vec![column], store.clone(), session);
                    scan.scan(&query, room, &mut |_| Ok(true))?;
                }
            }
            Ok(())
        });
        match loaded.await {
            Ok(()) => Ok(true),
            Err(Error::NoDevice(_)) => Ok(false),
            Err(error) => Err(failure(error)),
        }
    }

    /// The files, columns and bytes of each table that its devices hold.
    pub fn cached(&self) -> Vec<(String, Vec<String>, u64)> {
        self.all_stores().iter().flat_map(|stores| stores.contents()).collect()
    }

    /// Drops the cached columns of the files that `plan` reads.
    pub fn uncache(&self, plan: &PhysicalPlan) {
        let mut found = Vec::new();
        tables(plan, &mut found);
        for stores in self.all_stores() {
            found.iter().for_each(|(table, _)| stores.forget(table));
        }
    }
}
