//! Spark's functions of lists, where DataFusion's give other values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray, UInt32Array, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, interleave, take};
use arrow::datatypes::{DataType, Field, Fields, Int64Type};
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::functions_nested::expr_fn::arrays_zip;
use datafusion::logical_expr::{self as expr, Expr};

use super::text::{as_lists, item_type};
use crate::intrinsic::Intrinsic;

/// `list[position]`, which counts from 0.
pub(super) static SUBSCRIPT: Intrinsic = Intrinsic::new("spark_subscript", |columns, kind| {
    items(columns, kind, |position, size| within(position, position, size))
})
.making_nulls();

/// It counts from 1, or from the end.
pub(super) static ELEMENT_AT: Intrinsic = Intrinsic::new("spark_element_at", |columns, kind| {
    items(columns, kind, |position, size| within(from_zero(position, size)?, position, size))
})
.making_nulls();

pub(super) static TRY_ELEMENT_AT: Intrinsic =
    Intrinsic::new("spark_try_element_at", |columns, kind| {
        items(columns, kind, |position, size| {
            Ok(Some(from_zero(position, size)?).filter(|at| (0..size).contains(at)))
        })
    })
    .making_nulls();

/// Gives the structs of a list the names that the result's type has.
pub(super) static NAME_FIELDS: Intrinsic = Intrinsic::new("spark_name_fields", rename);

/// Takes a list, a position, and a list of the one new item. A gap is filled with nulls.
pub(super) static INSERT: Intrinsic = Intrinsic::new("spark_array_insert", |columns, _| {
    const MOST_ITEMS: i64 = 1 << 24;
    let (lists, new) = (as_lists(&columns[0])?, as_lists(&columns[2])?);
    let (mut sources, mut lengths) = (Vec::new(), Vec::new());
    let nulls = NullBuffer::union(lists.nulls(), columns[1].nulls());
    for (row, &position) in columns[1].as_primitive::<Int64Type>().values().iter().enumerate() {
        if nulls.as_ref().is_some_and(|own| own.is_null(row)) {
            lengths.push(0);
            continue;
        } else if position == 0 || !(-MOST_ITEMS..=MOST_ITEMS).contains(&position) {
            return exec_err!(
                "array_insert takes a position from 1 to {MOST_ITEMS}, or its negative"
            );
        }
        let (start, size) =
            (lists.value_offsets()[row] as usize, i64::from(lists.value_length(row)));
        let at = if position > 0 { position - 1 } else { size + position + 1 };
        let source = |place: i64| match place - i64::from(place > at) {
            _ if place == at => (1, new.value_offsets()[row] as usize),
            old if (0..size).contains(&old) => (0, start + old as usize),
            _ => (2, 0),
        };
        let places = at.min(0)..(size + 1).max(at + 1);
        lengths.push(places.clone().count());
        sources.extend(places.map(source));
    }
    let null = new_null_array(&lists.value_type(), 1);
    let items = interleave(&[lists.values(), new.values(), &null], &sources)?;
    let field = Field::new_list_field(lists.value_type(), true).into();
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::from_lengths(lengths), items, nulls)?))
});

/// Plans one of the functions that give an item.
pub(super) fn item(
    function: &'static Intrinsic,
    list: Expr,
    kind: &DataType,
    position: Expr,
) -> Result<Expr> {
    match item_type(kind) {
        Some(item) => {
            Ok(function.call(vec![list, expr::cast(position, DataType::Int64)], item.clone()))
        }
        None if kind.is_null() => Ok(list),
        None => plan_err!("only a list has positions, and this is {kind}"),
    }
}

/// Plans `arrays_zip`. A field has the name of its column, or else its position from 0.
pub(super) fn zip(lists: Vec<Expr>, types: &[DataType]) -> Expr {
    let field = |(at, (list, kind)): (usize, (&Expr, &DataType))| {
        let name = match list {
            Expr::Column(column) => Some(column.name.as_str()),
            Expr::ScalarFunction(call) if call.name() == "get_field" => {
                call.args.last().and_then(|name| name.as_literal()?.try_as_str()?)
            }
            _ => None,
        };
        let item = item_type(kind).cloned().unwrap_or(DataType::Null);
        Field::new(name.map_or_else(|| at.to_string(), Into::into), item, true)
    };
    let fields = Fields::from_iter(lists.iter().zip(types).enumerate().map(field));
    NAME_FIELDS.call(vec![arrays_zip(lists)], DataType::new_list(DataType::Struct(fields), true))
}

fn from_zero(position: i64, size: i64) -> Result<i64> {
    match position {
        0 => exec_err!("element_at counts from 1, so there is no position 0"),
        1.. => Ok(position - 1),
        _ => Ok(size + position),
    }
}

fn within(at: i64, written: i64, size: i64) -> Result<Option<i64>> {
    if (0..size).contains(&at) {
        return Ok(Some(at));
    }
    exec_err!(
        "a list of {size} items has no position {written}. For null, use get or try_element_at"
    )
}

/// `find` takes a position and a list's size, and gives the item's index.
fn items(
    columns: &[ArrayRef],
    kind: &DataType,
    find: fn(i64, i64) -> Result<Option<i64>>,
) -> Result<ArrayRef> {
    let (lists, positions) = (as_lists(&columns[0])?, columns[1].as_primitive::<Int64Type>());
    let indices = positions.iter().enumerate().map(|(row, position)| {
        let Some(position) = position.filter(|_| lists.is_valid(row)) else { return Ok(None) };
        let start = i64::from(lists.value_offsets()[row]);
        Ok(find(position, lists.value_length(row).into())?.map(|at| (start + at) as u32))
    });
    Ok(cast(&take(lists.values(), &indices.collect::<Result<UInt32Array>>()?, None)?, kind)?)
}

fn rename(columns: &[ArrayRef], kind: &DataType) -> Result<ArrayRef> {
    let Some(item @ DataType::Struct(fields)) = item_type(kind) else {
        return exec_err!("arrays_zip takes lists");
    };
    let (_, offsets, items, nulls) = as_lists(&columns[0])?.into_parts();
    let (_, values, absent) = items.as_struct().clone().into_parts();
    let items = Arc::new(StructArray::try_new(fields.clone(), values, absent)?);
    let field = Field::new_list_field(item.clone(), true).into();
    Ok(Arc::new(ListArray::try_new(field, offsets, items, nulls)?))
}
