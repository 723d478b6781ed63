//! Positions in the tables of joins and groups. A slot holds a row plus one, and zero when it is empty.

use super::{Cost, Value};
use crate::runtime::Buffer;

impl Value {
    /// A position that is passed to the kernel.
    pub(crate) fn position_argument(position: usize) -> Self {
        Self::index(Cost::Cheap, "$0", &[&Self::argument(position as i128)])
    }

    pub(crate) fn successor(&self) -> Self {
        Self::index(Cost::Cheap, "$0 + 1", &[self])
    }

    pub(crate) fn halfway_to(&self, later: &Self) -> Self {
        Self::index(Cost::Cheap, "$0 + ($1 - $0) / 2", &[self, later])
    }

    /// The slot at which the search for this hash starts.
    pub(crate) fn first_slot(&self, mask: &Self) -> Self {
        Self::index(Cost::Cheap, "(int)$0 & $1", &[self, mask])
    }

    pub(crate) fn next_slot(&self, mask: &Self) -> Self {
        Self::index(Cost::Cheap, "(int)((uint)$0 + 1) & $1", &[self, mask])
    }

    /// Puts the current row in this slot if that is empty, and gives the slot's row.
    pub(crate) fn claim_slot(&self, slots: &Buffer) -> Self {
        let operands = [&Self::atomics(slots), self, &Self::row()];
        Self::index(Cost::Effect, "claim_slot($0 + $1, $2)", &operands)
    }

    /// What this slot holds now, while other work items change it.
    pub(crate) fn peek_slot(&self, slots: &Buffer) -> Self {
        Self::index(Cost::Effect, "PEEK($0 + $1)", &[&Self::atomics(slots), self])
    }

    /// Puts the current row in this slot if that still holds `seen`, and gives what it held.
    pub(crate) fn swap_slot(&self, slots: &Buffer, seen: &Self) -> Self {
        let operands = [&Self::atomics(slots), self, seen, &Self::row()];
        Self::index(Cost::Effect, "atomic_cmpxchg($0 + $1, $2, $3 + 1)", &operands)
    }

    /// The statement that adds the current row to this slot's chain. `counters` has 2 to the power
    /// of `bits` integers, by which the status word gets a bound on the longest chain.
    pub(crate) fn chain_row(
        &self,
        slots: &Buffer,
        next: &Buffer,
        counters: &Buffer,
        bits: u32,
    ) -> Self {
        let (slots, next) = (Self::atomics(slots), Self::output(next, "int"));
        let (counters, bits) = (Self::atomics(counters), Self::argument(bits.into()));
        let operands = [&slots, self, &next, &Self::row(), &counters, &bits];
        Self::effect("chain_row($0, $1, $2, $3, $4, $5, &raised)", &operands)
    }

    pub(crate) fn append_digit(&self, radix: &Self, digit: &Self) -> Self {
        Self::index(Cost::Cheap, "$0 * $1 + $2", &[self, radix, digit])
    }

    /// The number without its last digit, and that digit.
    pub(crate) fn split_digit(&self, radix: &Self) -> (Self, Self) {
        let part = |template| Self::index(Cost::Cheap, template, &[self, radix]);
        (part("$0 / $1"), part("$0 % $1"))
    }

    /// The 64-bit word at this position.
    pub(crate) fn look_up(&self, words: &Buffer) -> Self {
        Self::word(Cost::Gather, "$0[$1]", &[&Self::input(words, "long"), self])
    }

    /// A text's reference, after its heap has been copied into another.
    pub(crate) fn shifted(&self, shift: i64) -> Self {
        Self::word(Cost::Cheap, "$0 + $1", &[self, &Self::word_argument(shift)])
    }
}
