//! Adds Pelton's GPU path to a DataFusion session, be it Pelton's own or the caller's.

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use pelton_base::Result;
use pelton_base::plans::physical_rule;
use pelton_operators::{GpuMode, GpuOptions, Placement};
use pelton_sql::corrections::distrust_float_statistics;
use pelton_sql::{corrections, numbers};

/// Lets an existing DataFusion session use the GPU.
///
/// The session gains the `gpu.*` settings, and Pelton's rules for the values of numbers, times and casts,
/// so that an answer does not depend on where it was computed. Its tables, functions, rules and
/// other settings stay. A second call only changes the mode.
///
/// Call it after adding physical optimizer rules of your own, since the GPU's must be the last, and
/// before any `PREPARE`, since DataFusion drops prepared statements when a session's rules change.
pub fn enable_gpu(context: &SessionContext, mode: GpuMode) -> Result<()> {
    let shared = context.state_ref();
    let mut state = shared.write();
    let extensions = &mut state.config_mut().options_mut().extensions;
    let mut options = extensions.get::<GpuOptions>().cloned().unwrap_or_default();
    options.mode = mode;
    extensions.insert(options);

    let marker = "distrust_float_statistics";
    if state.physical_optimizers().iter().all(|rule| rule.name() != marker) {
        let mut rules = state.physical_optimizers().to_vec();
        rules.insert(0, physical_rule(marker, distrust_float_statistics));
        let builder = SessionStateBuilder::new_from_existing(state.clone())
            .with_session_id(state.session_id().to_owned())
            .with_physical_optimizer_rules(rules);
        *state = add_gpu(builder).build();
    }
    Ok(())
}

/// Adds the GPU's rule, with the corrections that it relies on. No physical rule may follow.
pub(crate) fn add_gpu(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let placement = Arc::new(Placement::default());
    builder.config().get_or_insert_default().set_extension(Arc::clone(&placement));
    let builder = numbers::install(corrections::install(builder, pelton_io::is_undeclared));
    builder.with_physical_optimizer_rule(placement)
}
