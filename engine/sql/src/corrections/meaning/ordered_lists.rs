//! `array_agg` and `string_agg` with an `ORDER BY`, as a list of values with their keys that is sorted
//! once it is whole.
//!
//! DataFusion's own keep each value as an object, which takes ten times as long and much more memory.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeStringBuilder, ListArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{LexicographicalComparator, SortColumn, SortOptions, cast, take};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions::core::expr_fn::r#struct;
use datafusion::logical_expr::expr::{AggregateFunctionParams, NullTreatment};
use datafusion::logical_expr::{Expr, lit};

use crate::intrinsic::Intrinsic;

/// Each takes the directions of the keys first, and last the lists of structs of a value and its keys.
pub(in crate::corrections) static SORTED_VALUES: Intrinsic =
    Intrinsic::new("sorted_values", sorted_values).with_constants(1);
pub(in crate::corrections) static JOINED_VALUES: Intrinsic =
    Intrinsic::new("joined_values", joined_values).with_constants(2);

/// Makes these the parameters of a plain `array_agg` that keeps the keys, and gives their directions.
pub(in crate::corrections) fn keep_keys(call: &mut AggregateFunctionParams) -> Expr {
    let (value, keys) = (call.args.swap_remove(0), std::mem::take(&mut call.order_by));
    let digit =
        |ascends, nulls_first| char::from(b'0' + 2 * u8::from(ascends) + u8::from(nulls_first));
    let directions = String::from_iter(keys.iter().map(|key| digit(key.asc, key.nulls_first)));
    if call.null_treatment.take() == Some(NullTreatment::IgnoreNulls) {
        let conditions = call.filter.take().map(|own| *own).into_iter();
        call.filter =
            conditions.chain([value.clone().is_not_null()]).reduce(Expr::and).map(Box::new);
    }
    call.args =
        vec![r#struct([value].into_iter().chain(keys.into_iter().map(|key| key.expr)).collect())];
    lit(directions)
}

/// The values of all lists, in order within each, and where the lists start among them.
fn sort(directions: &ArrayRef, lists: &ListArray) -> Result<(ArrayRef, OffsetBuffer<i32>)> {
    let (directions, items) = (directions.as_string::<i32>().value(0), lists.values().as_struct());
    let key = |(values, digit): (&ArrayRef, u8)| {
        let options = SortOptions { descending: digit & 2 == 0, nulls_first: digit & 1 == 1 };
        SortColumn { values: Arc::clone(values), options: Some(options) }
    };
    let keys = Vec::from_iter(items.columns()[1..].iter().zip(directions.bytes()).map(key));
    let (comparator, mut order) = (LexicographicalComparator::try_new(&keys)?, Vec::new());
    for bounds in lists.offsets().windows(2) {
        let start = order.len();
        order.extend(bounds[0] as u32..bounds[1] as u32);
        order[start..].sort_by(|&a, &b| comparator.compare(a as usize, b as usize));
    }
    let values = take(items.column(0), &UInt32Array::from(order), None)?;
    Ok((values, OffsetBuffer::from_lengths(lists.offsets().lengths())))
}

fn sorted_values(arguments: &[ArrayRef], result: &DataType) -> Result<ArrayRef> {
    let (lists, DataType::List(item)) = (arguments[1].as_list(), result) else {
        unreachable!("array_agg gives a list")
    };
    let (values, offsets) = sort(&arguments[0], lists)?;
    let values = cast(&values, item.data_type())?;
    Ok(Arc::new(ListArray::try_new(Arc::clone(item), offsets, values, lists.nulls().cloned())?))
}

fn joined_values(arguments: &[ArrayRef], result: &DataType) -> Result<ArrayRef> {
    let (separator, lists) = (cast(&arguments[1], &DataType::Utf8)?, arguments[2].as_list());
    let separator = separator.as_string::<i32>().iter().flatten().next().unwrap_or_default();
    let (values, offsets) = sort(&arguments[0], lists)?;
    let values = cast(&values, &DataType::Utf8View)?;
    let (texts, mut joined) = (values.as_string_view(), LargeStringBuilder::new());
    for (row, bounds) in offsets.windows(2).enumerate() {
        let parts = (bounds[0]..bounds[1]).map(|at| texts.value(at as usize));
        joined.append_option(lists.is_valid(row).then(|| Vec::from_iter(parts).join(separator)));
    }
    Ok(cast(&joined.finish(), result)?)
}
