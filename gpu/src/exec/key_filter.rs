//! Bitmaps of a join's build keys, which drop the rows with no match as early as can be.

use super::Pipeline;
use crate::codegen::value::Value;
use crate::range::Range;
use crate::runtime::Buffer;

/// Keeps the rows whose value in an integer column is in a set. No null is.
#[derive(Clone)]
pub(super) struct KeyFilter {
    pub column: usize,
    /// One bit for each integer of the range.
    pub bits: Buffer,
    pub range: Range,
    /// At most this share of the bits is set.
    pub density: f64,
}

impl KeyFilter {
    /// The same set, for another column.
    pub fn on(&self, column: usize) -> Self {
        Self { column, ..self.clone() }
    }

    /// The statement that adds a key of the range to the set.
    pub fn insert(&self, key: &Value) -> Value {
        key.position_in(self.range).set_in_bitmap(&self.bits)
    }

    /// Never null.
    pub fn contains(&self, key: &Value) -> Value {
        key.position_in(self.range).is_in_bitmap(&self.bits).or_zero()
    }
}

impl Pipeline {
    /// Adds the filters, the most selective first.
    pub fn filter_keys(&mut self, filters: &[KeyFilter]) {
        let mut filters: Vec<&KeyFilter> = filters.iter().collect();
        // By orders of magnitude, so that other parameters seldom change the kernel.
        filters.sort_by_key(|filter| (filter.density.log2() / 2.0) as i32);
        for filter in filters {
            self.filter(filter.contains(&self.columns[filter.column]));
        }
    }
}
