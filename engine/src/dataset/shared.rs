//! Values that a program shares with its tasks.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use pelton_base::{Error, Result};
use pelton_cluster::protocol::Amount;
use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::session::Session;
use crate::steps::{Artifact, Data, Ledger, OrStop, State, current_step};

const ONLY_FOR_STEPS: &str = "it can only be part of the value of a `_with` step";

/// A large value that each worker gets once, however many tasks use it. Pass a clone to a step's
/// `_with` form.
pub struct Broadcast<T> {
    artifact: Arc<Artifact>,
    value: Arc<T>,
}

impl Session {
    /// Makes a value ready to be sent to the workers.
    pub fn broadcast<T: Data + Send + Sync>(&self, value: T) -> Result<Broadcast<T>> {
        let bytes = postcard::to_stdvec(&value).map_err(unsendable)?;
        let artifact = Artifact::new(bytes.into());
        Ok(Broadcast { value: artifact.open(|_| Ok(value))?, artifact })
    }

    /// A sum that starts at zero.
    pub fn accumulator<N: Sum>(&self) -> Accumulator<N> {
        let ledger = Ledger::new();
        Accumulator { id: ledger.id, ledger: Some(ledger), own: Arc::default() }
    }
}

fn unsendable(cause: postcard::Error) -> Error {
    Error::unsendable("a broadcast value", cause)
}

impl<T> Deref for Broadcast<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Clone for Broadcast<T> {
    fn clone(&self) -> Self {
        Self { artifact: Arc::clone(&self.artifact), value: Arc::clone(&self.value) }
    }
}

impl<T: fmt::Debug> fmt::Debug for Broadcast<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Broadcast").field(&self.value).finish()
    }
}

impl<T> Serialize for Broadcast<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match State::name(&self.artifact) {
            true => self.artifact.hash.serialize(serializer),
            false => Err(S::Error::custom(ONLY_FOR_STEPS)),
        }
    }
}

impl<'de, T: Data + Send + Sync> Deserialize<'de> for Broadcast<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (scope, _) = current_step().ok_or_else(|| D::Error::custom(ONLY_FOR_STEPS))?;
        let artifact = scope.artifact(&String::deserialize(deserializer)?);
        let value =
            artifact.open(|bytes| postcard::from_bytes(bytes).map_err(unsendable)).or_stop();
        Ok(Self { artifact, value })
    }
}

/// What an [`Accumulator`] adds up: `i64` or `f64`.
#[expect(private_bounds, reason = "only these two can travel")]
pub trait Sum: Summand {}

trait Summand: Copy + Default + Send + 'static {
    fn plus(self, other: Self) -> Self;

    fn amount(self) -> Amount;

    fn of(amount: &Amount) -> Self;
}

impl Sum for i64 {}

impl Summand for i64 {
    fn plus(self, other: Self) -> Self {
        self.checked_add(other).expect("an accumulator overflowed")
    }

    fn amount(self) -> Amount {
        Amount::Whole(self)
    }

    fn of(amount: &Amount) -> Self {
        if let Amount::Whole(value) = amount { *value } else { 0 }
    }
}

impl Sum for f64 {}

impl Summand for f64 {
    fn plus(self, other: Self) -> Self {
        self + other
    }

    fn amount(self) -> Amount {
        Amount::Fraction(self.to_bits())
    }

    fn of(amount: &Amount) -> Self {
        if let Amount::Fraction(bits) = amount { Self::from_bits(*bits) } else { 0.0 }
    }
}

/// A sum that closures add to. Pass a clone to a step's `_with` form.
///
/// Each partition of a step counts once, however often it is retried or computed again.
#[derive(Clone, Debug)]
pub struct Accumulator<N> {
    id: u64,
    /// Absent in a task.
    ledger: Option<Arc<Ledger>>,
    own: Arc<Mutex<N>>,
}

impl<N: Sum> Accumulator<N> {
    /// Adds to it. An `i64` that overflows panics.
    pub fn add(&self, amount: N) {
        let mut own = self.own.lock();
        *own = own.plus(amount);
    }

    /// The sum over the tasks that have succeeded. A closure sees only its own share.
    pub fn value(&self) -> N {
        let tallies = self.ledger.iter().flat_map(|ledger| ledger.tallies());
        tallies.fold(*self.own.lock(), |sum, tally| sum.plus(N::of(&tally.amount)))
    }
}

impl<N> Serialize for Accumulator<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Two clones in one value must not be taken for two attempts.
        (self.id, rand::random::<u64>()).serialize(serializer)
    }
}

impl<'de, N: Sum> Deserialize<'de> for Accumulator<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (scope, origin) = current_step().ok_or_else(|| D::Error::custom(ONLY_FOR_STEPS))?;
        let ((id, clone), own) =
            (<(u64, u64)>::deserialize(deserializer)?, Arc::<Mutex<N>>::default());
        let shared = Arc::clone(&own);
        scope.tally(id, clone.to_string(), origin, move || shared.lock().amount());
        Ok(Self { id, ledger: None, own })
    }
}
