//! The graph of steps, which says how any partition is made, and who keeps which rows alive.
//!
//! The graph lasts as long as anything that was derived from it, but rows last only as long as they
//! are claimed. A flow claims its nearest boundaries, and a boundary claims those before it until it
//! has all its own rows. So a loop holds the rows of its latest round, and no more.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use pelton_base::Result;
use pelton_base::retry::TASK_ATTEMPTS;

use super::driver::Stored;
use crate::session::Plans;
use crate::steps::{Entry, State, check_partitions};
use crate::task::Output;
use crate::task::Part;

/// What stays the same when a partition is made again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sameness {
    Nothing,
    Items,
    Order,
}

/// Which partitions of its inputs a step's partition reads.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Wiring {
    /// The same of each, or the only one.
    Same,
    /// Those of each input follow those of the one before.
    Union,
    /// Neighbours are joined, into so many.
    Coalesce(usize),
}

/// Which of a boundary's rows a partition reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Read {
    /// Those that the same partition gave.
    Own,
    /// One of so many buckets, from all tasks.
    Bucket(usize),
    /// The same, as one input for each task.
    Runs(usize),
}

pub(super) struct Node {
    pub partitions: usize,
    pub kind: Kind,
}

pub(super) enum Kind {
    /// By partition.
    Source(Vec<Vec<Part>>),
    Step(Step),
    Read(Arc<Boundary>, Read),
}

pub(super) struct Step {
    pub id: u64,
    pub name: &'static str,
    pub entry: Entry,
    pub state: State,
    pub inputs: Vec<Arc<Node>>,
    pub wiring: Wiring,
}

/// A long lineage is taken apart in a loop, since recursion would overflow the stack.
impl Drop for Node {
    fn drop(&mut self) {
        thread_local!(static PENDING: RefCell<Option<Vec<Kind>>> = const { RefCell::new(None) });
        let own = std::mem::replace(&mut self.kind, Kind::Source(Vec::new()));
        let _ = PENDING.try_with(|pending| {
            let is_first = pending.borrow().is_none();
            pending.borrow_mut().get_or_insert_default().push(own);
            if is_first {
                std::iter::from_fn(|| pending.borrow_mut().as_mut()?.pop()).for_each(drop);
                pending.take();
            }
        });
    }
}

pub(super) struct Boundary {
    pub making: Making,
    pub tasks: usize,
    pub is_repeatable: bool,
    claim: Mutex<Weak<Claim>>,
}

pub(super) enum Making {
    Tasks {
        last: Arc<Node>,
        output: Output,
        attempts: usize,
    },
    /// Its rows are dealt out to the tasks' places, as Arrow batches.
    Query(Arc<Plans>),
}

/// A boundary's rows.
pub(super) struct Claim {
    pub boundary: Arc<Boundary>,
    /// By task.
    pub stored: Mutex<Vec<Option<Stored>>>,
    pub inputs: Mutex<Vec<Arc<Claim>>>,
    /// Held while its tasks run.
    pub turn: Arc<tokio::sync::Mutex<()>>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut pending = std::mem::take(self.inputs.get_mut());
        while let Some(input) = pending.pop() {
            if let Some(mut last) = Arc::into_inner(input) {
                pending.append(last.inputs.get_mut());
            }
        }
    }
}

impl Boundary {
    pub fn claimed(&self) -> Option<Arc<Claim>> {
        self.claim.lock().upgrade()
    }

    pub fn claim(self: &Arc<Self>) -> Arc<Claim> {
        let mut current = self.claim.lock();
        current.upgrade().unwrap_or_else(|| {
            let (stored, (inputs, turn)) = (Mutex::new(vec![None; self.tasks]), Default::default());
            let claim = Arc::new(Claim { boundary: Arc::clone(self), stored, inputs, turn });
            *current = Arc::downgrade(&claim);
            claim
        })
    }
}

#[derive(Clone)]
pub(crate) struct Flow {
    pub(super) node: Arc<Node>,
    pub(super) claims: Vec<Arc<Claim>>,
    pub sameness: Sameness,
    /// How many steps a partition passes through in its task, one after the other or side by side.
    pub steps: usize,
    /// How often the task that it is a part of is tried.
    pub attempts: usize,
}

impl Flow {
    fn new(partitions: usize, kind: Kind, sameness: Sameness) -> Self {
        let node = Arc::new(Node { partitions, kind });
        Self { node, claims: Vec::new(), sameness, steps: 0, attempts: TASK_ATTEMPTS }
    }

    /// Its items are the parts' blocks.
    pub fn source(mut partitions: Vec<Vec<Part>>) -> Self {
        partitions.resize(partitions.len().max(1), Vec::new());
        Self::new(partitions.len(), Kind::Source(partitions), Sameness::Order)
    }

    /// Its items are the query's batches, as IPC streams.
    pub fn query(plans: Arc<Plans>, partitions: usize) -> Self {
        Self::boundary(Making::Query(plans), partitions, Sameness::Nothing, Read::Own)
    }

    pub fn step(
        name: &'static str,
        (entry, state): (Entry, State),
        inputs: &[&Self],
        wiring: Wiring,
    ) -> Result<Self> {
        let counts = inputs.iter().map(|input| input.partitions());
        let steps = inputs.iter().map(|input| input.steps);
        let (partitions, steps) = match wiring {
            Wiring::Same => (counts.max().unwrap_or(1), steps.sum()),
            Wiring::Union => (check_partitions(counts.sum())?, steps.max().unwrap_or(0)),
            Wiring::Coalesce(count) => (count, steps.sum()),
        };
        let nodes = inputs.iter().map(|input| Arc::clone(&input.node)).collect();
        let step = Step { id: rand::random(), name, entry, state, inputs: nodes, wiring };
        let sameness = inputs.iter().map(|input| input.sameness).fold(Sameness::Order, Ord::min);
        let mut claims: Vec<_> = inputs.iter().flat_map(|input| input.claims.clone()).collect();
        claims.sort_by_key(Arc::as_ptr);
        claims.dedup_by_key(|claim| Arc::as_ptr(claim));
        Ok(Self { claims, steps: steps + 1, ..Self::new(partitions, Kind::Step(step), sameness) })
    }

    /// Ends the stage, whose items must be [`Block`](crate::steps::Block)s. The new items are their bytes.
    pub fn keep(&self, read: Read) -> Self {
        let buckets = if let Read::Bucket(count) | Read::Runs(count) = read { count } else { 1 };
        self.end(Output::Buckets(buckets), read)
    }

    pub(super) fn end(&self, output: Output, read: Read) -> Self {
        let making =
            Making::Tasks { last: Arc::clone(&self.node), output, attempts: self.attempts };
        let kept = Self::boundary(making, self.partitions(), self.sameness, read);
        kept.claims[0].inputs.lock().clone_from(&self.claims);
        kept
    }

    fn boundary(making: Making, tasks: usize, sameness: Sameness, read: Read) -> Self {
        let is_repeatable = sameness > Sameness::Nothing;
        let boundary = Arc::new(Boundary { making, tasks, is_repeatable, claim: Mutex::default() });
        let partitions =
            if let Read::Bucket(count) | Read::Runs(count) = read { count } else { tasks };
        let claims = vec![boundary.claim()];
        Self { claims, ..Self::new(partitions, Kind::Read(boundary, read), sameness) }
    }

    pub fn partitions(&self) -> usize {
        self.node.partitions
    }
}

impl Step {
    /// The inputs of one of the step's partitions, each with a partition of its own.
    pub fn sources(&self, mut partition: usize) -> Vec<(&Arc<Node>, usize)> {
        match self.wiring {
            Wiring::Same => {
                self.inputs.iter().map(|node| (node, partition.min(node.partitions - 1))).collect()
            }
            Wiring::Union => {
                let has_it = |node: &&Arc<Node>| {
                    partition.checked_sub(node.partitions).map(|rest| partition = rest).is_none()
                };
                self.inputs.iter().find(has_it).map(|node| (node, partition)).into_iter().collect()
            }
            Wiring::Coalesce(count) => {
                let (node, all) = (&self.inputs[0], self.inputs[0].partitions);
                let own = partition * all / count..(partition + 1) * all / count;
                own.map(|partition| (node, partition)).collect()
            }
        }
    }
}
