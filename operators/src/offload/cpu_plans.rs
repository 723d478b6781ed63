//! Rewrites the parts of a [`GpuExec`] that may run on the CPU, without undoing its translation.

use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err};
use pelton_base::plans::PhysicalPlan;

use super::{GpuExec, Recording, Smaller};
use crate::lower::Input;

impl GpuExec {
    /// Applies `rewrite` to the plans that this one falls back on, and so to its inputs from the
    /// CPU. It must keep every `GpuInput`, and the rows of each.
    pub fn map_cpu_plans(
        &self,
        rewrite: impl Fn(PhysicalPlan) -> Result<PhysicalPlan> + Send + Sync + 'static,
    ) -> Result<Self> {
        let replaced = rewrite(Arc::clone(&self.replaced))?;
        let (before, after) = (recordings(&self.replaced), recordings(&replaced));
        let mut translation = self.translation.as_ref().clone();
        for input in &mut translation.inputs {
            if let Input::Cpu(node) = input {
                let at = before.iter().position(|old| Arc::ptr_eq(old, node));
                let new = at.and_then(|at| after.get(at)).copied().cloned();
                *node = new.ok_or_else(|| internal_datafusion_err!("a rewrite lost a GpuInput"))?;
            }
        }
        let smaller = self.smaller.clone();
        let smaller = smaller.map(|smaller| Smaller(Arc::new(move || rewrite(smaller.0()?))));
        Ok(Self { translation: Arc::new(translation), replaced, smaller, ..self.clone() })
    }
}

fn recordings(plan: &PhysicalPlan) -> Vec<&PhysicalPlan> {
    if plan.is::<Recording>() {
        return vec![plan];
    }
    plan.children().into_iter().flat_map(recordings).collect()
}
