//! Java's old calendar is Julian before October 1582. Its 0001-01-01 would be read as two days earlier.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit};
use pelton_base::batch_of;

use super::Decoded;

/// 1582-10-15.
pub(super) const FIRST_GREGORIAN_DAY: i64 = -141_427;

/// The kinds of value that a Parquet or Avro file has in that calendar.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Julian {
    pub dates: bool,
    /// Timestamps with a zone.
    pub instants: bool,
    pub int96: bool,
}

impl Julian {
    /// By the marks that Spark and Hive leave among a file's properties.
    pub fn stated<'a>(property: impl Fn(&str) -> Option<&'a [u8]>) -> Self {
        let spark = match property("org.apache.spark.version") {
            Some(version) => major_and_minor(version),
            // Only a Spark from before 3 leaves its version out.
            None => property("org.apache.spark.sql.parquet.row.metadata").map(|_| (2, 0)),
        };
        let by_spark =
            |since, mark| spark.is_some_and(|own| own < since || property(mark).is_some());
        let by_hive = |mark| property(mark) == Some(b"false");
        let instants =
            by_spark((3, 0), "org.apache.spark.legacyDateTime") || by_hive("writer.proleptic");
        let int96 = by_spark((3, 1), "org.apache.spark.legacyINT96");
        Self { dates: instants || by_hive("writer.date.proleptic"), instants, int96 }
    }

    pub fn covers(self, data_type: &DataType) -> bool {
        match data_type {
            DataType::Date32 => self.dates,
            DataType::Timestamp(_, Some(_)) => self.instants,
            _ => false,
        }
    }
}

fn major_and_minor(version: &[u8]) -> Option<(u32, u32)> {
    let mut numbers = str::from_utf8(version).ok()?.split('.').map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

pub(super) fn ticks_a_day(unit: TimeUnit) -> i64 {
    86_400
        * match unit {
            TimeUnit::Second => 1,
            TimeUnit::Millisecond => 1_000,
            TimeUnit::Microsecond => 1_000_000,
            TimeUnit::Nanosecond => 1_000_000_000,
        }
}

/// The days to add, to get the Gregorian date that has the same name.
fn correction(day: i64) -> i64 {
    const MARCH_OF_YEAR_0: i64 = -719_470;
    let year = (4 * (day - MARCH_OF_YEAR_0) + 3).div_euclid(1461);
    if day < FIRST_GREGORIAN_DAY { 2 - year.div_euclid(100) + year.div_euclid(400) } else { 0 }
}

/// Corrects dates and times at any depth. `is_julian` is asked of every leaf column, in order.
pub(super) fn to_gregorian(
    batch: &RecordBatch,
    mut is_julian: impl FnMut(&DataType) -> bool,
) -> Decoded<RecordBatch> {
    let columns = batch.columns().iter().map(|column| correct(column, &mut is_julian));
    batch_of(batch.schema_ref(), columns.collect::<Decoded<_>>()?, batch.num_rows())
}

fn correct(column: &ArrayRef, is_julian: &mut impl FnMut(&DataType) -> bool) -> Decoded<ArrayRef> {
    let data_type = column.data_type();
    if data_type.is_nested() || matches!(data_type, DataType::Dictionary(..)) {
        let data = column.to_data();
        let parts = data.child_data().iter().map(|part| make_array(part.clone()));
        let parts = parts.map(|part| Ok(correct(&part, is_julian)?.to_data()));
        let parts = parts.collect::<Decoded<_>>()?;
        return Ok(make_array(data.into_builder().child_data(parts).build()?));
    }
    match (is_julian(data_type), data_type) {
        (true, DataType::Date32) => {
            let date = |day: i32| day.saturating_add(correction(day.into()) as i32);
            Ok(make_array(column.as_primitive::<Date32Type>().unary::<_, Date32Type>(date).into()))
        }
        (true, DataType::Timestamp(unit, _)) => {
            let day = ticks_a_day(*unit);
            let time =
                |at: i64| at.saturating_add(day.saturating_mul(correction(at.div_euclid(day))));
            let ticks = cast(column, &DataType::Int64)?;
            let ticks = ticks.as_primitive::<Int64Type>().unary::<_, Int64Type>(time);
            Ok(make_array(ticks.into_data().into_builder().data_type(data_type.clone()).build()?))
        }
        _ => Ok(ArrayRef::clone(column)),
    }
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
        let corrected = correct(&(Arc::new(list) as ArrayRef), &mut |_| true).unwrap();
        let names = "[0001-01-01, 0100-03-01, 0100-03-01, 1582-10-04, 1582-10-15, 1970-01-01]";
        assert_eq!(array_value_to_string(&corrected, 0).unwrap(), names);
    }
}
