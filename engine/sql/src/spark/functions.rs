//! `datafusion-spark`'s functions, and some that it lacks. One whose name DataFusion uses too is
//! known as `spark_NAME`.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use datafusion::execution::{FunctionRegistry, SessionState, SessionStateDefaults};
use datafusion::logical_expr::ScalarUDF;
use pelton_base::error::Plain;
use pelton_base::{Result, java_regex};

use super::json_path;

/// Stands for a prefixed function in a plan. By its name alone, a worker would find DataFusion's.
const MARK: [u8; 1] = [u8::MAX - 1];

fn names(function: &ScalarUDF) -> impl Iterator<Item = &str> {
    std::iter::once(function.name()).chain(function.aliases().iter().map(String::as_str))
}

/// The names of DataFusion's functions.
static TAKEN: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let mut taken = HashSet::new();
    for function in SessionStateDefaults::default_scalar_functions() {
        taken.extend(names(&function).map(String::from));
    }
    let aggregates = SessionStateDefaults::default_aggregate_functions();
    let windows = SessionStateDefaults::default_window_functions();
    taken.extend(aggregates.iter().map(|function| function.name().to_owned()));
    taken.extend(windows.iter().map(|function| function.name().to_owned()));
    taken
});

static SPARKS: LazyLock<HashMap<String, Arc<ScalarUDF>>> = LazyLock::new(|| {
    let all = datafusion_spark::all_default_scalar_functions().into_iter();
    let all = all.chain(java_regex::FUNCTIONS.clone()).chain([json_path::function()]);
    // In Spark it gives several columns, and here it would give one.
    let all = all.filter(|function| function.name() != "json_tuple");
    all.map(|function| (function.name().into(), crate::large_values::limit_result(function)))
        .collect()
});

pub(super) fn is_taken(name: &str) -> bool {
    TAKEN.contains(name)
}

pub(super) fn is_built_in(name: &str) -> bool {
    is_taken(name)
        || SPARKS.values().any(|function| names(function).any(|own| own == name))
        || datafusion_spark::all_default_aggregate_functions().iter().any(|own| own.name() == name)
}

pub fn register_functions(state: &mut SessionState) -> Result<()> {
    // Only `datafusion-spark` reads it. Without it, `pmod` by zero and the like give null.
    state.config_mut().options_mut().execution.enable_ansi_mode = true;
    for function in SPARKS.values().filter(|function| !names(function).any(is_taken)) {
        state.register_udf(Arc::clone(function)).plain()?;
    }
    let aggregates = datafusion_spark::all_default_aggregate_functions().into_iter();
    for function in aggregates.filter(|function| !is_taken(function.name())) {
        state.register_udaf(function).plain()?;
    }
    Ok(())
}

pub fn prefixed(name: &str) -> Option<Arc<ScalarUDF>> {
    SPARKS.get(name.strip_prefix("spark_")?).cloned()
}

pub fn encode_function(function: &ScalarUDF) -> Option<Vec<u8>> {
    SPARKS.get(function.name()).filter(|own| ***own == *function).map(|_| MARK.into())
}

pub fn decode_function(name: &str, bytes: &[u8]) -> Option<Arc<ScalarUDF>> {
    SPARKS.get(name).filter(|_| bytes == MARK).cloned()
}
