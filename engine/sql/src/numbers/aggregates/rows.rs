//! The rows of a batch that an aggregate counts.

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::NullBuffer;

/// The rows that pass the filter and have no null argument. `None` stands for all.
pub(super) fn counted(arguments: &[ArrayRef], filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    let passing = filter.map(|filter| NullBuffer::new(filter.values().clone()));
    let nulls = arguments.iter().map(|argument| argument.nulls());
    NullBuffer::union_many(nulls.chain([passing.as_ref(), filter.and_then(Array::nulls)]))
}

/// Visits each such row, with its group.
#[inline]
pub(super) fn for_each_row(
    arguments: &[ArrayRef],
    groups: &[usize],
    filter: Option<&BooleanArray>,
    mut visit: impl FnMut(usize, usize),
) {
    match counted(arguments, filter) {
        Some(rows) => rows.valid_indices().for_each(|row| visit(row, groups[row])),
        None => groups.iter().enumerate().for_each(|(row, &group)| visit(row, group)),
    }
}
