//! What a session tells a progress bar or a web page.

use std::sync::Arc;

use pelton_cluster::protocol;
use pelton_operators::Placement;

use super::Session;
use crate::monitor::Monitor;

impl Session {
    /// From the first call on, it keeps a record of its jobs.
    pub(crate) fn monitor(&self) -> &Arc<Monitor> {
        self.0.monitor.get_or_init(Arc::default)
    }

    pub(crate) fn cached_tables(&self) -> Vec<protocol::CachedTable> {
        let placement = self.state().config().get_extension::<Placement>();
        let tables = placement.into_iter().flat_map(|placement| placement.cached());
        tables
            .map(|(files, columns, bytes)| protocol::CachedTable { files, columns, bytes })
            .collect()
    }
}

#[cfg(feature = "serve")]
#[async_trait::async_trait]
impl pelton_cluster::web::Daemon for Session {
    /// Its own jobs, and the workers that run them.
    async fn overview(&self) -> pelton_base::Result<protocol::Overview> {
        let (jobs, totals) = self.monitor().jobs();
        let (workers, lost) = match &self.0.cluster {
            Some(cluster) => (cluster.workers().await?, cluster.lost_workers().await?),
            None => {
                let budget = self.get("gpu.memory")?.and_then(|bytes| bytes.parse().ok());
                let own = protocol::WorkerInfo {
                    id: String::new(),
                    address: "local".into(),
                    threads: self.state().config().target_partitions(),
                    device: self
                        .device()?
                        .map(|device| crate::cluster::device_share(device, budget)),
                    cached: self.cached_tables(),
                };
                (vec![own], Vec::new())
            }
        };
        Ok(protocol::Overview { jobs, workers, lost, totals })
    }

    async fn stop(&self, job: &str) -> pelton_base::Result<bool> {
        Ok(self.monitor().stop(job))
    }
}
