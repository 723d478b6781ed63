//! Values as unsigned words that sort as they do.

use super::{CType, Cost, Value};
use crate::column::Encoding;
use crate::ir::SortKey;
use crate::runtime::Buffer;

impl Value {
    /// The parts of a sort key, each with its number of bits, the most significant first. Of a text
    /// in a heap they hold only the start.
    pub(crate) fn key_fields(&self, key: &SortKey) -> Vec<(Self, u32)> {
        let unsigned = |signed: &Self| Self::word(Cost::Cheap, "$0 ^ LONG_MIN", &[signed]);
        let range = self.range();
        let fields = match (&self.encoding, u128::BITS - range.span().leading_zeros()) {
            (Encoding::Text(_), _) => {
                let rank = Self::word(Cost::Gather, "text_rank($0, $1)", &[&self.heap(), self]);
                vec![(unsigned(&rank), 64)]
            }
            _ if self.is_float() => vec![(unsigned(&self.float_rank()), 64)],
            (_, 65..) => {
                let high = Self::word(Cost::Cheap, "(long)$0.y", &[&self.to(CType::Wide)]);
                vec![(unsigned(&high), 64), (self.to(CType::Long), 64)]
            }
            (_, bits) => {
                let least = Self::word_argument(range.min as i64);
                vec![(self.to(CType::Long).word_minus(&least), bits.max(1))]
            }
        };
        let directed = fields.into_iter().map(|(field, bits)| {
            let flip = if key.descending { u64::MAX >> (64 - bits) } else { 0 };
            let flip = Self::word_argument(flip as i64);
            (Self::word(Cost::Cheap, "$0 ^ $1", &[&field, &flip]).or_zero(), bits)
        });
        let is_last = if key.nulls_first { self.is_not_null() } else { self.is_null() };
        self.nullable.then_some((is_last, 1)).into_iter().chain(directed).collect()
    }

    /// This word, followed by the first `kept` bits of a field that has `bits`. Both are at least one.
    pub(crate) fn append_field(&self, field: &Self, bits: u32, kept: u32) -> Self {
        let [dropped, kept] = [bits - kept, kept].map(|count| Self::argument(count.into()));
        let template = "(long)((ulong)$0 << $1 | (ulong)$2 >> $3)";
        Self::word(Cost::Cheap, template, &[self, &kept, field, &dropped])
    }

    /// The statement that shows this word to a group that keeps track of its `count` least.
    pub(crate) fn offer_to(&self, cells: &Buffer, group: &Self, count: usize) -> Self {
        let operands =
            [&Self::output(cells, "ulong"), group, &Self::position_argument(count), self];
        Self::effect("offer_word($0 + (long)$1 * $2, $2, ~$3)", &operands)
    }

    /// Once all have been offered, it is false only for a word that is not among the least.
    pub(crate) fn may_be_least(&self, cells: &Buffer, group: &Self, count: usize) -> Self {
        let operands = [&Self::input(cells, "ulong"), group, &Self::position_argument(count), self];
        Self::test(Cost::Loop, "offer_stands($0 + (long)$1 * $2, $2, ~$3)", &operands)
    }
}
