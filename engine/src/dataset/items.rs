//! The steps that take one item at a time.

use std::fmt::Display;

use pelton_base::Error;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::Dataset;
use crate::steps::{Data, stop};

pub(super) fn or_fail<T>(outcome: Result<T, impl Display>) -> T {
    outcome.unwrap_or_else(|cause| stop(Error::failed(format!("{cause:#}"))))
}

impl<T: Data> Dataset<T> {
    /// Turns each item into another.
    pub fn map<U: Data>(&self, f: impl Fn(T) -> U + Copy + Send + 'static) -> Dataset<U> {
        self.map_with((), move |(), item| f(item))
    }

    /// [`map`](Self::map), with a value for the closure.
    pub fn map_with<S: Data, U: Data>(
        &self,
        value: S,
        f: impl Fn(&S, T) -> U + Copy + Send + 'static,
    ) -> Dataset<U> {
        self.then("map", value, move |_, value, items| {
            Box::new(items.map(move |item| f(&value, item)))
        })
        .bounded()
    }

    /// [`map`](Self::map), where an error fails the job with its message.
    pub fn try_map<U: Data, E: Display>(
        &self,
        f: impl Fn(T) -> Result<U, E> + Copy + Send + 'static,
    ) -> Dataset<U> {
        self.map(move |item| or_fail(f(item)))
    }

    /// [`try_map`](Self::try_map), with a value for the closure.
    pub fn try_map_with<S: Data, U: Data, E: Display>(
        &self,
        value: S,
        f: impl Fn(&S, T) -> Result<U, E> + Copy + Send + 'static,
    ) -> Dataset<U> {
        self.map_with(value, move |value, item| or_fail(f(value, item)))
    }

    /// Turns each item into any number of others.
    pub fn flat_map<I>(&self, f: impl Fn(T) -> I + Copy + Send + 'static) -> Dataset<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
    {
        self.flat_map_with((), move |(), item| f(item))
    }

    /// [`flat_map`](Self::flat_map), with a value for the closure.
    pub fn flat_map_with<S: Data, I>(
        &self,
        value: S,
        f: impl Fn(&S, T) -> I + Copy + Send + 'static,
    ) -> Dataset<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
    {
        self.then("flat_map", value, move |_, value, items| {
            Box::new(items.flat_map(move |item| f(&value, item)))
        })
        .bounded()
    }

    /// [`flat_map`](Self::flat_map), where an error fails the job with its message.
    pub fn try_flat_map<I, E: Display>(
        &self,
        f: impl Fn(T) -> Result<I, E> + Copy + Send + 'static,
    ) -> Dataset<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
    {
        self.flat_map(move |item| or_fail(f(item)))
    }

    /// Keeps the items for which the closure is true.
    pub fn filter(&self, f: impl Fn(&T) -> bool + Copy + Send + 'static) -> Self {
        self.filter_with((), move |(), item| f(item))
    }

    /// [`filter`](Self::filter), with a value for the closure.
    pub fn filter_with<S: Data>(
        &self,
        value: S,
        f: impl Fn(&S, &T) -> bool + Copy + Send + 'static,
    ) -> Self {
        self.then("filter", value, move |_, value, items| {
            Box::new(items.filter(move |item| f(&value, item)))
        })
        .hashed(self.is_hashed)
        .bounded()
    }

    /// Pairs each item with a key.
    pub fn key_by<K: Data>(&self, f: impl Fn(&T) -> K + Copy + Send + 'static) -> Dataset<(K, T)> {
        self.map(move |item| (f(&item), item))
    }

    /// Keeps each item with a chance from 0 to 1. The same seed picks the same places in a partition.
    pub fn sample(&self, chance: f64, seed: u64) -> Self {
        if !(0.0..=1.0).contains(&chance) {
            return self
                .with(Err(Error::setting(format!("a chance is from 0 to 1, not {chance}"))));
        }
        self.then("sample", (chance, seed), |call, (chance, seed), items| {
            let own = SmallRng::seed_from_u64(seed).random::<u64>() ^ call.partition as u64;
            let mut dice = SmallRng::seed_from_u64(own);
            Box::new(items.filter(move |_| dice.random_bool(chance)))
        })
        .hashed(self.is_hashed)
        .order_dependent()
        .bounded()
    }
}
