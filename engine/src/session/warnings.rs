//! What a statement has to tell whoever ran it, apart from its rows.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use parking_lot::Mutex;
use pelton_base::Result;
use pelton_io::warnings_of;

/// Clones share their list.
#[derive(Clone, Default)]
pub(crate) struct Warnings(Arc<Mutex<Vec<String>>>);

impl Warnings {
    /// Takes those of the files that a plan reads, in place of older ones. A plan that reads no
    /// files, such as the count that a `COPY` gives, leaves those of its statement.
    pub(super) fn note(&self, plan: &LogicalPlan) -> Result<()> {
        if let Some(warnings) = warnings_of(plan)? {
            *self.0.lock() = warnings;
        }
        Ok(())
    }

    /// Adds those of text that was surveyed only once the plan had been optimized.
    pub(super) fn add(&self, plan: &LogicalPlan) -> Result<()> {
        let mut known = self.0.lock();
        for warning in warnings_of(plan)?.into_iter().flatten() {
            if !known.contains(&warning) {
                known.push(warning);
            }
        }
        Ok(())
    }

    pub fn list(&self) -> Vec<String> {
        self.0.lock().clone()
    }
}
