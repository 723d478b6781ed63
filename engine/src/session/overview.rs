//! What a session tells a progress bar or a web page.

use std::sync::Arc;

use datafusion::execution::SessionState;
use pelton_base::Result;
use pelton_base::options::Bytes;
use pelton_cluster::protocol::Overview;
use pelton_cluster::protocol::{CachedTable, WorkerInfo};
use pelton_operators::Placement;

use super::Session;
use crate::cluster::device_share;
use crate::monitor::{DisplayOptions, Entry, Monitor};

impl Session {
    /// From the first call on, it keeps a record of its jobs.
    pub(crate) fn monitor(&self) -> &Arc<Monitor> {
        self.0.monitor.get_or_init(Arc::default)
    }

    /// Enters a job in the record, if there is one or a progress bar needs it.
    pub(crate) fn enter(&self, name: &str, state: &SessionState) -> Option<Arc<Entry>> {
        let display = state.config_options().extensions.get::<DisplayOptions>();
        let has_bars = display.is_some_and(|display| display.progress);
        let monitor = if has_bars { self.monitor() } else { self.0.monitor.get()? };
        Some(Arc::new(monitor.start(name, has_bars)))
    }

    pub(crate) fn cached_tables(&self) -> Vec<CachedTable> {
        let placement = self.state().config().get_extension::<Placement>();
        let tables = placement.into_iter().flat_map(|placement| placement.cached());
        tables.map(|(files, columns, bytes)| CachedTable { files, columns, bytes }).collect()
    }

    /// Its own jobs, and the workers that run them.
    pub(crate) async fn overview(self) -> Result<Overview> {
        let (jobs, totals) = self.monitor().jobs();
        let workers = match &self.0.cluster {
            Some(cluster) => cluster.workers().await?,
            None => {
                let budget = self.get("gpu.memory")?.and_then(|bytes| bytes.parse::<Bytes>().ok());
                vec![WorkerInfo {
                    id: String::new(),
                    address: "local".into(),
                    threads: self.state().config().target_partitions(),
                    device: self.device()?.map(|device| device_share(device, budget)),
                    cached: self.cached_tables(),
                }]
            }
        };
        Ok(Overview { jobs, workers, totals })
    }
}
