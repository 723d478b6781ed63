//! The integer keys of a join's build side, as a bitmap that the other side's scan can test.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, DataType};
use parking_lot::Mutex;

/// With more, most tests would wait for memory as the join's own do.
const MOST_BITS: u64 = 1 << 28;

pub(super) struct KeySet {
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
    fn of(arrays: &[ArrayRef], most_bytes: usize) -> Option<Self> {
        let (mut least, mut most) = (i64::MAX, i64::MIN);
        for_each_key(arrays, |key| (least, most) = (least.min(key), most.max(key)));
        let span = if least > most { 0 } else { most.abs_diff(least) };
        let fits = span < MOST_BITS && span / 8 <= most_bytes as u64;
        let mut words = fits.then(|| vec![0; span as usize / 64 + 1])?;
        for_each_key(arrays, |key| {
            let bit = key.abs_diff(least) as usize;
            words[bit / 64] |= 1 << (bit % 64);
        });
        Some(Self { least, words })
    }

    /// Whether each value is a key. A null may pass.
    pub fn contains(&self, values: &ArrayRef) -> Vec<bool> {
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
        matches!(data_type, DataType::Int32 | DataType::Int64 | DataType::Date32)
            .then(|| Arc::new(Self { column, pending, set: OnceLock::new() }))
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
