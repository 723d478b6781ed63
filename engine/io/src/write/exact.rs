//! Gives new rows the types of the files that they join, or fails if that would change a value.

use std::sync::Arc;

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
    use TimeUnit::{Microsecond, Nanosecond};
    let time = |unit: TimeUnit, zone: &Option<Arc<str>>| {
        let finer = DataType::Timestamp(unit, zone.clone());
        // What is out of this type's range becomes null.
        let (written, kept) = (cast(text, &finer)?, cast(values, &finer)?);
        first_difference(&written, &kept, |row| written.is_valid(row))
    };
    match values.data_type() {
        DataType::Date32 => time(Microsecond, &None),
        DataType::Timestamp(Microsecond | Nanosecond, zone) => time(Nanosecond, zone),
        // Nanoseconds end with the year 2262.
        DataType::Timestamp(_, zone) => Ok(time(Microsecond, zone)?.or(time(Nanosecond, zone)?)),
        other if other.is_decimal() => {
            let wide = DataType::Decimal256(76, 38);
            first_difference(&strict_cast(text, &wide)?, &strict_cast(values, &wide)?, |_| true)
        }
        _ => Ok(None),
    }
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

#[cfg(test)]
mod tests {
    use arrow::array::StringArray;

    use super::*;

    fn stored(text: &str, data_type: DataType) -> Result<String> {
        let column: ArrayRef = Arc::new(StringArray::from(vec![None, Some(text)]));
        let values = convert(&column, &Field::new("c", data_type, true))?;
        Ok(array_value_to_string(&values, 1)?)
    }

    #[test]
    fn text_is_never_rounded_into_a_decimal() {
        assert_eq!(stored("1.500", DataType::Decimal128(9, 2)).unwrap(), "1.50");
        let error = stored("1.505", DataType::Decimal128(9, 2)).unwrap_err().to_string();
        assert!(error.contains("1.505 would become 1.51"), "{error}");
        assert!(stored(&format!("{}.505", "1".repeat(40)), DataType::Decimal256(50, 2)).is_err());
    }

    #[test]
    fn text_is_never_cut_to_a_coarser_time() {
        let [millis, micros] = [TimeUnit::Millisecond, TimeUnit::Microsecond]
            .map(|unit| DataType::Timestamp(unit, None));
        for (fits, too_fine, data_type) in [
            ("2024-02-01 00:00:00", "2024-02-01 00:00:01", &DataType::Date32),
            ("2024-02-01 10:30:00.001", "2024-02-01 10:30:00.0010001", &millis),
            ("9999-12-31 23:59:59.999", "9999-12-31 23:59:59.9999", &millis),
            ("9999-12-31 23:59:59.999999", "2024-02-01 10:30:00.0000001", &micros),
        ] {
            assert_eq!(stored(fits, data_type.clone()).unwrap()[..10], fits[..10]);
            let error = stored(too_fine, data_type.clone()).unwrap_err().to_string();
            assert!(error.contains(&format!("{too_fine} would become")), "{error}");
        }
    }
}
