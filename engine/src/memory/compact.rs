//! Copies a batch out of the larger buffers that it would keep alive, and be charged for.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericByteViewArray, GenericListArray, OffsetSizeTrait, RecordBatch,
    UInt32Array, make_array,
};
use arrow::compute::take;
use arrow::datatypes::{ByteViewType, DataType};
use datafusion::common::Result;
use pelton_operators::batch_of;

use super::budget::Budget;

/// Less waste than this is not worth a copy.
const SLACK_BYTES: usize = 4096;

/// Saves the copy while there is memory to spare.
pub(super) fn compact_for(budget: &Budget, batch: RecordBatch) -> Result<RecordBatch> {
    if budget.is_far_off(batch.get_array_memory_size()) { Ok(batch) } else { compact(batch) }
}

/// What a column would take once it is compact.
pub(super) fn used_bytes(column: &dyn Array) -> usize {
    match column.data_type() {
        DataType::Utf8View => used_by_views(column.as_string_view()),
        DataType::BinaryView => used_by_views(column.as_binary_view()),
        DataType::List(_) => used_by_lists(column.as_list::<i32>()),
        DataType::LargeList(_) => used_by_lists(column.as_list::<i64>()),
        DataType::FixedSizeList(..) => used_bytes(column.as_fixed_size_list().values()),
        DataType::Struct(_) => column.as_struct().columns().iter().map(|own| used_bytes(own)).sum(),
        DataType::Dictionary(..) => used_bytes(column.as_any_dictionary().keys()),
        DataType::Map(..) => {
            let (maps, offsets) = (column.as_map(), column.as_map().value_offsets());
            let (start, end) = (offsets[0] as usize, offsets[maps.len()] as usize);
            used_bytes(&maps.entries().slice(start, end - start))
        }
        _ => column.to_data().get_slice_memory_size().unwrap_or(0),
    }
}

/// The bytes of an average row, and at least one.
pub(super) fn row_bytes(batch: &RecordBatch) -> usize {
    let bytes: usize = batch.columns().iter().map(|column| used_bytes(column)).sum();
    bytes / batch.num_rows().max(1) + 1
}

fn used_by_views<T: ByteViewType>(column: &GenericByteViewArray<T>) -> usize {
    column.len() * size_of::<u128>() + column.total_buffer_bytes_used()
}

fn used_by_lists<O: OffsetSizeTrait>(lists: &GenericListArray<O>) -> usize {
    let offsets = lists.value_offsets();
    let (start, end) = (offsets[0].as_usize(), offsets[lists.len()].as_usize());
    size_of_val(offsets) + used_bytes(&lists.values().slice(start, end - start))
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
