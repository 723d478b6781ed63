//! The `cluster.*` settings, and which of a session's settings reach the workers.

use std::collections::HashMap;
use std::sync::LazyLock;

use datafusion::common::extensions_options;
use datafusion::config::{ConfigExtension, ConfigOptions};
use datafusion::execution::SessionState;
use pelton_operators::Bytes;

use crate::config;

extensions_options! {
    /// How a query is divided. What is not set follows from the workers that there are.
    pub(crate) struct ClusterOptions {
        /// A statement waits up to a minute for so many workers to have joined.
        pub min_workers: usize, default = 0
        /// How many tasks a stage is divided into.
        pub tasks: Option<usize>, default = None
        /// How many threads a task uses.
        pub task_threads: Option<usize>, default = None
        /// A part of a query that reads fewer bytes than this is not divided.
        pub single_task_bytes: Option<Bytes>, default = None
    }
}

impl ConfigExtension for ClusterOptions {
    const PREFIX: &'static str = "cluster";
}

impl ClusterOptions {
    pub(crate) fn of(config: &ConfigOptions) -> Self {
        config.extensions.get::<Self>().cloned().unwrap_or_default()
    }
}

/// Whether a setting is about a query, and not about the machine that runs it.
pub(super) fn travels(key: &str) -> bool {
    const OF_THE_MACHINE: &[&str] = &[
        "cluster.",
        "datafusion.execution.target_partitions",
        "datafusion.runtime.",
        "gpu.device",
        "gpu.dump_source",
        "gpu.host_cache",
        "gpu.memory",
    ];
    key.contains('.') && !OF_THE_MACHINE.iter().any(|start| key.starts_with(start))
}

/// The settings that differ from their defaults.
pub(super) fn changed_settings(state: &SessionState) -> impl Iterator<Item = (String, String)> {
    static DEFAULTS: LazyLock<HashMap<String, Option<String>>> = LazyLock::new(|| {
        let state = crate::session::initial_state(1).ok();
        state.iter().flat_map(config::entries).map(|entry| (entry.key, entry.value)).collect()
    });
    let entries = config::entries(state).into_iter();
    let changed = entries.filter(|entry| DEFAULTS.get(&entry.key) != Some(&entry.value));
    changed.filter_map(|entry| Some((entry.key, entry.value?)))
}
