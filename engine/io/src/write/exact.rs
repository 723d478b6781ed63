//! Gives new rows the types of the files that they join, or fails if that would change a value.

use arrow::array::{Array, ArrayRef, make_comparator};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, Field, TimeUnit};
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;
use datafusion::common::{Result, exec_datafusion_err};

use crate::conform::{conform, strict_cast};

pub(super) fn convert(column: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    conform(column, field.data_type(), &exact_cast).map_err(|cause| {
        let cause = match cause {
            ArrowError::CastError(cause) | ArrowError::InvalidArgumentError(cause) => cause,
            other => other.to_string(),
        };
        exec_datafusion_err!(
            "the column '{}' has the type {} in the table's files, which cannot hold a new value \
             ({cause}). Cast the value, or write the table anew with a wider type",
            field.name(),
            field.data_type()
        )
    })
}

fn exact_cast(column: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    let (from, converted) = (column.data_type(), strict_cast(column, to)?);
    // The nearest float is all that a float column has of any written number.
    let is_written = from.is_string() || from.is_decimal();
    if to.is_string() || (is_written && to.is_floating()) {
        return Ok(converted);
    }
    // `007` is not 7, but `1.50` is 1.5.
    let changed = match from.is_string() && !to.is_integer() {
        true => first_rounded(column, &converted)?,
        false => first_difference(column, &strict_cast(&converted, from)?, |_| true)?,
    };
    let Some(row) = changed else { return Ok(converted) };
    let [given, stored] = [column, &converted].map(|values| array_value_to_string(values, row));
    Err(ArrowError::CastError(format!("{} would become {}", given?, stored?)))
}

/// The first row whose text has more digits, or a finer time, than the value that was read from it.
pub(super) fn first_rounded(
    text: &ArrayRef,
    values: &ArrayRef,
) -> Result<Option<usize>, ArrowError> {
    let finest = match values.data_type() {
        DataType::Date32 => DataType::Timestamp(TimeUnit::Microsecond, None),
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Nanosecond, zone.clone()),
        other if other.is_decimal() => DataType::Decimal256(76, 38),
        _ => return Ok(None),
    };
    // What is out of the finest type's range becomes null.
    let (written, kept) = (cast(text, &finest)?, cast(values, &finest)?);
    first_difference(&written, &kept, |row| written.is_valid(row))
}

fn first_difference(
    before: &ArrayRef,
    after: &ArrayRef,
    counts: impl Fn(usize) -> bool,
) -> Result<Option<usize>, ArrowError> {
    if before.as_ref() == after.as_ref() {
        return Ok(None);
    }
    let compare = make_comparator(before, after, SortOptions::default())?;
    Ok((0..before.len()).find(|&row| counts(row) && compare(row, row).is_ne()))
}
