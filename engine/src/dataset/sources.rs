//! Where datasets start.

use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use pelton_base::{Result, Wait};
use pelton_io::{Reading, Split};

use super::items::or_fail;
use super::{Dataset, blocks};
use crate::flow;
use crate::flow::Flow;
use crate::session::{Session, path_text};
use crate::steps::{BLOCK_BYTES, Data, Raw};
use crate::task::Part;

/// How many numbers of a range pass between two looks at whether the task has been cancelled.
const RANGE_STRIDE: u64 = 1 << 16;

impl Session {
    /// A dataset of these items, in their order, with a partition for each thread.
    pub fn parallelize<T: Data>(&self, items: impl IntoIterator<Item = T>) -> Dataset<T> {
        let items = Vec::from_iter(items);
        let flow = || {
            let count = self.parallelism()?;
            let partition = |at: usize| {
                let (mut parts, mut block) = (Vec::new(), Vec::new());
                for item in &items[at * items.len() / count..(at + 1) * items.len() / count] {
                    blocks::encode(item, &mut block)?;
                    if block.len() >= BLOCK_BYTES {
                        parts.push(Part::Block(Raw(std::mem::take(&mut block).into())));
                    }
                }
                parts.push(Part::Block(Raw(block.into())));
                Ok(parts)
            };
            (0..count).map(partition).collect::<Result<_>>().map(Flow::source)
        };
        Dataset::new(self, flow()).then("parallelize", (), |_, (), all| blocks::decode_all(all))
    }

    /// A dataset of these numbers, with a partition for each thread.
    pub fn range(&self, numbers: Range<u64>) -> Dataset<u64> {
        let count = self.parallelism();
        let state = (numbers, count.clone().unwrap_or(1));
        let empty = Dataset::<Bytes>::new(self, count.map(|n| Flow::source(vec![Vec::new(); n])));
        empty.then("range", state, |call, (Range { start, end }, count), _| {
            let length = u128::from(end.saturating_sub(start));
            let bound = |at: usize| start + (length * at as u128 / count as u128) as u64;
            let (own, scope) =
                (bound(call.partition)..bound(call.partition + 1), call.scope.clone());
            Box::new(own.inspect(move |number| {
                if number.is_multiple_of(RANGE_STRIDE) {
                    scope.check();
                }
            }))
        })
    }

    /// A dataset of the lines of a file, a folder or a pattern, which may be compressed. The files
    /// are listed now, as `FROM` lists them, and read when an action needs them.
    pub fn text(&self, path: impl AsRef<Path>) -> Dataset<String> {
        self.files(path.as_ref(), Reading::Text, |split| vec![Part::File(split)]).lines()
    }

    /// A dataset of the names and bytes of whole files.
    pub fn whole_files(&self, path: impl AsRef<Path>) -> Dataset<(String, Vec<u8>)> {
        let parts =
            |file: Split| vec![Part::Block(Raw(file.name.clone().into())), Part::File(file)];
        self.files(path.as_ref(), Reading::Whole, parts).then(
            "whole_files",
            (),
            |_, (), mut blocks| {
                Box::new(std::iter::from_fn(move || {
                    Some((or_fail(String::from_utf8(blocks.next()?.into())), blocks.next()?.into()))
                }))
            },
        )
    }

    pub(super) fn parallelism(&self) -> Result<usize> {
        self.run(|job| async move { flow::parallelism(&job).await }).wait()
    }

    /// Large files are divided, and small ones share a partition.
    fn files(
        &self,
        path: &Path,
        reading: Reading,
        parts: fn(Split) -> Vec<Part>,
    ) -> Dataset<Bytes> {
        let path = path_text(path);
        let flow = self.run(|job| async move {
            let runtime = job.state.runtime_env();
            let files = Split::list(&path?, reading, runtime).await?;
            let size = Split::size_for(&files, flow::parallelism(&job).await?);
            let (mut partitions, mut filled) = (Vec::<Vec<Part>>::new(), 0);
            for file in files {
                for split in file.divide(size, runtime)? {
                    let cost = split.cost();
                    if let Some(last) = partitions.last_mut().filter(|_| filled + cost / 2 <= size)
                    {
                        last.extend(parts(split));
                        filled += cost;
                    } else {
                        partitions.push(parts(split));
                        filled = cost;
                    }
                }
            }
            Ok(Flow::source(partitions))
        });
        Dataset::new(self, flow.wait())
    }
}
