//! Splits work that does not fit by a hash of its keys. Each part reads the input again.

use super::{Pipeline, Runner};
use crate::codegen::value::hash;
use crate::error::Result;

/// A part that does not fit is split in so many.
const FAN_OUT: u64 = 4;
/// Past this many parts, a few keys hold most of the rows, and splitting does not help.
const MAX_PARTS: u64 = 1 << 12;

/// The rows whose hash leaves the remainder `index` when divided by `parts`.
#[derive(Clone, Copy)]
pub(super) struct Partition {
    parts: u64,
    index: u64,
}

/// How the work on one partition ended.
pub(super) enum Outcome {
    /// Nothing has been handed to the consumer.
    TooLarge,
    /// With the consumer's wish for more.
    Done(bool),
}

impl Runner<'_> {
    /// Runs `work` on all rows, or else on parts of them that are small enough.
    pub fn in_partitions(
        &self,
        has_keys: bool,
        work: &mut dyn FnMut(Partition) -> Result<Outcome>,
    ) -> Result<bool> {
        let mut pending = vec![Partition { parts: 1, index: 0 }];
        while let Some(partition @ Partition { parts, index }) = pending.pop() {
            match work(partition)? {
                Outcome::Done(true) => {}
                Outcome::Done(false) => return Ok(false),
                Outcome::TooLarge if !has_keys || parts >= MAX_PARTS => {
                    return Err(self.does_not_fit());
                }
                Outcome::TooLarge => pending.extend(
                    (0..FAN_OUT)
                        .map(|n| Partition { parts: parts * FAN_OUT, index: index + n * parts }),
                ),
            }
        }
        Ok(true)
    }

    /// Keeps the rows whose keys lie in the partition.
    pub fn restrict(&self, pipeline: &mut Pipeline, keys: &[usize], to: Partition) -> Result<()> {
        if to.parts == 1 {
            return Ok(());
        }
        let keys = keys.iter().map(|&key| self.decoded(&pipeline.columns[key]));
        let hash = hash(&keys.collect::<Result<Vec<_>>>()?);
        pipeline.filter(hash.is_in_partition(to.index, to.parts));
        Ok(())
    }
}
