//! Typed collections that closures transform. Each method adds a step to a [`Flow`].

mod actions;
mod blocks;
mod frames;
mod items;
mod keyed;
mod line;
mod partitions;
mod shared;
mod sorting;
mod sources;
mod table;

use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;

use pelton_base::Result;

use crate::flow::{Flow, Read, Sameness, Wiring};
use crate::session::Session;
use crate::steps::{Block, Call, Data, Entry, Items, State};

pub use self::line::Line;
pub use self::shared::{Accumulator, Broadcast, Sum};

/// Past so many steps, a stage is ended, so that a long loop makes no deep task.
const MAX_STEPS: usize = 200;

/// What items can be grouped by.
pub trait Key: Data + Hash + Eq {}

impl<T: Data + Hash + Eq> Key for T {}

/// A lazy collection of items, in partitions that threads or workers process side by side.
///
/// ```
/// let session = pelton::init()?;
/// let shortest = 3;
/// let counts = session
///     .parallelize(["to be or not", "not to be"].map(String::from))
///     .flat_map(|line| line.split(' ').map(String::from).collect::<Vec<_>>())
///     .filter_with(shortest, |&shortest, word| word.len() >= shortest)
///     .map(|word| (word, 1_u64))
///     .reduce_by_key(|a, b| a + b);
/// assert_eq!(counts.collect()?, [("not".to_owned(), 2)]);
/// # Ok::<(), pelton::Error>(())
/// ```
///
/// A closure may run in another process, so it cannot capture anything. A step's `_with` form takes
/// a value that travels with it. Nothing runs until an action, such as [`collect`](Self::collect),
/// which blocks its thread, and which also gives any error of the steps before it.
///
/// ```compile_fail
/// let session = pelton::init()?;
/// let step = std::hint::black_box(2);
/// session.range(0..10).map(move |n| n * step).count()?;
/// # Ok::<(), pelton::Error>(())
/// ```
///
/// A value with no bytes can be captured, unless it must stay on its thread.
///
/// ```compile_fail,E0277
/// let session = pelton::init()?;
/// let token = std::marker::PhantomData::<*const ()>;
/// session.range(0..10).map(move |n| (n, token).0).count()?;
/// # Ok::<(), pelton::Error>(())
/// ```
#[must_use = "a dataset does nothing until an action runs it"]
pub struct Dataset<T> {
    session: Session,
    flow: Result<Flow>,
    /// Whether each key is in the partition that its hash says.
    is_hashed: bool,
    items: PhantomData<fn() -> T>,
}

impl<T> Clone for Dataset<T> {
    fn clone(&self) -> Self {
        Self { is_hashed: self.is_hashed, ..self.with(self.flow.clone()) }
    }
}

impl<T> fmt::Debug for Dataset<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let partitions = self.flow.as_ref().map(Flow::partitions);
        f.debug_struct("Dataset").field("partitions", &partitions).finish_non_exhaustive()
    }
}

/// Inside this module, `T` is whatever the flow's items are, such as `Bytes` or `Block`s.
impl<T> Dataset<T> {
    fn new(session: &Session, flow: Result<Flow>) -> Self {
        Self { session: session.clone(), flow, is_hashed: false, items: PhantomData }
    }

    fn with<U>(&self, flow: Result<Flow>) -> Dataset<U> {
        Dataset::new(&self.session, flow)
    }

    fn flow(&self) -> Result<&Flow> {
        self.flow.as_ref().map_err(Clone::clone)
    }

    /// One, if there is an error to come.
    fn width(&self) -> usize {
        self.flow.as_ref().map_or(1, Flow::partitions)
    }

    /// A step over this dataset and then `others`. An empty name is left out of listings.
    fn step<S: Data, U: 'static>(
        &self,
        (name, wiring): (&'static str, Wiring),
        others: &[Result<&Flow>],
        state: S,
        step: impl Fn(&mut Call, S) -> Items<U> + Copy + Send,
    ) -> Dataset<U> {
        let flow = || {
            let inputs =
                [&[self.flow()], others].concat().into_iter().collect::<Result<Vec<_>>>()?;
            Flow::step(name, (Entry::of(step), State::of(&state)?), &inputs, wiring)
        };
        self.with(flow())
    }

    fn hashed(self, is_hashed: bool) -> Self {
        Self { is_hashed, ..self }
    }

    /// Says that its partitions' order can differ when they are made again.
    fn unordered(mut self) -> Self {
        self.flow.iter_mut().for_each(|flow| flow.sameness = flow.sameness.min(Sameness::Items));
        self
    }

    /// Says that its items depend on the order of those that they are made from.
    fn order_dependent(mut self) -> Self {
        for flow in self.flow.iter_mut().filter(|flow| flow.sameness < Sameness::Order) {
            flow.sameness = Sameness::Nothing;
        }
        self
    }
}

impl<T: 'static> Dataset<T> {
    fn then<S: Data, U: 'static>(
        &self,
        name: &'static str,
        state: S,
        step: impl Fn(&Call, S, Items<T>) -> Items<U> + Copy + Send,
    ) -> Dataset<U> {
        self.step((name, Wiring::Same), &[], state, move |call, state| {
            let items = call.input();
            step(call, state, items)
        })
    }
}

impl<T: Data> Dataset<T> {
    /// The same items, at the start of a new stage if this one has grown long.
    fn bounded(self) -> Self {
        if self.flow.as_ref().is_ok_and(|flow| flow.steps > MAX_STEPS) {
            self.cache()
        } else {
            self
        }
    }

    fn blocks(&self) -> Dataset<Block> {
        self.then("", (), |_, (), items| blocks::scatter(items, 1, |_| 0))
    }
}

impl Dataset<Block> {
    /// Ends the stage. The next one has the items that the blocks hold.
    fn items<T: Data>(&self, read: Read) -> Dataset<T> {
        let kept = self.with(self.flow().map(|flow| flow.keep(read)));
        kept.then("", (), |_, (), blocks| blocks::decode_all(blocks))
    }
}
