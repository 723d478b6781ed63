//! Gives a column another type, with the fields of its structs matched by name at any depth.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, GenericListArray, MapArray, OffsetSizeTrait,
    StructArray, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, Fields};
use arrow::error::ArrowError;

use crate::names;

type Converted = Result<ArrayRef, ArrowError>;

/// Changes the type of values that are not nested.
pub(super) type Cast<'a> = &'a dyn Fn(&ArrayRef, &DataType) -> Converted;

/// Fails where Arrow's usual cast would give a null.
pub(super) fn strict_cast(column: &ArrayRef, to: &DataType) -> Converted {
    cast_with_options(column, to, &CastOptions { safe: false, ..CastOptions::default() })
}

/// A field that a struct lacks is null, and one that `to` lacks is left out.
pub(super) fn conform(column: &ArrayRef, to: &DataType, cast: Cast) -> Converted {
    use DataType::{FixedSizeList, LargeList, List, Map, Null, Struct};
    match (column.data_type(), to) {
        (from, _) if from == to => Ok(Arc::clone(column)),
        (Null, _) => Ok(new_null_array(to, column.len())),
        (Struct(stored), Struct(wanted)) => {
            let positions = names::align(&names::of(stored), &names::of(wanted));
            Ok(Arc::new(conform_struct(column.as_struct(), wanted, positions, cast)?))
        }
        (List(_), List(item) | LargeList(item) | FixedSizeList(item, _)) => {
            strict_cast(&conform_items(column.as_list::<i32>(), item, cast)?, to)
        }
        (LargeList(_), List(item) | LargeList(item) | FixedSizeList(item, _)) => {
            strict_cast(&conform_items(column.as_list::<i64>(), item, cast)?, to)
        }
        (FixedSizeList(..), List(item) | LargeList(item) | FixedSizeList(item, _)) => {
            let (_, length, items, nulls) = column.as_fixed_size_list().clone().into_parts();
            let items = conform(&items, item.data_type(), cast)?;
            let lists = FixedSizeListArray::try_new(Arc::clone(item), length, items, nulls)?;
            strict_cast(&(Arc::new(lists) as ArrayRef), to)
        }
        (Map(..), Map(pair, is_sorted)) => {
            let Struct(wanted) = pair.data_type() else { return cast(column, to) };
            let (_, offsets, pairs, nulls, _) = column.as_map().clone().into_parts();
            // Writers differ in what they call a key and a value.
            let pairs = conform_struct(&pairs, wanted, vec![Some(0), Some(1)], cast)?;
            Ok(Arc::new(MapArray::try_new(Arc::clone(pair), offsets, pairs, nulls, *is_sorted)?))
        }
        _ => cast(column, to),
    }
}

fn conform_struct(
    rows: &StructArray,
    wanted: &Fields,
    positions: Vec<Option<usize>>,
    cast: Cast,
) -> Result<StructArray, ArrowError> {
    let fields = wanted.iter().zip(positions).map(|(field, position)| match position {
        Some(at) => conform(rows.column(at), field.data_type(), cast),
        None => Ok(new_null_array(field.data_type(), rows.len())),
    });
    let (fields, nulls) = (fields.collect::<Result<_, _>>()?, rows.nulls().cloned());
    StructArray::try_new_with_length(wanted.clone(), fields, nulls, rows.len())
}

fn conform_items<O: OffsetSizeTrait>(
    lists: &GenericListArray<O>,
    item: &FieldRef,
    cast: Cast,
) -> Converted {
    let (_, offsets, items, nulls) = lists.clone().into_parts();
    let items = conform(&items, item.data_type(), cast)?;
    Ok(Arc::new(GenericListArray::try_new(Arc::clone(item), offsets, items, nulls)?))
}
