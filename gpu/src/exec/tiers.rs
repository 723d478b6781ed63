//! Chooses between waiting for a kernel's compiler and interpreting the kernel.
//!
//! A compiler takes a tenth of a second, in which a GPU interprets most kernels many times over. So a
//! kernel is interpreted until that has cost about as much, or until it has been compiled meanwhile.

use super::target::{Compiled, Profile};
use super::{Pipeline, Runner};
use crate::codegen::Kernel;
use crate::error::Result;

/// The instructions that stand for one step along a chain.
const INSTRUCTIONS_PER_STEP: u64 = 8;
/// A kernel that is cheap to interpret is still compiled once it has been used so often.
const MOST_USES: u64 = 32;

/// When kernels are interpreted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpret {
    /// Each waits for its compiler.
    Never,
    /// While that is quicker than compiling.
    UntilCompiled,
    /// Whenever that can be done.
    Always,
}

impl Interpret {
    /// The instructions that may be spent on one kernel.
    pub(super) fn allowance(self, profile: &Profile) -> u64 {
        match self {
            Self::Never => 0,
            Self::UntilCompiled => 4 * profile.steps_per_launch,
            Self::Always => u64::MAX,
        }
    }
}

impl Runner<'_> {
    /// The program for some kernels that take a pipeline's rows. If that is the interpreter, they are
    /// replaced by its own.
    pub fn prepare(&self, kernels: &mut [Kernel], pipeline: &Pipeline) -> Result<Compiled> {
        let text = Vec::from_iter(kernels.iter().map(|kernel| &*kernel.text)).join("\n");
        if let Some(interpreter) = self.target.interpreter_for(&text)?
            && let Some((others, costs)) =
                kernels.iter().map(Kernel::interpreted).collect::<Option<(Vec<_>, Vec<_>)>>()
        {
            let chains = (pipeline.work.steps - 1).saturating_mul(INSTRUCTIONS_PER_STEP);
            let per_row = chains.saturating_add(costs.iter().sum());
            let least = Interpret::UntilCompiled.allowance(self.profile()) / MOST_USES;
            let cost = per_row.saturating_mul(pipeline.rows.len() as u64).max(least);
            if self.target.spend_on_interpreting(&text, cost) {
                kernels.clone_from_slice(&others);
                return Ok(interpreter);
            }
        }
        self.target.compile(&text)
    }
}
