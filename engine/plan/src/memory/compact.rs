//! Copies a batch out of the larger buffers that it would keep alive, and be charged for.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericByteViewArray, RecordBatch, UInt32Array, make_array,
};
use arrow::compute::take;
use arrow::datatypes::{ByteViewType, DataType};
use datafusion::common::Result;
use pelton_base::batch_of;
use pelton_base::columns::{used_by_views, used_bytes};

use super::budget::Budget;

/// Less waste than this is not worth a copy.
const SLACK_BYTES: usize = 4096;

/// Saves the copy while there is memory to spare.
pub(super) fn compact_for(budget: &Budget, batch: RecordBatch) -> Result<RecordBatch> {
    if budget.is_far_off(batch.get_array_memory_size()) { Ok(batch) } else { compact(batch) }
}

/// The bytes of an average row, and at least one.
pub(crate) fn row_bytes(batch: &RecordBatch) -> usize {
    let bytes: usize = batch.columns().iter().map(|column| used_bytes(column)).sum();
    bytes / batch.num_rows().max(1) + 1
}

pub(super) fn compact(batch: RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(compact_column).collect::<Result<_>>()?;
    Ok(batch_of(batch.schema_ref(), columns, batch.num_rows())?)
}

fn compact_column(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(match column.data_type() {
        DataType::Utf8View => compact_views(column.as_string_view()),
        DataType::BinaryView => compact_views(column.as_binary_view()),
        // What a slice of lists uses of their elements is not known without a walk.
        nested if nested.is_nested() => compact_children(copy(column)?)?,
        _ if is_wasteful(column, column.to_data().get_slice_memory_size()?) => copy(column)?,
        _ => Arc::clone(column),
    })
}

fn is_wasteful(column: &dyn Array, used: usize) -> bool {
    column.get_buffer_memory_size() > used + used / 2 + SLACK_BYTES
}

fn copy(column: &dyn Array) -> Result<ArrayRef> {
    Ok(take(column, &UInt32Array::from_iter_values(0..column.len() as u32), None)?)
}

fn compact_views<T: ByteViewType>(column: &GenericByteViewArray<T>) -> ArrayRef {
    Arc::new(if is_wasteful(column, used_by_views(column)) { column.gc() } else { column.clone() })
}

/// A copy of views still shares their bytes.
fn compact_children(column: ArrayRef) -> Result<ArrayRef> {
    let data = column.to_data();
    if let DataType::Utf8View | DataType::BinaryView = data.data_type() {
        return compact_column(&column);
    } else if data.child_data().is_empty() {
        return Ok(column);
    }
    let children = data.child_data().iter();
    let children = children.map(|child| Ok(compact_children(make_array(child.clone()))?.to_data()));
    let children = children.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().child_data(children).build()?))
}
