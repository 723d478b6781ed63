//! Settings: which keys there are, how values are checked, and Pelton's defaults.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::timezone::Tz;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{LogicalPlan, SetVariable, Statement};
use datafusion::prelude::{SessionConfig, SessionContext};
use pelton_base::error::{Plain, nearest};
use pelton_base::machine::{budget_of, default_budget, default_scratch, memory_limit};
use pelton_base::options::{Bytes, ClusterOptions, SqlOptions};
use pelton_base::{Error, Result, Wait};
use pelton_io::stores::Stores;
use pelton_operators::GpuOptions;
use pelton_plan::memory;
use pelton_sql::spark;

use crate::monitor::DisplayOptions;

/// The most threads, and the most partitions of a plan.
pub(crate) const MAX_THREADS: usize = 4096;

const MEMORY: &str = "memory";
pub(crate) const DIALECT: &str = "sql.dialect";
const SCRATCH: &str = "scratch";

/// Parquet footers are parsed once and kept, up to this size.
const FOOTER_CACHE_BYTES: usize = 2 << 30;
/// No budget counts a cache, so none takes more than this part of the memory.
const CACHE_SHARE: usize = 16;

/// A setting as `SHOW` lists it.
pub(crate) struct Entry {
    pub key: String,
    pub value: Option<String>,
    pub description: &'static str,
}

/// The `scratch` setting. It is no extension of the options, which are sent to workers.
struct Scratch(PathBuf);

pub(crate) fn default_config(threads: usize) -> SessionConfig {
    let mut gpu = GpuOptions::default();
    gpu.host_cache.0 = gpu.host_cache.0.min((memory_limit() / CACHE_SHARE) as u64);
    let mut config = SessionConfig::new()
        .with_target_partitions(threads)
        .with_information_schema(true)
        .with_extension(Arc::new(Scratch(default_scratch())))
        .with_option_extension(ClusterOptions::default())
        .with_option_extension(DisplayOptions::default())
        .with_option_extension(gpu)
        .with_option_extension(SqlOptions::default())
        .with_option_extension(pelton_io::write::WriteSettings::default())
        .with_option_extension(pelton_tables::catalog::CatalogSettings::default());
    let parser = &mut config.options_mut().sql_parser;
    parser.parse_float_as_decimal = true;
    parser.collect_spans = true;
    // The corrections drop only the sorts whose order nothing reads.
    parser.enable_subquery_sort_elimination = false;
    // In nanoseconds, the far dates that warehouses keep as INT96 would wrap.
    config.options_mut().execution.parquet.coerce_int96 = Some("us".into());
    // Spark and Hive store instants so.
    config.options_mut().execution.parquet.coerce_int96_tz = Some("UTC".into());
    // A sort's merge is given its memory when it needs it.
    config.options_mut().execution.sort_spill_reservation_bytes = 0;
    // The check fails where a simplified expression is no longer known never to be null.
    config.options_mut().execution.skip_physical_aggregate_schema_check = true;
    config
}

pub(crate) fn default_runtime() -> Result<Arc<RuntimeEnv>> {
    let runtime = RuntimeEnvBuilder::new()
        .with_metadata_cache_limit(FOOTER_CACHE_BYTES.min(memory_limit() / CACHE_SHARE))
        .with_object_list_cache_limit(0)
        .with_object_store_registry(Arc::new(Stores::default()))
        .build();
    let runtime = memory::with_budget(&runtime.plain()?, default_budget()).plain()?;
    memory::with_scratch(&runtime, &default_scratch()).plain()
}

/// The folder for scratch files.
pub(crate) fn scratch(config: &SessionConfig) -> PathBuf {
    let chosen = config.get_extension::<Scratch>();
    chosen.map_or_else(default_scratch, |chosen| chosen.0.clone())
}

/// Every setting, sorted by key.
pub(crate) fn entries(state: &SessionState) -> Vec<Entry> {
    let options = state.config_options();
    // DataFusion lists an extension's keys without their prefix.
    let built_in =
        options.entries().into_iter().filter(|entry| entry.key.starts_with("datafusion."));
    let extended = options.extensions.iter().flat_map(|(prefix, extension)| {
        extension.entries().into_iter().map(move |mut entry| {
            entry.key = format!("{prefix}.{}", entry.key);
            entry
        })
    });
    let mut entries: Vec<_> = built_in
        .chain(extended)
        .chain(state.runtime_env().config_entries())
        .map(|entry| Entry { key: entry.key, value: entry.value, description: entry.description })
        .collect();
    entries.push(Entry {
        key: MEMORY.into(),
        value: Some(budget_of(&state.runtime_env().memory_pool).to_string()),
        description: "The host memory that running queries share. Past it, they spill to disk.",
    });
    entries.push(Entry {
        key: SCRATCH.into(),
        value: Some(scratch(state.config()).display().to_string()),
        description: "The folder in which queries spill.",
    });
    entries.sort_by(|a, b| a.key.cmp(&b.key));
    entries
}

/// The setting with this key, in any letter case.
pub(crate) fn find(state: &SessionState, key: &str) -> Result<Entry> {
    let key = match key.to_lowercase() {
        key if key == "timezone" || key == "time.zone" => "datafusion.execution.time_zone".into(),
        key if key == "dialect" => DIALECT.into(),
        key => key,
    };
    let mut entries = entries(state);
    if let Some(index) = entries.iter().position(|entry| entry.key == key) {
        return Ok(entries.swap_remove(index));
    }
    // People leave out the start of a key, so its end counts as well.
    let parts = key.split('.').count();
    let tail = |full: &str| full.rmatch_indices('.').nth(parts - 1).map_or(0, |(dot, _)| dot + 1);
    let keys = || entries.iter().map(|entry| entry.key.as_str());
    let closest = nearest(&key, keys().chain(keys().map(|full| &full[tail(full)..])));
    let full = keys().find(|full| closest == Some(full) || closest == Some(&full[tail(full)..]));
    Err(Error::setting(format!(
        "unknown setting '{key}'. The nearest is '{}'",
        full.unwrap_or(MEMORY)
    )))
}

/// The state with one setting changed.
pub(crate) fn set(state: SessionState, key: &str, value: &str) -> Result<SessionState> {
    let key = find(&state, key)?.key;
    let changed = check(&key, value).and_then(|()| match key.as_str() {
        MEMORY => set_memory(state, value),
        SCRATCH => set_scratch(state, value),
        _ => {
            let context = SessionContext::new_with_state(state);
            let set = SetVariable { variable: key.clone(), value: value.into() };
            let statement = LogicalPlan::Statement(Statement::SetVariable(set));
            context.execute_logical_plan(statement).wait().plain()?;
            match spark::default_zone(context.state().config_options()) {
                Some(zone) if key == DIALECT => self::set(context.state(), "timezone", &zone),
                _ => Ok(context.state()),
            }
        }
    });
    changed.map_err(|cause| {
        Error::setting(format!(
            "cannot set '{key}' to '{}': {cause}",
            pelton_base::secrets::redact(value)
        ))
    })
}

/// Refuses the values that DataFusion would accept, then ignore or fail on later.
fn check(key: &str, value: &str) -> Result<()> {
    let one_of = |choices: &[&str]| {
        (!choices.contains(&value)).then(|| format!("use one of {}", choices.join(", ")))
    };
    let at_most = |most: usize| {
        let valid = value.parse().is_ok_and(|number: usize| number <= most);
        (!valid).then(|| format!("use a whole number up to {most}"))
    };
    let fault = match key {
        "datafusion.execution.time_zone" => {
            value.parse::<Tz>().err().map(|_| "use a zone such as Europe/Oslo or +02:00".into())
        }
        "datafusion.sql_parser.default_null_ordering" => {
            one_of(&["nulls_max", "nulls_min", "nulls_first", "nulls_last"])
        }
        "catalog.uri" => {
            let mut settings = pelton_tables::catalog::CatalogSettings::default();
            settings.uri = value.into();
            settings.connect().err().map(|cause| cause.to_string())
        }
        DIALECT => one_of(&["pelton", "spark"]),
        "datafusion.execution.parquet.coerce_int96" => one_of(&["s", "ms", "us", "ns"]),
        "datafusion.execution.target_partitions" => at_most(MAX_THREADS),
        "datafusion.sql_parser.recursion_limit" => Some("the limit of nesting is fixed".into()),
        "datafusion.runtime.memory_limit" => Some(format!("use '{MEMORY}'")),
        "datafusion.runtime.temp_directory" => Some(format!("use '{SCRATCH}'")),
        "datafusion.runtime.max_temp_directory_size"
        | "datafusion.runtime.max_spill_merge_fan_in" => Some("Pelton does not use it".into()),
        // That rewrite drops the computed columns of subqueries.
        "datafusion.optimizer.enable_unions_to_filter" => one_of(&["false"]),
        "datafusion.execution.keep_partition_by_columns" => one_of(&["false"]),
        "gpu.inject_allocation_failures" | "gpu.inject_device_errors" => {
            let valid = value.parse().is_ok_and(|share: f64| (0.0..=1.0).contains(&share));
            (!valid).then(|| "use a number from 0 to 1".into())
        }
        "cluster.tasks" | "cluster.task_threads" if value.parse() == Ok(0_usize) => {
            Some("use at least 1".into())
        }
        "cluster.tasks" | "cluster.task_threads" => at_most(MAX_THREADS),
        "datafusion.execution.batch_size" => at_most(1 << 24),
        "datafusion.optimizer.max_passes" | "gpu.segment_rows" if value.parse() == Ok(0_usize) => {
            Some("use at least 1".into())
        }
        _ => None,
    };
    fault.map_or(Ok(()), |fault| Err(Error::setting(fault)))
}

fn set_memory(state: SessionState, value: &str) -> Result<SessionState> {
    let Bytes(bytes) = value.parse().map_err(Error::setting)?;
    let bytes = usize::try_from(bytes).unwrap_or(usize::MAX);
    let runtime = memory::with_budget(state.runtime_env(), bytes).plain()?;
    Ok(SessionStateBuilder::from(state).with_runtime_env(runtime).build())
}

fn set_scratch(mut state: SessionState, value: &str) -> Result<SessionState> {
    // Better to learn of a bad folder now than at the first spill.
    let usable = |folder: &PathBuf| tempfile::tempfile_in(folder).map(drop);
    let folder = Path::new(value).canonicalize().and_then(|path| usable(&path).map(|()| path));
    let folder = folder.map_err(|cause| {
        Error::setting(format!("use a folder in which files can be made: {}", cause.kind()))
    })?;
    let runtime = memory::with_scratch(state.runtime_env(), &folder).plain()?;
    state.config_mut().set_extension(Arc::new(Scratch(folder)));
    Ok(SessionStateBuilder::from(state).with_runtime_env(runtime).build())
}
