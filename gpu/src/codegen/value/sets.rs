//! Whether a value is in a set, and the building of a bitmap.

use super::{CType, Cost, Value};
use crate::runtime::Buffer;

impl Value {
    /// Whether the bit of this number is set.
    pub(crate) fn is_bit_of_word(&self, bits: i64) -> Self {
        Self::test(Cost::Cheap, "(int)($0 >> $1) & 1", &[&Self::word_argument(bits), self])
    }

    /// The same for a buffer of 64-bit words.
    pub(crate) fn is_bit_of(&self, bits: &Buffer) -> Self {
        let operands = [&Self::input(bits, "long"), self];
        Self::test(Cost::Gather, "(int)($0[$1 >> 6] >> ($1 & 63)) & 1", &operands)
    }

    /// The statement that sets the bit of this number in a buffer of 32-bit words.
    pub(crate) fn set_in_bitmap(&self, bits: &Buffer) -> Self {
        Self::effect("set_bits($0 + ($1 >> 5), 1 << ($1 & 31))", &[&Self::atomics(bits), self])
    }

    pub(crate) fn is_in_bitmap(&self, bits: &Buffer) -> Self {
        Self::test(Cost::Gather, "$0[$1 >> 5] >> ($1 & 31) & 1", &[&Self::input(bits, "int"), self])
    }

    /// The statement that sets this row's byte.
    pub(crate) fn set_flag(&self, flags: &Buffer) -> Self {
        Self::effect("$0[$1] = 1", &[&Self::output(flags, "uchar"), self])
    }

    pub(crate) fn has_flag(&self, flags: &Buffer) -> Self {
        Self::test(Cost::Cheap, "$0[$1]", &[&Self::input(flags, "uchar"), self])
    }

    /// `references` are those of `count` texts of `heap`, in order.
    pub(crate) fn is_among_texts(&self, heap: &Buffer, references: &Buffer, count: usize) -> Self {
        let (heap, references) = (Self::input(heap, "ulong"), Self::input(references, "long"));
        let operands = [&self.heap(), self, &heap, &references, &Self::argument(count as i128)];
        Self::test(Cost::Loop, "text_in($0, $1, $2, $3, $4)", &operands)
    }

    /// `numbers` are `count` integers of 128 bits, in order.
    pub(crate) fn is_among_numbers(&self, numbers: &Buffer, count: usize) -> Self {
        let (numbers, count) = (Self::input(numbers, "wide"), Self::argument(count as i128));
        Self::test(Cost::Loop, "wide_in($0, $1, $2)", &[&self.to(CType::Wide), &numbers, &count])
    }

    /// `OR` without a branch, for two cheap tests that are null together.
    pub(crate) fn either(&self, other: &Self) -> Self {
        Self::test(Cost::Cheap, "$0 | $1", &[self, other])
    }

    /// Whether this hash leaves the remainder `index` of `parts`, which is a power of two.
    pub(crate) fn is_in_partition(&self, index: u64, parts: u64) -> Self {
        let [mask, index] = [parts - 1, index].map(|number| Self::argument(number.into()));
        // Hash tables use the low bits.
        Self::test(Cost::Cheap, "($0 >> 40 & $1) == $2", &[self, &mask, &index])
    }
}
