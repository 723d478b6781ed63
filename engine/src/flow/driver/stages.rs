//! Finds the stages of one job.
//!
//! They form a tree, as those of a query do. So a boundary that two of them read is made by an
//! earlier job, and so is the result of a query.

use std::collections::HashSet;
use std::sync::Arc;

use super::bind::{Binder, Need, Planned};
use crate::flow::lineage::{Boundary, Making};
use crate::task::Task;

/// A cluster keeps the rows of all stages until their job ends, so a long loop takes several jobs.
const MAX_STAGES: usize = 16;

pub(super) struct Stage {
    pub name: String,
    pub tasks: Vec<Task>,
    pub inputs: Vec<usize>,
    /// Where its rows belong.
    pub need: Need,
}

/// The stages that make these rows, each after its inputs, or else what earlier jobs must make.
pub(super) fn plan(need: Need) -> Result<Vec<Stage>, Vec<Need>> {
    let mut planner = Planner::default();
    match planner.add(need) {
        Some(_) => Ok(planner.stages),
        None => Err(planner.earlier),
    }
}

#[derive(Default)]
struct Planner {
    stages: Vec<Stage>,
    seen: HashSet<*const Boundary>,
    earlier: Vec<Need>,
}

impl Planner {
    /// Gives the number of the new stage, unless it must wait for an earlier job.
    fn add(&mut self, need: Need) -> Option<usize> {
        let boundary = Arc::clone(&need.claim.boundary);
        let fits = self.seen.len() < MAX_STAGES && self.seen.insert(Arc::as_ptr(&boundary));
        let (Making::Tasks { last, output, attempts }, true) = (&boundary.making, fits) else {
            self.earlier.push(need);
            return None;
        };
        let bind = |planned| {
            Binder::new(output.clone(), *attempts, planned).bind(last, need.tasks.iter().copied())
        };
        let mut inputs = Vec::new();
        let tasks = bind(Planned::new()).or_else(|missing| {
            need.claim.inputs.lock().extend(missing.iter().map(|input| Arc::clone(&input.claim)));
            let mut planned = Planned::new();
            for input in missing {
                let (key, tasks) = (Arc::as_ptr(&input.claim.boundary), input.tasks.clone());
                planned.extend(self.add(input).map(|stage| (key, (stage, tasks))));
            }
            inputs.extend(planned.values().map(|(stage, _)| *stage));
            if self.earlier.is_empty() { bind(planned) } else { Err(Vec::new()) }
        });
        let tasks = tasks.map_err(|lost_meanwhile| self.earlier.extend(lost_meanwhile)).ok()?;
        inputs.sort_unstable();
        self.stages.push(Stage { name: last.describe(), tasks, inputs, need });
        Some(self.stages.len() - 1)
    }
}
