//! Which of a session's settings reach the workers.

use std::collections::HashMap;
use std::sync::LazyLock;

use datafusion::execution::SessionState;

use crate::config;

/// Whether a setting is about a query, and not about the machine that runs it.
pub(crate) fn travels(key: &str) -> bool {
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
pub(crate) fn changed_settings(state: &SessionState) -> impl Iterator<Item = (String, String)> {
    static DEFAULTS: LazyLock<HashMap<String, Option<String>>> = LazyLock::new(|| {
        let state = crate::state::initial_state(1).ok();
        state.iter().flat_map(config::entries).map(|entry| (entry.key, entry.value)).collect()
    });
    let entries = config::entries(state).into_iter();
    let changed = entries.filter(|entry| DEFAULTS.get(&entry.key) != Some(&entry.value));
    changed.filter_map(|entry| Some((entry.key, entry.value?)))
}
