//! Gives new rows the types of the files that they join, or fails if that would change a value.

use arrow::array::{Array, ArrayRef, make_comparator};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field};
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
    let (before, after) = match to {
        _ if !from.is_string() => (ArrayRef::clone(column), strict_cast(&converted, from)?),
        // `007` is not 7, but `1.50` is 1.5.
        _ if to.is_integer() => (ArrayRef::clone(column), strict_cast(&converted, from)?),
        _ if to.is_decimal() => {
            let wide = DataType::Decimal256(76, 38);
            (strict_cast(column, &wide)?, strict_cast(&converted, &wide)?)
        }
        _ => return Ok(converted),
    };
    if before.as_ref() == after.as_ref() {
        return Ok(converted);
    }
    let compare = make_comparator(&before, &after, SortOptions::default())?;
    match (0..column.len()).find(|&row| compare(row, row).is_ne()) {
        None => Ok(converted),
        Some(row) => {
            let [given, stored] =
                [column, &converted].map(|values| array_value_to_string(values, row));
            Err(ArrowError::CastError(format!("{} would become {}", given?, stored?)))
        }
    }
}
