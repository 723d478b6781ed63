//! Cuts and measures runs of batches.

use std::collections::VecDeque;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::DataType;

/// The most rows of a batch that is given to an encoder.
pub(super) const BATCH_ROWS: usize = 8192;

/// Takes so many rows from the front, or all if there are fewer.
pub(super) fn take_rows(batches: &mut VecDeque<RecordBatch>, mut count: usize) -> Vec<RecordBatch> {
    let mut taken = Vec::new();
    while let Some(batch) = batches.pop_front_if(|_| count > 0) {
        let rows = batch.num_rows().min(count).min(BATCH_ROWS);
        if rows < batch.num_rows() {
            batches.push_front(batch.slice(rows, batch.num_rows() - rows));
        }
        taken.push(batch.slice(0, rows));
        count -= rows;
    }
    taken
}

pub(super) fn count_rows<'a>(batches: impl IntoIterator<Item = &'a RecordBatch>) -> usize {
    batches.into_iter().map(RecordBatch::num_rows).sum()
}

/// About the bytes of its own rows. A slice shares its buffers with many others.
pub(super) fn bytes_of(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| column_size(column)).sum()
}

pub(super) fn column_size(column: &dyn Array) -> usize {
    let views = size_of::<u128>() * column.len();
    let share = |values: &dyn Array, offsets: &[i32]| {
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        size_of_val(offsets) + column_size(&values.slice(first, last - first))
    };
    match column.data_type() {
        DataType::Utf8View => views + column.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => views + column.as_binary_view().total_buffer_bytes_used(),
        DataType::Struct(_) => column.as_struct().columns().iter().map(|c| column_size(c)).sum(),
        DataType::List(_) => {
            share(column.as_list::<i32>().values(), column.as_list::<i32>().offsets())
        }
        DataType::Map(..) => share(column.as_map().entries(), column.as_map().offsets()),
        _ => column.to_data().get_slice_memory_size().unwrap_or(column.get_array_memory_size()),
    }
}
