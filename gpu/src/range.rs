//! Bounds on integers. They decide how narrow a column is, and which arithmetic needs no check.

/// The integers from `min` to `max`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    /// The lower bound.
    pub min: i128,
    /// The upper bound.
    pub max: i128,
}

impl Range {
    /// False and true.
    pub const BOOLEAN: Self = Self::new(0, 1);
    /// Every `i32`.
    pub const I32: Self = Self::new(i32::MIN as i128, i32::MAX as i128);
    /// Every `i64`.
    pub const I64: Self = Self::new(i64::MIN as i128, i64::MAX as i128);
    /// Every `i128`.
    pub const I128: Self = Self::new(i128::MIN, i128::MAX);

    /// The range from `min` to `max`.
    pub const fn new(min: i128, max: i128) -> Self {
        Self { min, max }
    }

    /// The range of one value.
    pub const fn point(value: i128) -> Self {
        Self::new(value, value)
    }

    /// The distance between the bounds.
    pub fn span(self) -> u128 {
        self.max.abs_diff(self.min)
    }

    /// The bytes that store one value.
    pub fn width(self) -> usize {
        match self.span() {
            _ if !Self::I64.covers(self) => 16,
            0..=0xff => 1,
            0x100..=0xffff => 2,
            0x1_0000..=0xffff_ffff => 4,
            _ => 8,
        }
    }

    /// What stored values are counted from.
    pub fn base(self) -> i128 {
        if self.width() <= 4 { self.min } else { 0 }
    }

    /// Whether every value of `other` lies in this range.
    pub fn covers(self, other: Self) -> bool {
        self.min <= other.min && other.max <= self.max
    }

    /// The smallest range that covers both.
    pub fn union(self, other: Self) -> Self {
        Self::new(self.min.min(other.min), self.max.max(other.max))
    }

    /// The part of this range inside `limits`, or the nearest limit if there is none.
    pub(crate) fn clamp(self, limits: Self) -> Self {
        let clamp = |bound: i128| bound.clamp(limits.min, limits.max);
        Self::new(clamp(self.min), clamp(self.max))
    }

    /// The largest absolute value.
    pub(crate) fn magnitude(self) -> u128 {
        self.min.unsigned_abs().max(self.max.unsigned_abs())
    }

    /// Bounds an operation that is monotonic in each argument. `None` if it can overflow.
    pub(crate) fn corners(self, other: Self, op: fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let mut bounds = Self::point(op(self.min, other.min)?);
        for (a, b) in [(self.min, other.max), (self.max, other.min), (self.max, other.max)] {
            bounds = bounds.union(Self::point(op(a, b)?));
        }
        Some(bounds)
    }
}
