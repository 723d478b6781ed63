//! The 64-bit words in which a group keeps its measures.

use super::{CType, Cost, Value};
use crate::column::Encoding;
use crate::ir::Reducer;
use crate::runtime::Buffer;

impl Value {
    /// One of the current row's lanes, in a table with so many for each row.
    pub(crate) fn lane(table: &Buffer, position: usize, lanes: usize) -> Self {
        let [lanes, position] = [lanes, position].map(|number| Self::constant(number as i128));
        let operands = [&Self::input(table, "long"), &Self::row(), &lanes, &position];
        Self::word(Cost::Cheap, "$0[(long)$1 * $2 + $3]", &operands)
    }

    pub(crate) fn is_zero(&self) -> Self {
        Self::test(Cost::Cheap, "!$0", &[self])
    }

    pub(crate) fn is_not_zero(&self) -> Self {
        Self::test(Cost::Cheap, "$0 != 0", &[self])
    }

    pub(crate) fn bits_of_double(&self) -> Self {
        Self::word(Cost::Cheap, "as_long($0)", &[&self.to_float64()])
    }

    pub(crate) fn double_of_bits(&self) -> Self {
        Self::apply(Cost::Cheap, "as_double($0)", &[self], CType::Double, Encoding::Float64)
    }

    /// Makes the best rank the greatest unsigned word. It is its own inverse.
    pub(crate) fn best_last(&self, reducer: Reducer) -> Self {
        let template = if reducer == Reducer::Max { "$0 ^ LONG_MIN" } else { "$0 ^ LONG_MAX" };
        Self::word(Cost::Cheap, template, &[self])
    }

    /// This value, which raises an overflow where `condition` is true.
    pub(crate) fn overflows_if(&self, condition: &Self) -> Self {
        self.after(&condition.raises("OVERFLOW"))
    }
}
