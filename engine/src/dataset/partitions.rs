//! The steps that work on whole partitions.

use bytes::Bytes;
use pelton_base::{Error, Result};

use super::items::or_fail;
use super::{Dataset, Line, blocks, line};
use crate::flow::{Read, Wiring};
use crate::steps::{Call, Command, Data, Items, Piped, check_partitions, later};

fn concatenate<T: 'static>(call: &mut Call, (): ()) -> Items<T> {
    Box::new(Vec::from_iter(call.inputs()).into_iter().flatten())
}

impl<T: Data> Dataset<T> {
    /// How many partitions it has.
    pub fn partitions(&self) -> Result<usize> {
        self.flow().map(|flow| flow.partitions())
    }

    /// Turns each partition's items into others.
    pub fn map_partitions<I>(
        &self,
        f: impl Fn(Box<dyn Iterator<Item = T>>) -> I + Copy + Send + 'static,
    ) -> Dataset<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
    {
        self.map_partitions_with((), move |(), _, items| f(items))
    }

    /// [`map_partitions`](Self::map_partitions), with a value and the partition's number.
    pub fn map_partitions_with<S: Data, I>(
        &self,
        value: S,
        f: impl Fn(S, usize, Box<dyn Iterator<Item = T>>) -> I + Copy + Send + 'static,
    ) -> Dataset<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
    {
        self.then("map_partitions", value, move |call, value, items| {
            let partition = call.partition;
            later(move || f(value, partition, items))
        })
        .order_dependent()
        .bounded()
    }

    /// The items of both, with the other's partitions after this one's.
    pub fn union(&self, other: &Self) -> Self {
        self.step(("union", Wiring::Union), &[other.flow()], (), concatenate).bounded()
    }

    /// Deals the items out evenly to so many partitions.
    pub fn repartition(&self, partitions: usize) -> Self {
        if let Err(error) = check_partitions(partitions) {
            return self.with(Err(error));
        }
        let dealt = self.then("repartition", partitions, |call, partitions, items| {
            let mut turns = (0..partitions).cycle().skip(call.partition % partitions);
            blocks::scatter(items, partitions, move |_| turns.next().unwrap_or(0))
        });
        dealt.order_dependent().items(Read::Bucket(partitions))
    }

    /// Joins neighbouring partitions, so that at most so many are left. The order stays, and nothing
    /// is shuffled, so the steps before it run in these fewer tasks.
    pub fn coalesce(&self, partitions: usize) -> Self {
        match check_partitions(partitions) {
            Err(error) => self.with(Err(error)),
            Ok(partitions) if partitions >= self.width() => self.clone(),
            Ok(partitions) => self
                .step(("coalesce", Wiring::Coalesce(partitions)), &[], (), concatenate)
                .bounded(),
        }
    }

    /// Pairs each item with its position from zero. The items are computed twice, first to count them.
    pub fn zip_with_index(&self) -> Dataset<(T, u64)> {
        let counts = self.counts().gathered().cache();
        let step = |call: &mut Call, ()| -> Items<(T, u64)> {
            let (items, counts) = (call.input::<T>(), call.input::<u64>().take(call.partition));
            later(move || items.zip(counts.sum()..))
        };
        self.step(("zip_with_index", Wiring::Same), &[counts.flow()], (), step).order_dependent()
    }

    /// Keeps each partition, from when it is first computed until this dataset and those made from
    /// it are dropped. It stays where it was computed, in memory or in a scratch file, and is
    /// computed again if its worker is lost.
    pub fn cache(&self) -> Self {
        self.blocks().items(Read::Own).hashed(self.is_hashed)
    }

    /// The number of items in each partition.
    pub(super) fn counts(&self) -> Dataset<u64> {
        self.then("count", (), |_, (), items| later(|| [items.count() as u64]))
    }

    /// One partition with all the items, in their order.
    pub(super) fn gathered(&self) -> Self {
        self.blocks().items(Read::Bucket(1))
    }
}

impl<T: Data + Line> Dataset<T> {
    /// Runs a program for each partition, such as `["grep", "-v", "^#"]`, without a shell. It gets
    /// the items as lines, and its lines are the new items. If it fails, it is tried four times.
    pub fn pipe(&self, command: &[&str]) -> Dataset<String> {
        let Some((program, arguments)) = command.split_first() else {
            return self.with(Err(Error::setting("`pipe` needs a program")));
        };
        let words = (program.to_string(), Vec::from_iter(arguments.iter().map(|a| a.to_string())));
        let output =
            self.then("pipe", words, |call, (program, arguments), items| -> Items<Bytes> {
                let mut process = std::process::Command::new(&program);
                process.args(arguments);
                let (title, listener) =
                    (format!("the command '{program}'"), Box::new(|_: &[u8]| false));
                let command =
                    Command { process, title, timeout: None, ignores_status: false, listener };
                let scope = call.scope.clone();
                later(move || Piped::start(command, line::write_all(items), &scope))
            });
        output.lines().order_dependent().bounded()
    }
}

impl Dataset<Bytes> {
    /// For blocks of whole lines.
    pub(super) fn lines(&self) -> Dataset<String> {
        self.then("", (), |_, (), blocks| {
            Box::new(blocks.flat_map(|block| {
                let text = String::from_utf8(block.into()).map_err(|_| "a line is not UTF-8");
                let (text, mut at) = (or_fail(text), 0);
                std::iter::from_fn(move || {
                    let rest = Some(&text[at..]).filter(|rest| !rest.is_empty())?;
                    let end = memchr::memchr(b'\n', rest.as_bytes());
                    at += end.map_or(rest.len(), |end| end + 1);
                    let line = &rest[..end.unwrap_or(rest.len())];
                    Some(line.strip_suffix('\r').unwrap_or(line).to_owned())
                })
            }))
        })
    }
}
