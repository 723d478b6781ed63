//! Turns partitions of a node into tasks, or finds the rows that must be made first.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::flow::Read;
use crate::flow::lineage::{Boundary, Claim, Kind, Node};
use crate::steps::Artifact;
use crate::steps::Recipe;
use crate::task::Part;
use crate::task::{Output, Task};

/// Tasks of a boundary whose rows are wanted, in order.
#[derive(Clone)]
pub(super) struct Need {
    pub claim: Arc<Claim>,
    pub tasks: Vec<usize>,
}

/// For each boundary that is a stage of the job: the number of that, and its tasks in order.
pub(super) type Planned = HashMap<*const Boundary, (usize, Vec<usize>)>;

pub(super) struct Binder {
    output: Output,
    attempts: usize,
    planned: Planned,
    missing: HashMap<*const Boundary, (Arc<Claim>, BTreeSet<usize>)>,
    /// These are of the task at hand.
    inputs: Vec<Vec<Part>>,
    artifacts: Vec<Arc<Artifact>>,
}

impl Binder {
    pub fn new(output: Output, attempts: usize, planned: Planned) -> Self {
        let (missing, inputs, artifacts) = Default::default();
        Self { output, attempts, planned, missing, inputs, artifacts }
    }

    pub fn bind(
        mut self,
        last: &Node,
        partitions: impl IntoIterator<Item = usize>,
    ) -> Result<Vec<Task>, Vec<Need>> {
        let task = |partition| Task {
            recipe: self.recipes(last, partition).swap_remove(0),
            inputs: std::mem::take(&mut self.inputs).into(),
            artifacts: std::mem::take(&mut self.artifacts),
            output: self.output.clone(),
            attempts: self.attempts,
            program: None,
        };
        let tasks = partitions.into_iter().map(task).collect();
        if self.missing.is_empty() {
            return Ok(tasks);
        }
        let need = |(claim, tasks)| Need { claim, tasks: Vec::from_iter(tasks) };
        Err(self.missing.into_values().map(need).collect())
    }

    fn recipes(&mut self, node: &Node, partition: usize) -> Vec<Recipe> {
        let inputs = match &node.kind {
            Kind::Step(step) => {
                self.artifacts.extend(step.state.artifacts.iter().cloned());
                let sources = step.sources(partition).into_iter();
                let inputs = sources.flat_map(|(node, at)| self.recipes(node, at)).collect();
                let (id, entry, state) = (step.id, step.entry, step.state.bytes.clone());
                return vec![Recipe::Step { id, entry, state, partition, inputs }];
            }
            Kind::Source(partitions) => vec![partitions[partition].clone()],
            Kind::Read(boundary, Read::Own) => self.parts(boundary, partition..partition + 1, 0),
            Kind::Read(boundary, Read::Runs(_)) => {
                self.parts(boundary, 0..boundary.tasks, partition)
            }
            Kind::Read(boundary, Read::Bucket(_)) => {
                vec![self.parts(boundary, 0..boundary.tasks, partition).concat()]
            }
        };
        let first = self.inputs.len();
        self.inputs.extend(inputs);
        (first..self.inputs.len()).map(Recipe::Input).collect()
    }

    /// One bucket of each of these tasks.
    fn parts(
        &mut self,
        boundary: &Arc<Boundary>,
        tasks: impl Iterator<Item = usize>,
        bucket: usize,
    ) -> Vec<Vec<Part>> {
        let claim = boundary.claim();
        let stored = claim.stored.lock();
        let parts = |task: usize| {
            if let Some((stage, tasks)) = self.planned.get(&Arc::as_ptr(boundary))
                && let Ok(task) = tasks.binary_search(&task)
            {
                return vec![Part::Pending { stage: *stage, task, bucket }];
            } else if stored[task].is_none() {
                let entry = self.missing.entry(Arc::as_ptr(boundary));
                entry.or_insert_with(|| (Arc::clone(&claim), BTreeSet::new())).1.insert(task);
            }
            let pieces = stored[task].iter().flatten();
            pieces.map(|(held, chunks)| held.part(bucket, chunks.clone())).collect()
        };
        tasks.map(parts).collect()
    }
}

impl Node {
    /// The last few steps of its stage.
    pub(in crate::flow) fn describe(&self) -> String {
        const SHOWN: usize = 12;
        let (mut names, mut node) = (Vec::new(), Some(self));
        while let Some(Self { kind: Kind::Step(step), .. }) = node.filter(|_| names.len() < SHOWN) {
            names.extend(Some(step.name).filter(|name| !name.is_empty()));
            node = step.inputs.first().map(Arc::as_ref);
        }
        names.reverse();
        names.join(", ")
    }
}
