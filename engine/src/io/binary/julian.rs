//! Java's old calendar is Julian before October 1582. Its 0001-01-01 would be read as two days earlier.

use arrow::array::{ArrayData, ArrayRef, AsArray, make_array};
use arrow::datatypes::{DataType, Date32Type, TimeUnit, TimestampMicrosecondType as Micros};

use super::Decoded;

/// 1582-10-15.
const FIRST_GREGORIAN_DAY: i64 = -141_427;
const MICROS_A_DAY: i64 = 86_400_000_000;

/// The days to add, to get the Gregorian date that has the same name.
fn correction(day: i64) -> i64 {
    const MARCH_OF_YEAR_0: i64 = -719_470;
    let year = (4 * (day - MARCH_OF_YEAR_0) + 3).div_euclid(1461);
    if day < FIRST_GREGORIAN_DAY { 2 - year.div_euclid(100) + year.div_euclid(400) } else { 0 }
}

/// Corrects dates, and times in microseconds, at any depth.
pub(super) fn to_gregorian(column: &ArrayRef) -> Decoded<ArrayRef> {
    let date = |day: i32| day.saturating_add(correction(day.into()) as i32);
    let time = |at: i64| at.saturating_add(MICROS_A_DAY * correction(at.div_euclid(MICROS_A_DAY)));
    let data: ArrayData = match column.data_type() {
        DataType::Date32 => column.as_primitive::<Date32Type>().unary::<_, Date32Type>(date).into(),
        DataType::Timestamp(TimeUnit::Microsecond, zone) => column
            .as_primitive::<Micros>()
            .unary::<_, Micros>(time)
            .with_timezone_opt(zone.clone())
            .into(),
        nested if nested.is_nested() => {
            let data = column.to_data();
            let part = |part: &ArrayData| Ok(to_gregorian(&make_array(part.clone()))?.to_data());
            let parts = data.child_data().iter().map(part).collect::<Decoded<_>>()?;
            data.into_builder().child_data(parts).build()?
        }
        _ => return Ok(ArrayRef::clone(column)),
    };
    Ok(make_array(data))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::ListArray;
    use arrow::util::display::array_value_to_string;

    use super::*;

    #[test]
    fn a_date_keeps_its_name() {
        let days = [-719_164, -682_946, -682_945, -141_428, -141_427, 0].map(Some);
        let list = ListArray::from_iter_primitive::<Date32Type, _, _>([Some(days)]);
        let corrected = to_gregorian(&(Arc::new(list) as ArrayRef)).unwrap();
        let names = "[0001-01-01, 0100-03-01, 0100-03-01, 1582-10-04, 1582-10-15, 1970-01-01]";
        assert_eq!(array_value_to_string(&corrected, 0).unwrap(), names);
    }
}
