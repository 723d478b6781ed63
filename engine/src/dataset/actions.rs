//! What runs a dataset.

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use pelton_base::{Result, Wait};
use pelton_io::commit::WriteMode;
use pelton_io::write::{Naming, PartsWrite};

use super::items::or_fail;
use super::{Dataset, Line, blocks, line};
use crate::flow;
use crate::session::path_text;
use crate::steps::{Block, Data, Items, later};

impl<T: Data> Dataset<T> {
    /// All the items, partition after partition.
    pub fn collect(&self) -> Result<Vec<T>> {
        self.collect_some(0..self.width())
    }

    pub(super) fn collect_some(&self, partitions: Range<usize>) -> Result<Vec<T>> {
        let flow = self.blocks().flow?;
        let all =
            self.session.run(|job| async move { flow::collect(&job, &flow, partitions).await });
        all.wait()?.into_iter().flat_map(blocks::decode).collect()
    }

    /// How many items there are.
    pub fn count(&self) -> Result<u64> {
        Ok(self.counts().collect()?.into_iter().sum())
    }

    /// The first items. It computes few more partitions than it needs.
    pub fn take(&self, count: usize) -> Result<Vec<T>> {
        let (mut taken, mut wave, all) = (Vec::new(), 0..1, self.partitions()?);
        while taken.len() < count && wave.start < all {
            let firsts = self.then("take", count - taken.len(), |call, count, items| {
                call.scope.is_partial.set(true);
                Box::new(items.take(count))
            });
            taken.append(&mut firsts.collect_some(wave.clone())?);
            wave = wave.end..all.min(wave.end * 4);
        }
        taken.truncate(count);
        Ok(taken)
    }

    /// Combines all the items with an associative closure, or gives `None` if there are none.
    pub fn reduce(&self, f: impl Fn(T, T) -> T + Copy + Send + 'static) -> Result<Option<T>> {
        let each = self.then("reduce", (), move |_, (), items| later(move || items.reduce(f)));
        Ok(each.collect()?.into_iter().reduce(f))
    }

    /// Adds each partition's items to its own copy of `zero`, and merges the results in their order.
    pub fn fold<A: Data>(
        &self,
        zero: A,
        add: impl Fn(A, T) -> A + Copy + Send + 'static,
        merge: impl Fn(A, A) -> A,
    ) -> Result<A> {
        let each =
            self.then("fold", zero, move |_, zero, items| later(move || [items.fold(zero, add)]));
        Ok(each.collect()?.into_iter().reduce(merge).expect("a dataset has a partition"))
    }

    /// Calls the closure for each item, where that is computed. After a fault it may see one again.
    pub fn for_each(&self, f: impl Fn(T) + Copy + Send + 'static) -> Result<()> {
        self.map(f).count().map(drop)
    }

    /// [`for_each`](Self::for_each), with a value for the closure.
    pub fn for_each_with<S: Data>(
        &self,
        value: S,
        f: impl Fn(&S, T) + Copy + Send + 'static,
    ) -> Result<()> {
        self.map_with(value, f).count().map(drop)
    }

    /// [`for_each`](Self::for_each), where an error fails the job with its message.
    pub fn try_for_each<E: Display>(
        &self,
        f: impl Fn(T) -> Result<(), E> + Copy + Send + 'static,
    ) -> Result<()> {
        self.for_each(move |item| or_fail(f(item)))
    }
}

impl<T: Data + Line> Dataset<T> {
    /// Writes a new folder with a file of lines for each partition. It appears whole or not at all.
    pub fn write_text(&self, folder: impl AsRef<Path>) -> Result<()> {
        self.write_text_as(folder, WriteMode::Error)
    }

    /// [`write_text`](Self::write_text), with what to do if the folder has data.
    pub fn write_text_as(&self, folder: impl AsRef<Path>, mode: WriteMode) -> Result<()> {
        let text = self.then("write_text", (), |_, (), items| -> Items<Block> {
            Box::new(line::write_all(items).map(|block| (0, block)))
        });
        let (flow, folder) = (text.flow?, path_text(folder.as_ref())?);
        let written = self.session.run(|job| async move {
            let write =
                PartsWrite::new(&folder, (mode, Naming::Unique), None, job.state.runtime_env());
            flow::write_parts(&job, &flow, write.await?).await
        });
        written.wait()
    }
}
