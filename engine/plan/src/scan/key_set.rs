//! The integer keys of a join's build side, as a bitmap that the other side's scan can test.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::common::Result;
use parking_lot::Mutex;

/// With more, most tests would wait for memory as the join's own do.
const MOST_BITS: u64 = 1 << 28;

pub struct KeySet {
    /// A multiple of 64, so that sets are united by whole words.
    least: i64,
    words: Vec<u64>,
}

/// Where a join leaves the keys of one column.
pub(crate) struct KeySource {
    column: usize,
    /// The keys so far, and how many partitions have yet to give theirs.
    pending: Mutex<(Vec<ArrayRef>, usize)>,
    set: OnceLock<Arc<KeySet>>,
}

fn words<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// Evaluates `$body` with `$keys` as an iterator over an array's values, whatever its nulls hold.
macro_rules! with_keys {
    ($array:expr, $keys:ident => $body:expr) => {
        if $array.data_type().primitive_width() == Some(4) {
            let stored = words::<i32>($array);
            let $keys = stored.iter().map(|&key| i64::from(key));
            $body
        } else {
            let stored = words::<i64>($array);
            let $keys = stored.iter().copied();
            $body
        }
    };
}

fn for_each_key(arrays: &[ArrayRef], mut take: impl FnMut(i64)) {
    for array in arrays {
        with_keys!(array, keys => match array.nulls() {
            None => keys.for_each(&mut take),
            Some(nulls) => keys.zip(nulls).filter(|(_, is_valid)| *is_valid).for_each(|(key, _)| take(key)),
        });
    }
}

impl KeySet {
    pub fn can_hold(data_type: &DataType) -> bool {
        matches!(data_type, DataType::Int32 | DataType::Int64 | DataType::Date32)
    }

    fn with_room(least: i64, most: i64, most_bytes: usize) -> Option<Self> {
        if least > most {
            return Some(Self { least: 0, words: Vec::new() });
        }
        let (least, span) = (least & !63, most.abs_diff(least & !63));
        (span < MOST_BITS && span / 8 <= most_bytes as u64)
            .then(|| Self { least, words: vec![0; span as usize / 64 + 1] })
    }

    pub fn of(arrays: &[ArrayRef], most_bytes: usize) -> Option<Self> {
        let (mut least, mut most) = (i64::MAX, i64::MIN);
        for_each_key(arrays, |key| (least, most) = (least.min(key), most.max(key)));
        let Self { least, mut words } = Self::with_room(least, most, most_bytes)?;
        for_each_key(arrays, |key| {
            let bit = key.abs_diff(least) as usize;
            words[bit / 64] |= 1 << (bit % 64);
        });
        Some(Self { least, words })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let words = [self.least.cast_unsigned()].into_iter().chain(self.words.iter().copied());
        words.flat_map(u64::to_le_bytes).collect()
    }

    /// Of sets that have been made bytes. Gives `None` if one is empty, which no set is.
    pub fn union(sets: &[&[u8]], most_bytes: usize) -> Option<Self> {
        let (mut least, mut most, mut parts) = (i64::MAX, i64::MIN, Vec::new());
        for set in sets {
            let (first, words) = set.as_chunks::<8>().0.split_first()?;
            if !words.is_empty() {
                let first = i64::from_le_bytes(*first);
                least = least.min(first);
                most = most.max(first.checked_add(words.len() as i64 * 64 - 1)?);
                parts.push((first, words));
            }
        }
        let mut all = Self::with_room(least, most, most_bytes)?;
        for (first, words) in parts {
            let own = &mut all.words[first.abs_diff(all.least) as usize / 64..];
            own.iter_mut().zip(words).for_each(|(own, word)| *own |= u64::from_le_bytes(*word));
        }
        Some(all)
    }

    /// The rows whose value in this column is a key.
    pub fn sift(&self, batch: &RecordBatch, column: usize) -> Result<RecordBatch> {
        let values = batch.column(column);
        let passes = BooleanArray::new(self.contains(values).into(), values.nulls().cloned());
        Ok(filter_record_batch(batch, &passes)?)
    }

    /// Whether each value is a key. A null may pass.
    pub(super) fn contains(&self, values: &ArrayRef) -> Vec<bool> {
        let has = |key: i64| {
            let bit = key.wrapping_sub(self.least) as usize;
            self.words.get(bit / 64).is_some_and(|word| word >> (bit % 64) & 1 != 0)
        };
        with_keys!(values, keys => keys.map(has).collect())
    }
}

impl KeySource {
    pub(super) fn new(column: usize, data_type: &DataType, partitions: usize) -> Option<Arc<Self>> {
        let pending = Mutex::new((Vec::new(), partitions));
        KeySet::can_hold(data_type)
            .then(|| Arc::new(Self { column, pending, set: OnceLock::new() }))
    }

    /// For a join that runs elsewhere.
    pub(super) fn known(set: Arc<KeySet>) -> Arc<Self> {
        Arc::new(Self { column: 0, pending: Mutex::default(), set: set.into() })
    }

    /// Takes all rows of one partition of the build side. Call it once for each.
    pub fn add(&self, batches: &[RecordBatch], most_bytes: usize) {
        let (arrays, missing) = &mut *self.pending.lock();
        if *missing > 0 {
            arrays.extend(batches.iter().map(|batch| Arc::clone(batch.column(self.column))));
            *missing -= 1;
            if *missing == 0
                && let Some(set) = KeySet::of(&std::mem::take(arrays), most_bytes)
            {
                self.set.get_or_init(|| Arc::new(set));
            }
        }
    }

    /// Says that a partition has moved to disk, so there will be no set.
    pub fn abandon(&self) {
        *self.pending.lock() = Default::default();
    }

    pub(super) fn set(&self) -> Option<Arc<KeySet>> {
        self.set.get().cloned()
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Int64Array;

    use super::*;

    fn array(keys: &[i64]) -> ArrayRef {
        Arc::new(Int64Array::from(keys.to_vec()))
    }

    #[test]
    fn a_union_has_the_keys_of_each_set_and_no_others() {
        let bytes = |keys: &[i64]| KeySet::of(&[array(keys)], 99).unwrap().to_bytes();
        for start in [i64::MIN, -100, i64::MAX - 200] {
            let sets = [bytes(&[start + 200, start + 70]), bytes(&[]), bytes(&[start, start + 71])];
            let all = KeySet::union(&[&sets[0], &sets[1], &sets[2]], 99).unwrap();
            let found = all.contains(&array(&Vec::from_iter(start..=start + 200)));
            assert!((0..=200).filter(|&at| found[at]).eq([0, 70, 71, 200]));
        }
        assert!(KeySet::union(&[&bytes(&[1]), &[]], 99).is_none());
        assert!(KeySet::union(&[&bytes(&[i64::MIN]), &bytes(&[i64::MAX])], 99).is_none());
    }
}
