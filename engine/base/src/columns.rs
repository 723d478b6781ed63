//! What several crates need to know of Arrow's columns and their types.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, GenericByteViewArray, GenericListArray,
    OffsetSizeTrait, RecordBatch, RecordBatchOptions, StructArray, make_array,
};
use arrow::compute::nullif;
use arrow::datatypes::{ByteViewType, DataType, FieldRef, SchemaRef};
use arrow::error::ArrowError;
use datafusion::common::Statistics;

/// The key of a field's metadata that has the width of a `CHAR(n)`.
pub const CHAR_WIDTH: &str = "pelton.char_width";
/// The key of a field's metadata that has its comment.
pub const COMMENT: &str = "comment";

/// A batch of so many rows. It keeps them when it has no columns, as under `count(*)`.
pub fn batch_of(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch, ArrowError> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(SchemaRef::clone(schema), columns, &options)
}

/// Whether the test holds for a type, or for that of any item or field within it.
pub fn holds(data_type: &DataType, test: fn(&DataType) -> bool) -> bool {
    match data_type {
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _)
        | DataType::RunEndEncoded(_, item) => holds(item.data_type(), test),
        DataType::Struct(fields) => fields.iter().any(|field| holds(field.data_type(), test)),
        DataType::Dictionary(_, values) => holds(values, test),
        other => test(other),
    }
}

/// Whether values of this type are floats or hold some.
pub fn holds_floats(data_type: &DataType) -> bool {
    holds(data_type, DataType::is_floating)
}

/// Marks the bounds of float columns as inexact.
pub fn distrust_float_bounds(mut statistics: Statistics) -> Statistics {
    for column in &mut statistics.column_statistics {
        for bound in [&mut column.min_value, &mut column.max_value] {
            if bound.get_value().is_some_and(|value| holds_floats(&value.data_type())) {
                *bound = std::mem::take(bound).to_inexact();
            }
        }
    }
    statistics
}

pub fn holds_structs(data_type: &DataType) -> bool {
    use DataType::{FixedSizeList, LargeList, List, Map, Struct};
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            holds_structs(item.data_type())
        }
        other => matches!(other, Struct(_)),
    }
}

/// The same column, with the nulls of its structs in their fields too, at any depth.
pub fn spread_nulls(column: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    if !holds_structs(column.data_type()) {
        return Ok(Arc::clone(column));
    }
    let Some(rows) = column.as_struct_opt() else {
        let data = column.to_data();
        let items = spread_nulls(&make_array(data.child_data()[0].clone()))?;
        return Ok(make_array(data.into_builder().child_data(vec![items.to_data()]).build()?));
    };
    let nulls = rows.nulls().filter(|nulls| nulls.null_count() > 0);
    let is_null = nulls.map(|nulls| BooleanArray::new(!nulls.inner(), None));
    let fields = rows.columns().iter().map(|field| {
        use DataType::{Null, RunEndEncoded, Union};
        let has_bitmap = !matches!(field.data_type(), Null | RunEndEncoded(..) | Union(..));
        match is_null.as_ref().filter(|_| has_bitmap) {
            Some(is_null) => spread_nulls(&nullif(field, is_null)?),
            None => spread_nulls(field),
        }
    });
    let (fields, nulls) = (fields.collect::<Result<_, _>>()?, nulls.cloned());
    Ok(Arc::new(StructArray::try_new_with_length(
        rows.fields().clone(),
        fields,
        nulls,
        rows.len(),
    )?))
}

/// What a column would take once it is compact.
pub fn used_bytes(column: &dyn Array) -> usize {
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

pub fn used_by_views<T: ByteViewType>(column: &GenericByteViewArray<T>) -> usize {
    column.len() * size_of::<u128>() + column.total_buffer_bytes_used()
}

fn used_by_lists<O: OffsetSizeTrait>(lists: &GenericListArray<O>) -> usize {
    let offsets = lists.value_offsets();
    let (start, end) = (offsets[0].as_usize(), offsets[lists.len()].as_usize());
    size_of_val(offsets) + used_bytes(&lists.values().slice(start, end - start))
}

/// Replaces the types that `change` has another for, at any depth.
pub fn map_type(data_type: &DataType, change: &dyn Fn(&DataType) -> Option<DataType>) -> DataType {
    let inner = |field: &FieldRef| {
        Arc::new(field.as_ref().clone().with_data_type(map_type(field.data_type(), change)))
    };
    change(data_type).unwrap_or_else(|| match data_type {
        DataType::List(item) => DataType::List(inner(item)),
        DataType::LargeList(item) => DataType::LargeList(inner(item)),
        DataType::FixedSizeList(item, length) => DataType::FixedSizeList(inner(item), *length),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        other => other.clone(),
    })
}
