//! The functions, rules and settings that every session starts with.

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};
use pelton_base::Result;
use pelton_plan::optimizer;
use pelton_sql::large_values::limit_result;
use pelton_sql::{spark, time};

use crate::config;
use crate::extend::add_gpu;

pub(crate) fn initial_state(threads: usize) -> Result<SessionState> {
    let mut builder = SessionStateBuilder::new_with_default_features()
        .with_config(config::default_config(threads))
        .with_runtime_env(config::default_runtime()?);
    for function in builder.scalar_functions().iter_mut().flatten() {
        *function = limit_result(Arc::clone(function));
    }
    let mut state = time::install(add_gpu(optimizer::install(builder))).build();
    spark::register_functions(&mut state).map(|()| state)
}
