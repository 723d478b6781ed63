//! The steps of one task, joined as iterators.
//!
//! Items carry no errors. A step that fails unwinds with [`stop`], so none after it ever mistakes a
//! part of its input for the whole.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use pelton_base::{Error, Result};
use pelton_cluster::protocol::{Amount, Failure, Origin, Tally};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Artifact, Offset, Port, Raw, conjure};

pub(crate) type Items<T> = Box<dyn Iterator<Item = T>>;

/// Some `Items`.
type Erased = Box<dyn Any>;

/// What a task's last step gives: bytes, and the partition that they are for.
pub(crate) type Block = (usize, Bytes);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Recipe {
    /// The blocks of one of the task's inputs.
    Input(usize),
    Step {
        id: u64,
        entry: Entry,
        state: Raw,
        partition: usize,
        inputs: Vec<Recipe>,
    },
}

/// The code of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Entry {
    /// In the job's own executable.
    Closure(Offset),
    /// In every executable. It must be [bound](Recipe::bound) before it runs.
    BuiltIn(BuiltIn),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum BuiltIn {
    Mapper,
    Reducer,
}

type Build = fn(&mut Call, &[u8]) -> Erased;

impl Entry {
    pub fn of<S, U, F>(step: F) -> Self
    where
        S: DeserializeOwned,
        U: 'static,
        F: Fn(&mut Call, S) -> Items<U> + Copy + Send,
    {
        fn build<S: DeserializeOwned, U: 'static, F: Fn(&mut Call, S) -> Items<U> + Copy + Send>(
            call: &mut Call,
            state: &[u8],
        ) -> Erased {
            // SAFETY: `Entry::of` was given an `F`.
            call.start(state, unsafe { conjure::<F>() })
        }
        let _ = step;
        Self::Closure(Offset::of(build::<S, U, F> as Build as usize))
    }

    fn build(self, call: &mut Call, state: &[u8]) -> Erased {
        match self {
            Self::Closure(offset) => {
                // SAFETY: `Entry::of` made it, and such a task runs only in the same executable.
                let build = unsafe { std::mem::transmute::<usize, Build>(offset.address()) };
                build(call, state)
            }
            Self::BuiltIn(_) => stop(Error::failed("a built-in step was not bound")),
        }
    }
}

/// The value that travels with a step, and the artifacts that it names.
#[derive(Clone, Debug, Default)]
pub(crate) struct State {
    pub bytes: Raw,
    pub artifacts: Vec<Arc<Artifact>>,
}

thread_local! {
    static NAMED: RefCell<Option<Vec<Arc<Artifact>>>> = const { RefCell::new(None) };
    static STARTING: RefCell<Option<(Rc<Scope>, Origin)>> = const { RefCell::new(None) };
}

impl State {
    pub fn of(value: &impl Serialize) -> Result<Self> {
        NAMED.set(Some(Vec::new()));
        let (bytes, artifacts) = (postcard::to_stdvec(value), NAMED.take().unwrap_or_default());
        let bytes = bytes.map_err(|cause| Error::unsendable("a step's value", cause))?;
        Ok(Self { bytes: Raw(bytes.into()), artifacts })
    }

    /// For a value's `Serialize`. False if the value is no part of a step's.
    pub fn name(artifact: &Arc<Artifact>) -> bool {
        NAMED
            .with_borrow_mut(|named| named.as_mut().map(|all| all.push(Arc::clone(artifact))))
            .is_some()
    }
}

/// For a value's `Deserialize`: the step that it is for.
pub(crate) fn current_step() -> Option<(Rc<Scope>, Origin)> {
    STARTING.with_borrow(Clone::clone)
}

/// What a step starts from.
pub(crate) struct Call {
    pub scope: Rc<Scope>,
    pub partition: usize,
    id: u64,
    inputs: std::vec::IntoIter<Erased>,
}

impl Call {
    pub fn origin(&self) -> Origin {
        (self.id, self.partition)
    }

    /// The next of its inputs.
    pub fn input<T: 'static>(&mut self) -> Items<T> {
        self.inputs().next().expect("a step takes the inputs that it was given")
    }

    pub fn inputs<T: 'static>(&mut self) -> impl Iterator<Item = Items<T>> {
        self.inputs.by_ref().map(|input| *input.downcast().expect("steps are joined by type"))
    }

    fn start<S: DeserializeOwned, U: 'static>(
        &mut self,
        state: &[u8],
        step: impl Fn(&mut Self, S) -> Items<U>,
    ) -> Erased {
        STARTING.set(Some((Rc::clone(&self.scope), self.origin())));
        let state = postcard::from_bytes(state);
        STARTING.take();
        let state = state.map_err(|cause| Error::unsendable("a step's value", cause)).or_stop();
        Box::new(step(self, state))
    }
}

/// What the machine gives an attempt at a task.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// The bytes that one step may hold.
    pub allowance: usize,
    pub scratch: PathBuf,
    /// From zero.
    pub attempt: usize,
}

type Reading = Box<dyn FnOnce() -> Amount>;

/// What the steps of a task share.
pub(crate) struct Scope {
    pub setup: Setup,
    port: Rc<RefCell<dyn Port>>,
    tallies: RefCell<Vec<(u64, String, Origin, Reading)>>,
    /// Whether it leaves some of its input unread on purpose.
    pub is_partial: Cell<bool>,
}

impl Scope {
    /// Stops the task if it has been cancelled.
    pub fn check(&self) {
        self.port.borrow().check().or_stop();
    }

    pub fn artifact(&self, hash: &str) -> Arc<Artifact> {
        self.port.borrow_mut().artifact(hash).or_stop()
    }

    /// `amount` is read when the task has succeeded.
    pub fn tally(
        &self,
        ledger: u64,
        name: String,
        origin: Origin,
        amount: impl FnOnce() -> Amount + 'static,
    ) {
        self.tallies.borrow_mut().push((ledger, name, origin, Box::new(amount)));
    }
}

/// Why a task ended early.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Stop {
    pub failure: Failure,
    /// Whether another attempt is worth making.
    pub may_pass: bool,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self { failure: error.into(), may_pass: false }
    }
}

/// Fails the job. The panic hook does not see it.
pub(crate) fn stop(error: Error) -> ! {
    resume_unwind(Box::new(Stop::from(error)))
}

/// Fails this attempt.
pub(crate) fn stop_for_now(error: Error) -> ! {
    resume_unwind(Box::new(Stop { failure: error.into(), may_pass: true }))
}

pub(crate) trait OrStop<T> {
    fn or_stop(self) -> T;
}

impl<T> OrStop<T> for Result<T> {
    #[inline]
    fn or_stop(self) -> T {
        self.unwrap_or_else(|error| stop(error))
    }
}

/// Items whose work starts when the first is asked for.
pub(crate) fn later<I>(start: impl FnOnce() -> I + 'static) -> Items<I::Item>
where
    I: IntoIterator + 'static,
{
    Box::new(std::iter::once_with(start).flatten())
}

impl Recipe {
    /// The same, with the code that this executable has for the built-in steps.
    pub fn bound(mut self, code: fn(BuiltIn) -> Entry) -> Self {
        if let Self::Step { entry, inputs, .. } = &mut self {
            if let Entry::BuiltIn(step) = *entry {
                *entry = code(step);
            }
            *inputs = inputs.drain(..).map(|input| input.bound(code)).collect();
        }
        self
    }

    pub fn has_closure(&self) -> bool {
        matches!(self, Self::Step { entry, inputs, .. }
            if matches!(entry, Entry::Closure(_)) || inputs.iter().any(Self::has_closure))
    }

    pub fn run(&self, port: Rc<RefCell<dyn Port>>, setup: Setup) -> Result<Vec<Tally>, Stop> {
        let (tallies, is_partial) = Default::default();
        let scope = Rc::new(Scope { setup, port, tallies, is_partial });
        let work = || {
            let blocks = self.build(&scope).downcast::<Items<Block>>();
            for (bucket, block) in *blocks.expect("a task ends in blocks") {
                scope.port.borrow_mut().emit(bucket, block).or_stop();
            }
        };
        let outcome = catch_unwind(AssertUnwindSafe(work));
        STARTING.take();
        outcome.map_err(|payload| match payload.downcast::<Stop>() {
            Ok(stop) => *stop,
            Err(panic) => Error::of_closure(panic.as_ref()).into(),
        })?;
        let is_whole = !scope.is_partial.get();
        let tally = |(ledger, name, origin, amount): (_, _, _, Reading)| Tally {
            ledger,
            name,
            origin,
            amount: amount(),
            is_whole,
        };
        Ok(scope.tallies.take().into_iter().map(tally).collect())
    }

    fn build(&self, scope: &Rc<Scope>) -> Erased {
        match self {
            &Self::Input(input) => {
                let port = Rc::clone(&scope.port);
                let next = move || port.borrow_mut().next(input).or_stop();
                Box::new(Box::new(std::iter::from_fn(next).fuse()) as Items<Bytes>)
            }
            Self::Step { id, entry, state, partition, inputs } => {
                let inputs = Vec::from_iter(inputs.iter().map(|input| input.build(scope)));
                let (scope, inputs) = (Rc::clone(scope), inputs.into_iter());
                entry.build(&mut Call { scope, partition: *partition, id: *id, inputs }, &state.0)
            }
        }
    }
}
